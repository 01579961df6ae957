#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace tenure::detail {

/// Tells whether a process that was forked after some moment still has this one's mappings,
/// whatever call made it.
///
/// A *witness* is an empty System V segment, which a child inherits and keeps until it execs or
/// ends. The kernel counts its attachments exactly. The count of a page's mappings would not do, as
/// it leaves out a process while its page is swapped out or being moved. Not thread-safe, except as
/// noted.
class ForkWitnesses {
 public:
  struct Moment {
    std::optional<std::uint32_t> witness;
    std::uint32_t forks_before = 0;
  };

  ForkWitnesses() = default;
  ForkWitnesses(const ForkWitnesses&) = delete;
  ForkWitnesses& operator=(const ForkWitnesses&) = delete;
  ~ForkWitnesses();

  /// Any thread may call it. Where there are no such segments, each fork that is noted counts for
  /// good.
  void note_fork() noexcept { ++forks_; }

  [[nodiscard]] Moment now() noexcept;
  /// If the kernel no longer tells, the answer is yes.
  [[nodiscard]] bool has_child_since(const Moment& moment) const noexcept;

 private:
  struct Witness {
    int segment = -1;
    pid_t maker = 0;
    void* page = nullptr;
  };

  [[nodiscard]] bool add() noexcept;
  [[nodiscard]] bool is_inherited(std::uint32_t index) const noexcept;

  std::array<Witness, 256> witnesses_{};  // a machine has 4,096 segments for all programs
  std::uint32_t count_ = 0;
  std::atomic<std::uint32_t> forks_ = 0;
};

}  // namespace tenure::detail
