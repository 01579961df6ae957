#include "base/background_thread.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>

#include "base/clock.hpp"

namespace tenure::detail {

int BackgroundThread::start() noexcept {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  ++runs_;
  // With huge pages on `always`, the first touch of a usual stack costs 2 MiB. But a program's
  // thread-local storage is taken from each stack, and may not fit a small one.
  int error = EINVAL;
  for (std::size_t mebibytes = 1; error == EINVAL && mebibytes <= 1024; mebibytes *= 4) {
    pthread_attr_setstacksize(&attributes, mebibytes << 20);
    pthread_t thread{};
    error = pthread_create(&thread, &attributes, enter, this);
  }
  if (error != 0) note_end();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  pthread_attr_destroy(&attributes);
  return error;
}

void* BackgroundThread::enter(void* self) noexcept {
  auto& thread = *static_cast<BackgroundThread*>(self);
  pthread_setname_np(pthread_self(), thread.name_);
  thread.run_(thread.argument_);
  thread.last_id_ = static_cast<pid_t>(syscall(SYS_gettid));
  thread.note_end();
  return nullptr;
}

void BackgroundThread::note_end() noexcept {
  --runs_;
  futex_wake_all(runs_);
}

void BackgroundThread::await_end() noexcept {
  for (std::uint32_t runs = 0; (runs = runs_) != 0;) futex_wait(runs_, runs);
  // The wait has an end, because the number may be another thread's by now.
  constexpr Seconds kLongestExit{1};
  const pid_t id = last_id_.exchange(0);
  if (id == 0 || id == syscall(SYS_gettid)) return;  // the last thread runs the exit handlers
  const Seconds start = read_clock(CLOCK_MONOTONIC);
  const int errno_before = errno;
  while (syscall(SYS_tgkill, getpid(), id, 0) == 0 &&
         read_clock(CLOCK_MONOTONIC) < start + kLongestExit) {
    const timespec pause{.tv_nsec = 10'000};
    syscall(SYS_nanosleep, &pause, nullptr);  // which is no point of cancellation
  }
  errno = errno_before;
}

}  // namespace tenure::detail
