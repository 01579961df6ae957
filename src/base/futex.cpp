#include "base/futex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace tenure::detail {

void futex_wait(const FutexWord& word, std::uint32_t expected,
                std::optional<std::chrono::duration<double>> timeout, FutexScope scope) noexcept {
  timespec span{};
  if (timeout) {
    span.tv_sec = static_cast<std::time_t>(timeout->count());
    span.tv_nsec = static_cast<long>((timeout->count() - static_cast<double>(span.tv_sec)) * 1e9);
  }
  syscall(SYS_futex, &word, scope == FutexScope::Process ? FUTEX_WAIT_PRIVATE : FUTEX_WAIT,
          expected, timeout ? &span : nullptr);
}

void futex_wake_one(const FutexWord& word) noexcept {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

void futex_wake_all(const FutexWord& word, FutexScope scope) noexcept {
  syscall(SYS_futex, &word, scope == FutexScope::Process ? FUTEX_WAKE_PRIVATE : FUTEX_WAKE,
          INT_MAX);
}

}  // namespace tenure::detail
