#pragma once

#include <tenure/trace/block.hpp>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "workspace/common/block_note.hpp"

namespace tenure::detail {

/// The requests of this cycle and the last, from which a repeating loop can be planned.
/// Its clock is the number of requests so far in a cycle. Not thread-safe.
class CycleLog {
 public:
  static constexpr std::uint32_t kNever = std::numeric_limits<std::uint32_t>::max();
  /// A longer cycle is not recorded, so that an endless one costs no more than this.
  /// It also bounds the time that the first plan of a cycle takes.
  static constexpr std::size_t kMaxRequests = std::size_t{1} << 14;

  struct Request {
    std::size_t size;
    std::uint32_t alignment;
    std::uint32_t freed = kNever;
    std::uint32_t freed_next_cycle = kNever;
    /// `freed_next_cycle` of the same request one cycle earlier.
    std::uint32_t predecessor_freed = kNever;

    [[nodiscard]] bool asks_the_same(const Request& other) const noexcept {
      return size == other.size && alignment == other.alignment;
    }
  };

  /// The request's position in this cycle, or kUnlogged if the cycle is not being recorded.
  std::uint16_t add(const Request& request);

  /// `age` is how many cycles have ended since the request at `position`.
  void note_free(std::uint32_t age, std::uint32_t position) noexcept;

  /// Stops recording this cycle, which then equals no other.
  void spoil() noexcept { is_spoiled_ = true; }
  [[nodiscard]] bool is_spoiled() const noexcept { return is_spoiled_; }
  void end_cycle() noexcept;

  /// How many cycles in a row, up to the last, made the same requests.
  [[nodiscard]] std::size_t run_length() const noexcept { return run_length_; }
  [[nodiscard]] std::span<const Request> last_cycle() const noexcept { return last_; }

  /// Whether the request at this position outlived the last cycle, and the bytes of all that did.
  [[nodiscard]] bool survived_last_cycle(std::uint32_t position) const noexcept {
    return position < last_.size() && last_[position].freed == kNever;
  }
  [[nodiscard]] std::size_t survivor_bytes() const noexcept { return survivor_bytes_; }

  /// After how many cycles the places of blocks can repeat: 2 if some block is still live when its
  /// successor is made, as `output = model(x)` is, and otherwise 1.
  [[nodiscard]] std::size_t period() const noexcept;

  /// When a request is live if the last cycle repeats for ever, on a clock that wraps around after
  /// `period` cycles. Nothing if it outlives the next cycle too.
  [[nodiscard]] std::optional<Block> lifetime_of(std::size_t tick, std::size_t period) const;

 private:
  std::vector<Request> current_;
  std::vector<Request> last_;
  bool is_spoiled_ = false;
  std::size_t run_length_ = 0;
  std::size_t survivor_bytes_ = 0;
};

}  // namespace tenure::detail
