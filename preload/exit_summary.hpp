#pragma once

// The line that the process named by TENURE_SUMMARY_PID prints when it ends, about its job.

namespace tenure::preload {

/// Call on the main thread, before the program starts.
void prepare_summary(bool is_served) noexcept;

enum class Ending {
  Exit,
  /// By `_exit`, perhaps in a signal handler. The line then has no hint, which would take a lock.
  AtOnce,
};

/// Does nothing in any other process, or a second time.
void print_summary(Ending ending) noexcept;

}  // namespace tenure::preload
