// Stands in for CUDA's runtime, libibverbs and liburing. A registration succeeds if it can see the
// memory.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

#include "support/without_libc.hpp"

namespace {

bool kernel_can_read(const void* first) {
  return tenure::test::call_without_libc(
             SYS_faccessat, {AT_FDCWD, reinterpret_cast<long>(first), F_OK}) != -EFAULT;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name
extern "C" int cudaHostRegister(void* first, std::size_t /*bytes*/, unsigned /*flags*/) {
  return kernel_can_read(first) ? 0 : 1;
}

extern "C" void* ibv_reg_mr(void* /*domain*/, void* first, std::size_t /*bytes*/, int /*access*/) {
  return kernel_can_read(first) ? first : nullptr;
}

extern "C" int io_uring_queue_init(unsigned entries, void* /*ring*/, unsigned /*flags*/) {
  std::array<unsigned, 30> parameters{};
  return static_cast<int>(tenure::test::call_without_libc(
      SYS_io_uring_setup, {entries, reinterpret_cast<long>(parameters.data())}));
}
