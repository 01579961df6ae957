// A program that confines itself with seccomp allows what it has seen its own code and libc do. No
// filter can be read back, so Tenure withdraws before one is installed.

#include "preload/core/confinement.hpp"

#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cerrno>

#include "base/fork.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/core/job.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/process_state.hpp"
#include "preload/has_cap.hpp"
#include "preload/record/recording.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

/// Libraries probe for seccomp with a null filter, or with flags that the strict mode refuses.
bool installs_filter(long number, long first, long second, long third) noexcept {
  const auto operation = static_cast<int>(first);
  if (number == SYS_prctl)
    return operation == PR_SET_SECCOMP && (second == SECCOMP_MODE_STRICT || third != 0);
  return number == SYS_seccomp &&
         (operation == SECCOMP_SET_MODE_FILTER
              ? third != 0
              : operation == SECCOMP_SET_MODE_STRICT && static_cast<int>(second) == 0);
}

}  // namespace

void prepare_for_confinement(long number, long first, long second, long third) noexcept {
  if (!installs_filter(number, first, second, third)) [[likely]]
    return;
  if (is_confined || detail::may_hold_locks || !is_own_process()) return;
  const int errno_before = errno;
  if constexpr (kHasCap) {
    give_up_cap("it confines itself with seccomp");
    stop_recording();
  }
  stop_serving();
  leave_job();
  is_confined = true;
  detail::Releaser::stop_for_good();
  errno = errno_before;
}

// Under a cap, these two are among the calls that it wraps anyway.
#if !TENURE_HAS_CAP

TENURE_REPLACE(int, prctl, (int option, long a, long b, long c, long d)) {
  prepare_for_confinement(SYS_prctl, option, a, b);
  return call_next<"prctl">(option, a, b, c, d);
}

TENURE_REPLACE(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  prepare_for_confinement(number, a, b, c);
  return call_next<"syscall", long>(number, a, b, c, d, e, f);
}

#endif

}  // namespace tenure::preload
