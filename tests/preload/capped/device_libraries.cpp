// Stands in for CUDA's runtime and libibverbs. Each call succeeds if it can see the memory.

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

namespace {

bool kernel_can_read(const void* first) {
  return syscall(SYS_faccessat, AT_FDCWD, first, F_OK) == 0 || errno != EFAULT;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name
extern "C" int cudaHostRegister(void* first, std::size_t /*bytes*/, unsigned /*flags*/) {
  return kernel_can_read(first) ? 0 : 1;
}

extern "C" void* ibv_reg_mr(void* /*domain*/, void* first, std::size_t /*bytes*/, int /*access*/) {
  return kernel_can_read(first) ? first : nullptr;
}
