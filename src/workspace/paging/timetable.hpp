#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenure::detail {

/// Predicts, from the last cycle that stashed anything, when each stashed block will be fetched and
/// how much will be live until then. Its clock counts the stashes and fetches of a cycle.
///
/// In the first cycle, and once a cycle departs from the last, it guesses that blocks are fetched
/// in reverse order, as a backward pass does. Calls take `live`, the live bytes. Not thread-safe.
class Timetable {
 public:
  /// A block with a greater one is needed later.
  using Due = std::int64_t;

  /// Names one stash of one block.
  struct Ticket {
    Due due = 0;
    Due number = 0;  ///< among all stashes
    std::size_t cycle = 0;
    std::size_t tick = 0;
    /// Whether the last cycle paged it out, so that this one will too.
    bool will_be_paged_out = false;
  };

  /// `is_again` is for a block that has been fetched before.
  Ticket note_stash(std::size_t bytes, bool is_again, std::size_t live) noexcept;
  void note_fetch(const Ticket& ticket, std::size_t live) noexcept;
  void note_page_out(const Ticket& ticket) noexcept;
  void note_live(std::size_t live) noexcept;

  /// Starts the next cycle. The blocks that are still stashed must then be `postponed`.
  void restart() noexcept;
  /// A time after all that a cycle expects. Of such blocks, the last stashed is needed first.
  static Due postponed(const Ticket& ticket) noexcept { return kLate - ticket.number; }
  static bool is_postponed(Due due) noexcept { return due > kLate / 2; }

  /// Whether this cycle has followed the last so far.
  [[nodiscard]] bool is_on_time() const noexcept { return is_on_time_ && !last_.empty(); }
  /// While it is on time: whether live bytes will stay at or under `most` until `due`.
  [[nodiscard]] bool stays_under(std::size_t most, Due due) const noexcept;
  /// Whether a block was fetched since the last new one was stashed.
  [[nodiscard]] bool is_unwinding() const noexcept { return is_unwinding_; }

 private:
  static constexpr Due kLate = Due{1} << 62;
  /// The rest of a longer cycle is not recorded, so that an endless one costs no more than this.
  static constexpr std::size_t kMaxEvents = std::size_t{1} << 17;

  struct Event {
    std::size_t stashed_bytes;  ///< 0 for a fetch
    std::size_t live;
    std::size_t peak;  ///< of live bytes, until the next event
    std::uint32_t fetch_tick = 0;
    bool was_paged_out = false;
  };

  /// Returns the last cycle's event at this tick, or null if this cycle has departed from it.
  const Event* record(std::size_t stashed_bytes, std::size_t live) noexcept;
  Event* event_of(const Ticket& ticket) noexcept;

  std::vector<Event> current_;
  std::vector<Event> last_;
  std::size_t cycle_ = 0;
  std::size_t tick_ = 0;
  Due stashes_ = 0;
  bool is_on_time_ = true;
  bool is_unwinding_ = false;
};

}  // namespace tenure::detail
