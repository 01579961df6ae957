#pragma once

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <tenure/base/duration.hpp>

#include "limit/tuning.hpp"

namespace tenure::detail {

/// Slows the growth of a process several times over, by denying it new huge pages.
class GrowthBrake {
 public:
  /// It stays on for a while, since it hides the need for it.
  void follow(bool is_needed, Seconds now) noexcept {
    if (is_needed) needed_until_ = now + limit_tuning::kMemoryOfGrowth;
    if (now > needed_until_) return release();
    // The program may have denied itself huge pages.
    if (!is_on_)
      is_on_ = control(PR_GET_THP_DISABLE, 0) == 0 && control(PR_SET_THP_DISABLE, 1) == 0;
  }

  /// Call before the process makes a child, which would inherit the setting.
  void release() noexcept {
    if (is_on_) is_on_ = control(PR_SET_THP_DISABLE, 0) != 0;
  }

 private:
  static long control(long option, long value) noexcept {
    return syscall(SYS_prctl, option, value, 0L, 0L, 0L);
  }

  Seconds needed_until_{};
  bool is_on_ = false;
};

}  // namespace tenure::detail
