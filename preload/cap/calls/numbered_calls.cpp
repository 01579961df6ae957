// `syscall`, through which runtimes make the calls that libc has no function for, or had none for
// until lately.

#include <sys/syscall.h>

#include "preload/cap/calls/argument_uses.hpp"
#include "preload/cap/calls/windows.hpp"
#include "preload/cap/next_call.hpp"

namespace tenure::preload {

TENURE_REPLACE(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const auto call = [=] { return call_next<"syscall", long>(number, a, b, c, d, e, f); };
  const Registers arguments{a, b, c, d, e, f};
  const auto use = [&](Use how) { return operand_for(how, arguments); };
  const auto move = [=](detail::Access access) {
    const bool is_positional = number == SYS_pread64 || number == SYS_pwrite64;
    return move_in_windows(reinterpret_cast<void*>(b), static_cast<std::size_t>(c),
                           {static_cast<int>(a), access},
                           [=](void* part, std::size_t bytes, std::size_t done) {
                             const long offset = is_positional ? d + static_cast<long>(done) : 0;
                             return call_next<"syscall", long>(number, a, part, bytes, offset);
                           });
  };
  switch (number) {
    case SYS_read:
    case SYS_pread64:
      return move(detail::Access::Write);
    case SYS_write:
    case SYS_pwrite64:
      return move(detail::Access::Read);
    case SYS_readv:
    case SYS_writev:
      return move_in_windows(
          Parts(reinterpret_cast<const iovec*>(b), static_cast<unsigned>(c)),
          {static_cast<int>(a), number == SYS_readv ? detail::Access::Write : detail::Access::Read},
          [=](Parts window, std::size_t /*done*/) {
            return call_next<"syscall", long>(number, a, window.data(), window.size());
          });
    case SYS_futex:
      return call_with(call, Operand(reinterpret_cast<void*>(a), sizeof(int)));
    case SYS_getrandom:
      return call_with(call, use(array_at(0, 1)));
    case SYS_getdents64:
      return call_with(call, use(array_at(1, 2)));
    case SYS_openat:
      return call_with(call, use(pointer_at(1)));
    case SYS_statx:
      return call_with(call, use(pointer_at(1)), use(pointer_at(4)));
    default:
      return call();
  }
}

}  // namespace tenure::preload
