#pragma once

#include <csignal>

namespace tenure::preload {

/// A copy of a mask of signals that lets SIGSEGV through. The kernel kills a thread that faults
/// while that is blocked.
class MaskWithoutFaults {
 public:
  explicit MaskWithoutFaults(const sigset_t* mask) noexcept : is_null_(mask == nullptr) {
    if (is_null_) return;
    mask_ = *mask;
    sigdelset(&mask_, SIGSEGV);
  }

  /// Null if the original is.
  [[nodiscard]] const sigset_t* get() const noexcept { return is_null_ ? nullptr : &mask_; }

 private:
  bool is_null_;
  sigset_t mask_{};
};

}  // namespace tenure::preload
