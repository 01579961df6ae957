#pragma once

// A store on a disk that the test can fill or break, and marks to tell pages apart.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>

#include "remap/frozen_memory.hpp"
#include "store/file_store.hpp"
#include "support/require.hpp"

namespace tenure::test {

inline constexpr std::size_t kFrame = detail::kFrameBytes;

struct DiskFaults {
  /// Of the calls that move data, every `period`th fails while it is not 0.
  static inline std::atomic<unsigned> period = 0;
  static inline std::atomic<unsigned> count = 0;
};

class StoreRig final : detail::DiskQuota {
 public:
  StoreRig() {
    detail::forget_store_files();
    REQUIRE(detail::add_store_file(store.id()));
  }
  StoreRig(const StoreRig&) = delete;
  StoreRig& operator=(const StoreRig&) = delete;
  ~StoreRig() { DiskFaults::period = 0; }

  std::atomic<std::size_t> disk_bytes = SIZE_MAX;
  /// It runs after the pages to write have been chosen, and before they are written.
  std::function<void()> on_reserve;
  detail::FileStore store{"/var/tmp", *this};

 private:
  bool allows(std::size_t stored_bytes, std::size_t more_bytes) noexcept override {
    if (on_reserve) on_reserve();
    return stored_bytes + more_bytes <= disk_bytes;
  }
};

/// A forked child that waits until its parent has moved on, and then runs a check.
class WaitingChild {
 public:
  /// `fork` makes the child, and returns as that call does.
  template <class Fork, class Check>
  WaitingChild(Fork fork, Check check) noexcept {  // NOLINT(bugprone-exception-escape): it must end
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    process_ = fork();
    if (process_ == 0) {
      alarm(120);
      char byte = 0;
      REQUIRE(read(ends[0], &byte, 1) == 1);
      check();
      _exit(0);
    }
    close(ends[0]);
    go_ahead_ = ends[1];
  }

  void release() const {
    REQUIRE(write(go_ahead_, "", 1) == 1);
    close(go_ahead_);
    int status = -1;
    // libFuzzer's timer interrupts the wait now and then.
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(process_, &status, 0)) == process_);
    REQUIRE(status == 0);
  }

 private:
  pid_t process_ = 0;
  int go_ahead_ = -1;
};

// A block is marked with one word in each page. ThreadSanitizer would take the remapping
// of a frame for a write that races with these.

[[gnu::no_sanitize_thread]] inline void mark(std::byte* first, std::size_t bytes,
                                             std::uint64_t value, std::size_t first_page = 0) {
  for (std::size_t at = 0; at + sizeof value <= bytes; at += detail::kPageBytes) {
    *reinterpret_cast<volatile std::uint64_t*>(first + at) =
        value == 0 ? 0 : value * 0x1'0000'0001 + (first_page + at / detail::kPageBytes);
  }
}

[[gnu::no_sanitize_thread]] inline bool has_mark(const std::byte* first, std::size_t bytes,
                                                 std::uint64_t value, std::size_t first_page = 0) {
  for (std::size_t at = 0; at + sizeof value <= bytes; at += detail::kPageBytes) {
    const std::uint64_t expected =
        value == 0 ? 0 : value * 0x1'0000'0001 + (first_page + at / detail::kPageBytes);
    if (*reinterpret_cast<const volatile std::uint64_t*>(first + at) != expected) return false;
  }
  return true;
}

}  // namespace tenure::test
