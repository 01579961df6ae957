#pragma once

// The one thread that gives idle pages back while the program does something else.
//
// It polls every workspace for as long as one has idle pages to watch, and then ends. It blocks all
// signals, shares no descriptors with the program, is never waited for at exit, and is stopped
// before a `fork`. If it cannot be started, workspaces shrink only by cycles and by `trim`.

#include <atomic>
#include <string_view>

namespace tenure::detail {

class Releaser {
 public:
  /// Asks for a poll soon. It takes no lock, so the caller may hold any, and must follow it with
  /// `wake_if_asked`.
  static void ask() noexcept { is_asked.store(true, std::memory_order_relaxed); }

  /// Call without any lock of Tenure's.
  static void wake_if_asked() noexcept {
    if (is_asked.load(std::memory_order_relaxed)) [[unlikely]]
      wake();
  }

  /// Where the thread looks for the process's cgroup. Tests point it at a fake tree.
  static inline constinit std::string_view cgroup_root;

 private:
  static void wake() noexcept;

  static inline constinit std::atomic<bool> is_asked = false;
};

}  // namespace tenure::detail
