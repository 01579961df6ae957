#pragma once

// `tenure run --record`: ties a recorder to the process. Without that option these calls do
// nothing. They keep errno, and do nothing inside Tenure's own code.

#include <sys/types.h>

#include <cstddef>

#include "device/extent.hpp"
#include "record/recorder.hpp"

namespace tenure::preload {

using detail::journal::Charge;
using detail::journal::Recorder;

/// Adds what a cap knows to the rest.
using AddInsight = void (*)(Recorder::Insight&) noexcept;

/// Call at the start.
void start_recording(bool is_served, AddInsight add_insight) noexcept;
/// Call in a forked child, once it can allocate. `is_bare` is for one that may not.
void record_in_child(bool is_bare) noexcept;
/// Call before `_exit`, and before `exec`. If that fails, call the next.
void note_ending_of_process(detail::journal::Ending ending, int status) noexcept;
void note_failed_exec() noexcept;
/// Call before the process installs a seccomp filter.
void stop_recording() noexcept;
/// The process has waited for a child, which a signal has ended.
void note_killed_child(pid_t child, int signal) noexcept;

[[nodiscard]] bool is_recording_on() noexcept;

/// Visits the process's recorder, unless the caller is Tenure's own code.
class RecorderVisit {
 public:
  /// A process gets its journal when it first has something to put there. Only then may a thread
  /// start, so `caller` is null otherwise, and also if it is unknown.
  explicit RecorderVisit(bool makes_journal = false, const void* caller = nullptr) noexcept;
  RecorderVisit(const RecorderVisit&) = delete;
  RecorderVisit& operator=(const RecorderVisit&) = delete;
  /// It takes a sample if one is due.
  ~RecorderVisit();

  explicit operator bool() const noexcept { return recorder_ != nullptr; }
  Recorder* operator->() const noexcept { return recorder_; }

 private:
  Recorder* recorder_ = nullptr;
  const void* caller_;
  bool is_inside_ = false;
  int errno_before_ = 0;
  int cancel_state_ = 0;
};

}  // namespace tenure::preload
