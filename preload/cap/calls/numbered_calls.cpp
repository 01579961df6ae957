// `syscall`, through which runtimes make the calls that libc has no function for, or had none for
// until lately.

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/fork.hpp"
#include "preload/cap/calls/argument_uses.hpp"
#include "preload/cap/calls/descriptor_calls.hpp"
#include "preload/cap/calls/fork_calls.hpp"
#include "preload/cap/calls/ring_calls.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/mapping_calls.hpp"
#include "preload/core/confinement.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

/// The call that one of our named functions is making for `syscall`, or -1. The next library may
/// make it through `syscall` again, as tcmalloc's `mmap` does.
[[gnu::tls_model("initial-exec")]] constinit thread_local long number_being_named = -1;

template <class Result, class... Parameters>
long call_with_registers(Result (*function)(Parameters...), const Registers& arguments) {
  return [&]<std::size_t... Indices>(std::index_sequence<Indices...>) {
    return (long)function((Parameters)arguments[Indices]...);
  }
  (std::index_sequence_for<Parameters...>());
}

/// These calls reach memory in ways that our function of the same name knows.
std::optional<long> call_named_function(long number, const Registers& arguments) {
  const auto call = [&](auto* function) { return call_with_registers(function, arguments); };
  const auto [a, b, c, d, e, f] = arguments;
  // clang-format off
  switch (number) {
    case SYS_read: return call(read);
    case SYS_write: return call(write);
    case SYS_pread64: return call(pread);
    case SYS_pwrite64: return call(pwrite);
    case SYS_readv: return call(readv);
    case SYS_writev: return call(writev);
    case SYS_preadv: return call(preadv);
    case SYS_pwritev: return call(pwritev);
    // The kernel has two arguments for the offset, and ignores the second.
    case SYS_preadv2: return call_with_registers(preadv2, {a, b, c, d, f});
    case SYS_pwritev2: return call_with_registers(pwritev2, {a, b, c, d, f});
    case SYS_sendto: return call(sendto);
    case SYS_recvfrom: return call(recvfrom);
    case SYS_sendmsg: return call(sendmsg);
    case SYS_recvmsg: return call(recvmsg);
    case SYS_sendmmsg: return call(sendmmsg);
    case SYS_recvmmsg: return call(recvmmsg);
    case SYS_vmsplice: return call(vmsplice);
    case SYS_process_vm_readv: return call(process_vm_readv);
    case SYS_process_vm_writev: return call(process_vm_writev);
    case SYS_accept4: return call(accept4);
    case SYS_connect: return call(connect);
    case SYS_sendfile: return call(sendfile);
    case SYS_splice: return call(splice);
    case SYS_semtimedop: return call(semtimedop);
#ifdef SYS_epoll_wait
    case SYS_epoll_wait: return call(epoll_wait);
#endif
    case SYS_epoll_pwait: return call(epoll_pwait);
    case SYS_prctl: return prctl(static_cast<int>(a), b, c, d, e);
    case SYS_sigaltstack: return call(sigaltstack);
    case SYS_ioctl: return ioctl(static_cast<int>(a), b, c);
    case SYS_close: return call(close);
    case kCloseRange: return call(close_programs_descriptors);
#ifdef SYS_dup2
    case SYS_dup2: return call(dup2);
#endif
    case SYS_dup3: return call(dup3);
    case SYS_chroot: return call(chroot);
    case SYS_mmap: return call(mmap);
    case SYS_munmap: return call(munmap);
    case SYS_mremap: return reinterpret_cast<long>(mremap(reinterpret_cast<void*>(a), b, c, static_cast<int>(d), e));
    case SYS_mprotect: return call(mprotect);
    case SYS_madvise: return call(madvise);
    case kProcessMadvise: return call(advise_process);
    case SYS_mlock2: return call(mlock2);
    case SYS_mlock: return call(mlock);
    case SYS_munlock: return call(munlock);
    case SYS_mlockall: return call(mlockall);
    default: return std::nullopt;
  }
  // clang-format on
}

/// Unlike those functions, `syscall` is no point at which a thread is cancelled.
std::optional<long> call_by_name(long number, const Registers& arguments) {
  if (number == number_being_named) return make_system_call(number, arguments);
  const long interrupted = std::exchange(number_being_named, number);
  int cancel_state = PTHREAD_CANCEL_ENABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const std::optional<long> result = call_named_function(number, arguments);
  pthread_setcancelstate(cancel_state, nullptr);
  number_being_named = interrupted;
  return result;
}

/// If a call of which nothing is known fails on memory, it has an array that is longer than a path.
/// It is then made again, with the whole of each block pinned.
long call_unknown(long number, const Registers& arguments) {
  const auto call = [&] { return make_system_call(number, arguments); };
  if (detail::may_hold_locks) return call();  // a library makes it on our behalf
  const long result = call_with_any_pointers(arguments, call);
  if (result != -1 || errno != EFAULT || !has_frames()) return result;
  const auto block_of = [](long argument) {
    const detail::Extent block = block_at(argument);
    return Operand(detail::pointer_to(block.address), block.bytes);
  };
  return std::apply([&](auto... all) { return call_with(call, block_of(all)...); }, arguments);
}

long change_mask_by_number(Registers arguments) {
  std::uint64_t mask = 0;
  if (arguments[1] != 0 && arguments[3] == sizeof mask) {
    mask = *reinterpret_cast<const std::uint64_t*>(arguments[1]) &
           ~(std::uint64_t{1} << (SIGSEGV - 1));
    arguments[1] = reinterpret_cast<long>(&mask);
  }
  return call_unknown(SYS_rt_sigprocmask, arguments);
}

}  // namespace

TENURE_REPLACE(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const Registers arguments{a, b, c, d, e, f};
  const auto call = [&] { return make_system_call(number, arguments); };
  const auto use = [&](Use how) { return operand_for(how, arguments); };
  prepare_for_confinement(number, a, b, c);
  if (!is_cap_on()) return call();
  switch (number) {
    case SYS_gettid:
      return call();
    case SYS_futex: {
      const long operation = b & FUTEX_CMD_MASK;
      const long timeout = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ? d : 0;
      return call_with(call, Operand(reinterpret_cast<void*>(a), sizeof(int)),
                       Operand(reinterpret_cast<void*>(timeout), sizeof(timespec)));
    }
    case SYS_getrandom:
      return call_with(call, use(array_at(0, 1)));
    case SYS_getdents64:
      return call_with(call, use(array_at(1, 2)));
    case SYS_io_getevents:
    case SYS_io_pgetevents: {
      const Operand events = use(array_at(3, 2, sizeof(io_event)));
      return call_with(
          [&] {
            return call_waiting({{{&events.memory, 1}}}, call);
          },
          events, use(pointer_at(4)));
    }
    case SYS_execve:
      return call_with_registers(execve, arguments);
    case SYS_rt_sigprocmask:
      return change_mask_by_number(arguments);
    default:
      break;
  }
  if (const auto result = make_ring_call(number, arguments, __builtin_return_address(0)))
    return *result;
  for (const auto make : {make_fork_call, call_by_name}) {
    if (const std::optional<long> result = make(number, arguments)) return *result;
  }
  return call_unknown(number, arguments);
}

}  // namespace tenure::preload
