#pragma once

// A swapper as its owner must set it up, with a budget that the test chooses.

#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

#include "device/host_region.hpp"
#include "support/require.hpp"
#include "swap/swapper.hpp"

namespace tenure::test {

inline constexpr std::size_t kFrame = detail::kFrameBytes;

/// Of the calls that move data, every `period`th fails while it is not 0.
struct DiskFaults {
  static inline std::atomic<unsigned> period = 0;
  static inline std::atomic<unsigned> count = 0;
  /// The file may grow to this size, and the disk is then full.
  static inline std::atomic<std::size_t> disk_bytes = SIZE_MAX;
};

/// Memory for a swapper to adopt. A swapper keeps that for good, so this must outlive it.
class LentFrames {
 public:
  LentFrames() = default;
  LentFrames(const LentFrames&) = delete;
  LentFrames& operator=(const LentFrames&) = delete;
  /// The addresses stay reserved, because their gates still say that they are swapped.
  ~LentFrames() {
    for (const detail::Extent frames : lent_) detail::blank(frames);
  }

  detail::Extent lend(std::size_t bytes) {
    const detail::Extent frames = detail::reserve_frames(detail::align_up(bytes, kFrame));
    detail::set_access(frames, detail::Access::Write);
    const std::lock_guard guard(lock_);
    return lent_.emplace_back(frames);
  }

 private:
  std::mutex lock_;
  std::vector<detail::Extent> lent_;
};

class SwapRig final : detail::SwapLimit {
 public:
  explicit SwapRig(std::size_t budget_frames)
      : budget(budget_frames), swapper(*this, "/var/tmp", 512 * kFrame) {
    current_ = this;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, &previous_action_);
    swapper.start_threads();
  }
  SwapRig(const SwapRig&) = delete;
  SwapRig& operator=(const SwapRig&) = delete;
  ~SwapRig() {
    sigaction(SIGSEGV, &previous_action_, nullptr);
    DiskFaults::period = 0;
    DiskFaults::disk_bytes = SIZE_MAX;
  }

  std::byte* allocate(std::size_t bytes, detail::Site site = 0, bool is_zeroed = false) {
    return static_cast<std::byte*>(swapper.allocate(bytes, 64, is_zeroed, site));
  }
  void free(void* block) { REQUIRE(swapper.free(block)); }

  /// As `fork` does under the preloaded library.
  pid_t fork(bool saves_all = false) {
    swapper.prepare_fork(saves_all);
    const pid_t child = ::fork();
    child == 0 ? swapper.start_child() : swapper.resume_parent();
    return child;
  }

  std::atomic<std::size_t> budget;
  std::atomic<bool> is_paging_safe = true;
  std::atomic<int> disk_error = 0;
  LentFrames lent_frames;
  detail::Swapper swapper;

 private:
  /// It does not say whether the touch was a write, so that is found out by a further fault.
  static void on_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
    if (current_->swapper.handle_fault(detail::address_of(info->si_addr), false)) return;
    sigaction(SIGSEGV, &previous_action_, nullptr);
  }

  std::ptrdiff_t spare_bytes(const detail::SwapUse& use) noexcept override {
    return static_cast<std::ptrdiff_t>(budget * kFrame) -
           static_cast<std::ptrdiff_t>(use.held_bytes);
  }
  void note_thrashing(const detail::SwapUse& /*use*/, std::size_t /*needed*/) noexcept override {}
  bool may_page() noexcept override { return is_paging_safe; }
  void note_failing_disk(const char* /*directory*/, int error) noexcept override {
    disk_error = error;
  }

  static inline SwapRig* current_ = nullptr;
  static inline struct sigaction previous_action_;
};

// A block is marked with one word in each page. ThreadSanitizer would take the swapper's remapping
// of a frame for a write that races with these.

[[gnu::no_sanitize_thread]] inline void mark(std::byte* first, std::size_t bytes,
                                             std::uint64_t value) {
  for (std::size_t at = 0; at + sizeof value <= bytes; at += detail::kPageBytes) {
    *reinterpret_cast<volatile std::uint64_t*>(first + at) =
        value == 0 ? 0 : value + detail::address_of(first + at);
  }
}

[[gnu::no_sanitize_thread]] inline bool has_mark(const std::byte* first, std::size_t bytes,
                                                 std::uint64_t value) {
  for (std::size_t at = 0; at + sizeof value <= bytes; at += detail::kPageBytes) {
    const std::uint64_t expected = value == 0 ? 0 : value + detail::address_of(first + at);
    if (*reinterpret_cast<const volatile std::uint64_t*>(first + at) != expected) return false;
  }
  return true;
}

}  // namespace tenure::test
