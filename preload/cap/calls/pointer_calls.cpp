// The calls that hand the kernel a path, a structure or a short array. Any of those can lie in a
// large block, as they do in a program that carves its objects out of an arena.

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <tuple>

#include "preload/cap/calls/argument_uses.hpp"
#include "preload/cap/calls/fault_mask.hpp"
#include "preload/cap/cap.hpp"
#include "preload/core/confinement.hpp"
#include "preload/core/next_call.hpp"
#include "preload/record/recording.hpp"

namespace tenure::preload {
namespace {

/// `IsCutShort` is for a call that a stop of its thread would end early.
template <CallName Name, bool IsCutShort, Use... Uses>
long call_with_uses(Registers arguments) {
  constexpr int kMask = std::max({(Uses.kind == Use::Kind::Mask ? Uses.argument : -1)...});
  const auto call = [&] {
    return std::apply([](auto... all) { return call_next<Name, long>(all...); }, arguments);
  };
  std::optional<MaskWithoutFaults> mask;
  if constexpr (kMask >= 0) {
    mask.emplace(reinterpret_cast<const sigset_t*>(arguments[kMask]));
    arguments[kMask] = reinterpret_cast<long>(mask->get());
  }
  const auto announce_and_call = [&] {
    if (!IsCutShort || !NextCall<Name>::is_of_libc()) return call();
    const std::array written{operand_for(Uses, arguments).memory...};
    return call_waiting({written}, call);
  };
  return call_with(announce_and_call, operand_for(Uses, arguments)...);
}

/// A child that is killed cannot tell its journal so, and the parent does.
template <CallName Name, int Status, Use... Uses>
long reap(Registers arguments) {
  int unwanted_status = 0;
  if (arguments[Status] == 0) arguments[Status] = reinterpret_cast<long>(&unwanted_status);
  const auto child = static_cast<pid_t>(call_with_uses<Name, false, Uses...>(arguments));
  const int status = child > 0 ? *reinterpret_cast<const int*>(arguments[Status]) : 0;
  if (WIFSIGNALED(status)) note_killed_child(child, WTERMSIG(status));
  return child;
}

constexpr int kPollBytes = 8;
constexpr int kEventBytes = sizeof(epoll_event);

}  // namespace

TENURE_REPLACE(long, prctl, (long a, long b, long c, long d, long e, long f)) {
  prepare_for_confinement(SYS_prctl, a, b, c);
  std::unique_lock<detail::RankedMutex> no_stop;
  if (static_cast<int>(a) == PR_SET_PTRACER && is_cap_on() && !detail::may_hold_locks) {
    if (b != 0) process_cap->rule_out_frames();  // another process is going to read its memory
    no_stop = std::unique_lock(process_cap->governor().mutex());
  }
  if (static_cast<int>(a) == PR_SET_PTRACER) detail::programs_tracer = b;
  return call_with_uses<"prctl", false, pointer_at(1), pointer_at(2), pointer_at(3), pointer_at(4)>(
      {a, b, c, d, e, f});
}

TENURE_REPLACE(int, waitid, (long kind, long which, siginfo_t* child, long options)) {
  const auto result = static_cast<int>(call_with_uses<"waitid", false, pointer_at(2)>(
      {kind, which, reinterpret_cast<long>(child), options}));
  if (result == 0 && child != nullptr &&
      (child->si_code == CLD_KILLED || child->si_code == CLD_DUMPED))
    note_killed_child(child->si_pid, child->si_status);
  return result;
}

#define TENURE_PIN(name, ...)                                                    \
  TENURE_REPLACE(long, name, (long a, long b, long c, long d, long e, long f)) { \
    return call_with_uses<#name, false, __VA_ARGS__>({a, b, c, d, e, f});        \
  }
#define TENURE_WAIT(name, ...)                                                   \
  TENURE_REPLACE(long, name, (long a, long b, long c, long d, long e, long f)) { \
    return call_with_uses<#name, true, __VA_ARGS__>({a, b, c, d, e, f});         \
  }
#define TENURE_REAP(name, status, ...)                                           \
  TENURE_REPLACE(long, name, (long a, long b, long c, long d, long e, long f)) { \
    return reap<#name, status, __VA_ARGS__>({a, b, c, d, e, f});                 \
  }
#define TENURE_PIN_0(name) TENURE_PIN(name, pointer_at(0))
#define TENURE_PIN_1(name) TENURE_PIN(name, pointer_at(1))
#define TENURE_PIN_0_1(name) TENURE_PIN(name, pointer_at(0), pointer_at(1))
#define TENURE_PIN_1_2(name) TENURE_PIN(name, pointer_at(1), pointer_at(2))

// clang-format off

// Opening.
TENURE_PIN_0(open) TENURE_PIN_0(open64) TENURE_PIN_0(__open_2) TENURE_PIN_0(__open64_2)
TENURE_PIN_1(openat) TENURE_PIN_1(openat64) TENURE_PIN_1(__openat_2) TENURE_PIN_1(__openat64_2)
TENURE_PIN_0(creat) TENURE_PIN_0(creat64) TENURE_PIN_0(fopen) TENURE_PIN_0(fopen64)
TENURE_PIN_0(freopen) TENURE_PIN_0(freopen64) TENURE_PIN_0(opendir) TENURE_PIN_0(scandir)
TENURE_PIN_0(mkstemp) TENURE_PIN_0(mkstemp64) TENURE_PIN_0(mkostemp) TENURE_PIN_0(mkostemp64)
TENURE_PIN_0(mkdtemp) TENURE_PIN_0(memfd_create) TENURE_PIN_0(pipe) TENURE_PIN_0(pipe2)

// Asking about files.
TENURE_PIN_0_1(stat) TENURE_PIN_0_1(stat64) TENURE_PIN_0_1(lstat) TENURE_PIN_0_1(lstat64)
TENURE_PIN_1(fstat) TENURE_PIN_1(fstat64) TENURE_PIN_1_2(fstatat) TENURE_PIN_1_2(fstatat64)
TENURE_PIN_1_2(__xstat) TENURE_PIN_1_2(__xstat64) TENURE_PIN_1_2(__lxstat) TENURE_PIN_1_2(__lxstat64)
TENURE_PIN(__fxstat, pointer_at(2)) TENURE_PIN(__fxstat64, pointer_at(2))
TENURE_PIN(__fxstatat, pointer_at(2), pointer_at(3))
TENURE_PIN(__fxstatat64, pointer_at(2), pointer_at(3))
TENURE_PIN(statx, pointer_at(1), pointer_at(4))
TENURE_PIN_0_1(statfs) TENURE_PIN_0_1(statfs64) TENURE_PIN_0(statvfs) TENURE_PIN_0(statvfs64)
TENURE_PIN_1(fstatfs) TENURE_PIN_1(fstatfs64)
TENURE_PIN(fcntl, pointer_at(2)) TENURE_PIN(fcntl64, pointer_at(2))
TENURE_PIN_0(access) TENURE_PIN_0(euidaccess) TENURE_PIN_0(eaccess) TENURE_PIN_1(faccessat)
TENURE_PIN_0_1(readlink) TENURE_PIN_1_2(readlinkat) TENURE_PIN_0_1(__readlink_chk)
TENURE_PIN_1_2(__readlinkat_chk) TENURE_PIN_0_1(__realpath_chk)
TENURE_PIN_0(pathconf) TENURE_PIN(name_to_handle_at, pointer_at(1), pointer_at(2), pointer_at(3))
TENURE_PIN_0(getcwd) TENURE_PIN_0(__getcwd_chk) TENURE_PIN(getdents64, array_at(1, 2))
TENURE_PIN(getxattr, pointer_at(0), pointer_at(1), array_at(2, 3))
TENURE_PIN(lgetxattr, pointer_at(0), pointer_at(1), array_at(2, 3))
TENURE_PIN(fgetxattr, pointer_at(1), array_at(2, 3))
TENURE_PIN(listxattr, pointer_at(0), array_at(1, 2))
TENURE_PIN(llistxattr, pointer_at(0), array_at(1, 2))
TENURE_PIN(flistxattr, array_at(1, 2))

// Changing them.
TENURE_PIN_0(mkdir) TENURE_PIN_1(mkdirat) TENURE_PIN_0(rmdir) TENURE_PIN_0(chdir)
TENURE_PIN_0(unlink) TENURE_PIN_1(unlinkat) TENURE_PIN_0(remove) TENURE_PIN_0(mkfifo)
TENURE_PIN_0(truncate) TENURE_PIN_0(truncate64) TENURE_PIN_0(chmod) TENURE_PIN_1(fchmodat)
TENURE_PIN_0(chown) TENURE_PIN_0(lchown) TENURE_PIN_1(fchownat) TENURE_PIN_0(utime)
TENURE_PIN_0(utimes) TENURE_PIN_1_2(utimensat) TENURE_PIN_1(futimens) TENURE_PIN_1(inotify_add_watch)
TENURE_PIN_0(mknod) TENURE_PIN_1(mknodat) TENURE_PIN_1(mkfifoat)
TENURE_PIN_0(lutimes) TENURE_PIN_0(lchmod) TENURE_PIN_0_1(removexattr) TENURE_PIN_0_1(lremovexattr)
TENURE_PIN_1(fremovexattr) TENURE_PIN_0(umount) TENURE_PIN_0(umount2)
TENURE_PIN(mount, pointer_at(0), pointer_at(1), pointer_at(2), pointer_at(4))
TENURE_PIN_0_1(rename) TENURE_PIN_0_1(link) TENURE_PIN_0_1(symlink)
TENURE_PIN(renameat, pointer_at(1), pointer_at(3)) TENURE_PIN(renameat2, pointer_at(1), pointer_at(3))
TENURE_PIN(linkat, pointer_at(1), pointer_at(3)) TENURE_PIN(symlinkat, pointer_at(0), pointer_at(2))
TENURE_PIN(setxattr, pointer_at(0), pointer_at(1), array_at(2, 3))
TENURE_PIN(lsetxattr, pointer_at(0), pointer_at(1), array_at(2, 3))
TENURE_PIN(fsetxattr, pointer_at(1), array_at(2, 3))
TENURE_WAIT(sendfile, pointer_at(2)) TENURE_WAIT(sendfile64, pointer_at(2))
TENURE_WAIT(splice, pointer_at(1), pointer_at(3))
TENURE_PIN(copy_file_range, pointer_at(1), pointer_at(3))

// Sockets and messages.
TENURE_PIN_1(bind) TENURE_WAIT(connect, pointer_at(1))
TENURE_WAIT(accept, pointer_at(1), pointer_at(2)) TENURE_WAIT(accept4, pointer_at(1), pointer_at(2))
TENURE_PIN_1_2(getsockname) TENURE_PIN_1_2(getpeername) TENURE_PIN(socketpair, pointer_at(3))
TENURE_PIN(setsockopt, array_at(3, 4)) TENURE_PIN(getsockopt, pointer_at(3), pointer_at(4))
TENURE_PIN(mq_send, array_at(1, 2)) TENURE_PIN(mq_timedsend, array_at(1, 2))
TENURE_PIN(mq_receive, array_at(1, 2)) TENURE_PIN(mq_timedreceive, array_at(1, 2))
TENURE_PIN(msgsnd, array_at(1, 2)) TENURE_PIN(msgrcv, array_at(1, 2))
TENURE_PIN_1(eventfd_read) TENURE_WAIT(semop, pointer_at(1))
TENURE_WAIT(semtimedop, pointer_at(1), pointer_at(3))
TENURE_PIN(shmctl, pointer_at(2)) TENURE_PIN(msgctl, pointer_at(2))

// Asking about the process and the machine.
TENURE_PIN_0(getentropy) TENURE_PIN_0(uname) TENURE_PIN_0(sysinfo) TENURE_PIN_0(times)
TENURE_PIN_1(getrlimit) TENURE_PIN_1(getrlimit64) TENURE_PIN_1(clock_gettime)
TENURE_PIN(sched_getaffinity, array_at(2, 1)) TENURE_PIN(mincore, pointer_at(2))
TENURE_PIN(sched_setaffinity, array_at(2, 1)) TENURE_PIN(pthread_getaffinity_np, array_at(2, 1))
TENURE_PIN(pthread_setaffinity_np, array_at(2, 1)) TENURE_PIN_1(sched_getparam)
TENURE_PIN_1(sched_setparam) TENURE_PIN(sched_setscheduler, pointer_at(2))
TENURE_PIN_1(pthread_setname_np) TENURE_PIN_1(pthread_getname_np) TENURE_PIN_0_1(capget)
TENURE_PIN_0_1(capset) TENURE_PIN(getgroups, array_at(1, 0, sizeof(gid_t)))
TENURE_PIN(getresuid, pointer_at(0), pointer_at(1), pointer_at(2))
TENURE_PIN(getresgid, pointer_at(0), pointer_at(1), pointer_at(2))

// Timers and signals.
TENURE_PIN_1(timerfd_gettime) TENURE_PIN(timerfd_settime, pointer_at(2), pointer_at(3))
TENURE_PIN_1(timer_gettime) TENURE_PIN(timer_settime, pointer_at(2), pointer_at(3))
TENURE_PIN_1(getitimer) TENURE_PIN_1_2(setitimer) TENURE_PIN_1(clock_getres)
TENURE_PIN_0(sigpending) TENURE_PIN_1(signalfd) TENURE_PIN_0(sigwait)
TENURE_WAIT(sigwaitinfo, pointer_at(0), pointer_at(1))
TENURE_WAIT(sigtimedwait, pointer_at(0), pointer_at(1), pointer_at(2))

// Waiting.
TENURE_PIN(poll, array_at(0, 1, kPollBytes)) TENURE_PIN(__poll_chk, array_at(0, 1, kPollBytes))
TENURE_PIN(ppoll, array_at(0, 1, kPollBytes), mask_at(3))
TENURE_PIN(__ppoll_chk, array_at(0, 1, kPollBytes), mask_at(3))
TENURE_PIN(select, pointer_at(1), pointer_at(2), pointer_at(3))
TENURE_PIN(pselect, pointer_at(1), pointer_at(2), pointer_at(3), mask_at(5))
TENURE_PIN(epoll_ctl, pointer_at(3)) TENURE_WAIT(epoll_wait, array_at(1, 2, kEventBytes))
TENURE_WAIT(epoll_pwait, array_at(1, 2, kEventBytes), mask_at(4))
TENURE_WAIT(epoll_pwait2, array_at(1, 2, kEventBytes), mask_at(4))
TENURE_REAP(waitpid, 1, pointer_at(1)) TENURE_REAP(wait4, 1, pointer_at(1), pointer_at(3))
TENURE_REAP(wait, 0, pointer_at(0)) TENURE_REAP(wait3, 0, pointer_at(0), pointer_at(2))
TENURE_PIN_1(getrusage)
TENURE_PIN_0_1(nanosleep) TENURE_PIN(clock_nanosleep, pointer_at(2), pointer_at(3))

// The kernel reads the word of a futex when a thread goes to sleep on it, and again if the process
// is stopped and continued. glibc aborts if that fails.
TENURE_PIN_0(pthread_mutex_lock) TENURE_PIN_0_1(pthread_mutex_timedlock)
TENURE_PIN(pthread_mutex_clocklock, pointer_at(0), pointer_at(2))
TENURE_PIN_0_1(pthread_cond_wait)
TENURE_PIN(pthread_cond_timedwait, pointer_at(0), pointer_at(1), pointer_at(2))
TENURE_PIN(pthread_cond_clockwait, pointer_at(0), pointer_at(1), pointer_at(3))
TENURE_PIN_0(pthread_cond_signal) TENURE_PIN_0(pthread_cond_broadcast)
TENURE_PIN_0(pthread_rwlock_rdlock) TENURE_PIN_0(pthread_rwlock_wrlock)
TENURE_PIN_0_1(pthread_rwlock_timedrdlock) TENURE_PIN_0_1(pthread_rwlock_timedwrlock)
TENURE_PIN_0(pthread_rwlock_clockrdlock) TENURE_PIN_0(pthread_rwlock_clockwrlock)
TENURE_PIN_0(pthread_barrier_wait) TENURE_PIN_0(sem_wait) TENURE_PIN_0_1(sem_timedwait)
TENURE_PIN(sem_clockwait, pointer_at(0), pointer_at(2)) TENURE_PIN_0(sem_post)
TENURE_PIN_0(mtx_lock) TENURE_PIN_0_1(mtx_timedlock)
TENURE_PIN_0_1(cnd_wait) TENURE_PIN(cnd_timedwait, pointer_at(0), pointer_at(1), pointer_at(2))
TENURE_PIN_0(cnd_signal) TENURE_PIN_0(cnd_broadcast)

}  // namespace tenure::preload
