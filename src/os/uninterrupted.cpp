#include "os/uninterrupted.hpp"

#include <sys/syscall.h>
#include <unistd.h>

namespace tenure::detail {

sigset_t set_signal_mask(const sigset_t& mask) noexcept {
  sigset_t previous{};
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &previous, _NSIG / 8);
  return previous;
}

}  // namespace tenure::detail
