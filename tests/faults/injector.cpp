#include "faults/injector.hpp"

#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <set>

#include "gpu/driver.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

namespace cuda = detail::cuda;

std::atomic<bool> is_exposed = false;
std::atomic<bool> is_driver_exposed = false;
std::atomic<bool> fault_lasts = false;
std::atomic<long> calls_before_fault = 0;
std::atomic<const char*> first_failed_call = nullptr;
std::atomic<const char*> stalled_call = nullptr;
std::atomic<bool> is_stalling = false;

void stall_if_asked(std::string_view call) noexcept {
  const char* const stalled = stalled_call;
  if (stalled == nullptr || stalled != call) return;
  is_stalling = true;
  stalled_call.wait(stalled);
  is_stalling = false;
}

bool strikes(const char* call) noexcept {
  stall_if_asked(call);
  if (!is_exposed) return false;
  const long left = calls_before_fault--;
  if (left == 0) first_failed_call = call;
  return left == 0 || (left < 0 && fault_lasts);
}

cuda::Result driver_fault(const char* call) {
  constexpr cuda::Result kUnknownError = 999;
  constexpr std::array<std::string_view, 7> kGivingBack = {
      "cuMemUnmap",   "cuMemRelease",  "cuMemAddressFree", "cuCtxPopCurrent_v2",
      "cuMemFree_v2", "cuMemFreeHost", "cuEventDestroy_v2"};
  const bool is_spared =
      !is_driver_exposed || std::count(kGivingBack.begin(), kGivingBack.end(), call) != 0;
  // Once, because nothing could be given back to a driver that went on failing.
  return !is_spared && !has_fault_struck() && strikes(call) ? kUnknownError : cuda::kSuccess;
}

/// Sets the error flag of a stream that is open for reading.
long fail_stream(std::FILE* stream) noexcept {
  std::fputc(0, stream);
  return 0;
}

struct Holdings {
  static Holdings now() {
    Holdings held{.files = static_cast<std::size_t>(
                      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})),
                  .gpu_bytes = gpu_info(0).total_bytes - gpu_info(0).free_bytes};
#ifndef TENURE_SANITIZED  // which holds on to freed memory, and finds leaks itself
    held.heap_bytes = mallinfo2().uordblks;
    held.mapped_bytes = test::mapped_bytes();
#endif
    return held;
  }

  [[nodiscard]] bool exceed(const Holdings& other) const {
    return files > other.files || gpu_bytes > other.gpu_bytes || heap_bytes > other.heap_bytes ||
           mapped_bytes > other.mapped_bytes;
  }

  std::size_t files = 0;
  std::size_t gpu_bytes = 0;
  std::size_t heap_bytes = 0;
  std::size_t mapped_bytes = 0;
};

/// Caches fill up too, so only what grows with every repetition is a leak.
bool keeps_growing(const std::function<void()>& run) {
  for (int repetition = 0; repetition < 40; ++repetition) {
    const Holdings before = Holdings::now();
    run();
    if (!Holdings::now().exceed(before)) return false;
  }
  return true;
}

}  // namespace

Exposure::Exposure(bool driver_may_fail) noexcept {
  is_driver_exposed = driver_may_fail;
  is_exposed = true;
}

Exposure::~Exposure() { is_exposed = false; }

Stall::Stall(const char* call) noexcept { stalled_call = call; }

Stall::~Stall() {
  stalled_call = nullptr;
  stalled_call.notify_all();
}

bool Stall::holds_a_call() noexcept { return is_stalling; }

bool has_fault_struck() noexcept { return first_failed_call != nullptr; }

