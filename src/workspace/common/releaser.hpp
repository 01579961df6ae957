#pragma once

// The one thread that gives idle pages back while the program does something else.
//
// It polls every workspace for as long as one has idle pages to watch, and then ends. It blocks all
// signals, shares no descriptors with the program, is never waited for at exit, and is stopped
// before a `fork`. If it cannot be started, workspaces shrink only by cycles and by `trim`.

#include <atomic>
#include <cstddef>
#include <optional>
#include <string_view>

#include "workspace/common/observation.hpp"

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

  /// While one exists the thread is gone, and so are the idle pages that it was watching. Make it
  /// without any lock of Tenure's.
  class Pause {
   public:
    Pause() noexcept;
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();
  };

  /// Returns once the thread has gone. Call without any lock of Tenure's.
  static void stop_for_good() noexcept;

  /// Has `fork` pause the thread and then take Tenure's locks. Loading the library does that, and
  /// only the first call counts.
  static void register_fork_handlers() noexcept;

  /// A workspace with fewer idle bytes does not ask for the thread. Set it before the first is
  /// made.
  static inline constinit std::size_t least_idle_bytes = 0;

  /// Other work for the thread, beside the workspaces'.
  struct Chore {
    /// Returns how soon it wants its next poll, if it does.
    std::optional<Seconds> (*poll)(const Observation& seen) noexcept;
    /// The thread has been stopped, so what the chore was waiting to do should be done now.
    void (*finish)() noexcept;
    const Chore* next = nullptr;
  };
  /// Call before there is a thread. The chore must last as long as the process.
  static void add_chore(Chore& chore) noexcept;

  /// Where the thread looks for the process's cgroup. Tests point it at a fake tree.
  static inline constinit std::string_view cgroup_root;

 private:
  static void wake() noexcept;

  static inline constinit std::atomic<bool> is_asked = false;
};

}  // namespace tenure::detail
