// Like fio, it makes a ring through libc, and submits to it without.

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "support/without_libc.hpp"

extern "C" [[gnu::noinline]] long enter_ring(const std::array<long, 6>& arguments) {
  return tenure::test::call_without_libc(SYS_io_uring_enter, arguments);
}

extern "C" long call_like_fio(long number, const std::array<long, 6>& arguments) {
  if (number == SYS_io_uring_enter) return enter_ring(arguments);
  const auto [a, b, c, d, e, f] = arguments;
  const long result = syscall(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}