void fail_each_call(const std::function<void()>& scenario,
                    std::initializer_list<std::string_view> expected_calls, Leaks leaks) {
  disable_huge_pages();  // clearing them would take most of the time
  cuda::stand_in_fail_if(driver_fault);
  std::set<std::string_view> failed_calls;
  for (long successes = 0; !testing::Test::HasFailure(); ++successes) {
    for (const bool lasts : {false, true}) {
      SCOPED_TRACE(testing::Message()
                   << (lasts ? "failing from call " : "failing call ") << successes);
      const auto run = [&] {
        first_failed_call = nullptr;
        calls_before_fault = successes;
        fault_lasts = lasts;
        scenario();
      };
      if (leaks == Leaks::AreChecked) {
        ASSERT_FALSE(keeps_growing(run)) << "a leak after a fault in " << first_failed_call;
      } else {
        run();
      }
      if (has_fault_struck()) failed_calls.insert(first_failed_call.load());
    }
    if (!has_fault_struck()) break;
  }
  EXPECT_THAT(failed_calls, testing::IsSupersetOf(expected_calls));
}

}  // namespace tenure::test

// The linker sends the library's calls here: CMakeLists.txt reads the names below. All of them take
// up to six integers or pointers, in registers. Calls that give something back are left alone.
// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the linker's names
#define FALLIBLE(name, failure)                                                        \
  extern "C" long __real_##name(long, long, long, long, long, long);                   \
  extern "C" long __wrap_##name(long a, long b, long c, long d, long e, long f) {      \
    return tenure::test::strikes(#name) ? (failure) : __real_##name(a, b, c, d, e, f); \
  }

extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const bool fails = number == SYS_mremap && tenure::test::strikes("mremap");
  return fails ? (errno = ENOMEM, -1) : __real_syscall(number, a, b, c, d, e, f);
}

FALLIBLE(_Znwm, throw std::bad_alloc())  // operator new
FALLIBLE(_Znam, throw std::bad_alloc())  // of an array
FALLIBLE(_ZnwmSt11align_val_t, throw std::bad_alloc())
FALLIBLE(_ZnwmRKSt9nothrow_t, 0)
FALLIBLE(posix_memalign, ENOMEM)
FALLIBLE(mmap, (errno = ENOMEM, -1))
FALLIBLE(mprotect, (errno = ENOMEM, -1))
FALLIBLE(madvise, (errno = EAGAIN, -1))
FALLIBLE(mincore, (errno = EAGAIN, -1))
FALLIBLE(prctl, (errno = EPERM, -1))
FALLIBLE(sysinfo, (errno = EPERM, -1))
FALLIBLE(getrlimit, (errno = EPERM, -1))
FALLIBLE(getrusage, (errno = EPERM, -1))
FALLIBLE(opendir, (errno = EMFILE, 0))
FALLIBLE(pthread_create, EAGAIN)
FALLIBLE(open, (errno = EMFILE, -1))
FALLIBLE(mkostemp, (errno = EMFILE, -1))
FALLIBLE(memfd_create, (errno = EMFILE, -1))
FALLIBLE(flock, (errno = ENOLCK, -1))
FALLIBLE(fcntl, (errno = EINVAL, -1))
FALLIBLE(fstat, (errno = EIO, -1))
FALLIBLE(statfs, (errno = EIO, -1))
FALLIBLE(fstatfs, (errno = EIO, -1))
FALLIBLE(ftruncate, (errno = EIO, -1))
FALLIBLE(fstatvfs, (errno = EIO, -1))
FALLIBLE(posix_fallocate, ENOSPC)
FALLIBLE(fallocate, (errno = EOPNOTSUPP, -1))
FALLIBLE(read, (errno = EIO, -1))
FALLIBLE(pread, (errno = EIO, -1))
FALLIBLE(pwrite, (errno = ENOSPC, -1))
FALLIBLE(fdatasync, (errno = EIO, -1))
FALLIBLE(posix_fadvise, EINVAL)
FALLIBLE(fopen, (errno = EMFILE, 0))
FALLIBLE(stat, (errno = EIO, -1))
FALLIBLE(access, (errno = EACCES, -1))
FALLIBLE(fchmod, (errno = EPERM, -1))
FALLIBLE(fread, tenure::test::fail_stream(reinterpret_cast<std::FILE*>(d)))
FALLIBLE(fwrite, (errno = ENOSPC, 0))
FALLIBLE(fflush, (errno = ENOSPC, -1))
FALLIBLE(fsync, (errno = EIO, -1))
FALLIBLE(rename, (errno = EIO, -1))
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
