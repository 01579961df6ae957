#pragma once

// A cap is kept by a thread that watches, and a loaded machine can keep that thread waiting. A test
// that fills memory at full speed would measure the load, which is for the benchmarks to do.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "support/without_libc.hpp"

namespace tenure::test {

/// Keeps a pass over memory from getting far ahead of a cap. A signal handler may use it.
class Pace {
 public:
  explicit Pace(std::size_t cap) : cap_(cap) {}

  /// Waits after every so many bytes, of all passes together, so that short ones are paced too.
  void after(std::size_t bytes) const {
    static constinit std::atomic<std::size_t> unchecked_bytes = 0;
    if (unchecked_bytes.fetch_add(bytes) + bytes < kBytesBetweenChecks) return;
    unchecked_bytes = 0;
    wait();
  }

  /// Waits while the process is above the cap. Some tests keep it from paging, so after a while
  /// nobody waits until it has been seen under the cap again.
  void wait() const {
    const timespec pause{.tv_nsec = 1'000'000};
    static constinit std::atomic<int> pauses = 0;
    while (resident() > cap_ + cap_ / 16) {
      if (++pauses > kMostPauses) return;
      call_without_libc(SYS_nanosleep, {reinterpret_cast<long>(&pause)});
    }
    pauses = 0;
  }

  static constexpr std::size_t kBytesBetweenChecks = std::size_t{4} << 20;

 private:
  static constexpr int kMostPauses = 500;

  /// It is 0 where /proc cannot be read.
  static std::size_t resident() {
    std::array<char, 128> text{};
    const long file =
        call_without_libc(SYS_openat, {AT_FDCWD, reinterpret_cast<long>("/proc/self/statm")});
    call_without_libc(SYS_read, {file, reinterpret_cast<long>(text.data()), text.size() - 1});
    call_without_libc(SYS_close, {file});
    const char* const second = std::strchr(text.data(), ' ');
    return second != nullptr ? std::strtoul(second, nullptr, 10) * getpagesize() : 0;
  }

  std::size_t cap_;
};

/// `memset`, at that pace.
inline void* set_under(std::size_t cap, void* first, int value, std::size_t bytes) {
  const Pace pace(cap);
  for (std::size_t at = 0; at < bytes; at += Pace::kBytesBetweenChecks) {
    const std::size_t length = std::min(Pace::kBytesBetweenChecks, bytes - at);
    std::memset(static_cast<char*>(first) + at, value, length);
    pace.after(length);
  }
  return first;
}

}  // namespace tenure::test
