#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>
#include <tenure/workspace/configuration.hpp>

namespace tenure::python {

/// Lets other Python threads run while it lives. Taking the GIL back from a busy thread takes
/// milliseconds, so it is only for calls that may wait.
class WithoutGil {
 public:
  explicit WithoutGil(bool is_needed = true) noexcept
      : thread_(is_needed ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    if (thread_ == nullptr) return;
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // During exit, Python before 3.14 ends a daemon thread here by unwinding its stack. That
      // would abort the process, so the thread sleeps instead, as it does in later versions.
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_;
};

/// Whether memory there comes from a GPU's driver, whose calls may wait for the device.
inline bool may_wait(Context context) noexcept {
  return context.type() == DeviceType::Gpu || context.type() == DeviceType::CpuPinned;
}

/// Whether a request to that workspace may wait for a disk or a device.
inline bool may_wait(const WorkspaceConfiguration& configuration) noexcept {
  return configuration.ram_budget != 0 || configuration.location == LocationPolicy::Mmap ||
         may_wait(configuration.context.value_or(Context()));
}

}  // namespace tenure::python
