#pragma once

#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <string_view>

namespace tenure::detail {

/// Writes what Tenure says as a process ends. It goes around `stderr`, whose lock a stopped thread
/// may hold, and a reader that has gone does not change how the process ends.
inline void write_exit_line(int descriptor, std::string_view line) noexcept {
  sigset_t sigpipe;
  sigset_t previous;
  sigemptyset(&sigpipe);
  sigaddset(&sigpipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &sigpipe, &previous);
  ssize_t written = 0;
  do {
    written = write(descriptor, line.data(), line.size());
  } while (written < 0 && errno == EINTR);
  if (const timespec no_wait{}; written < 0 && errno == EPIPE)
    sigtimedwait(&sigpipe, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace tenure::detail
