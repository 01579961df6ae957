#include "preload/capped/capped.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

namespace tenure::test {

bool is_open(const void* address) {
  static const int sink = memfd_create("sink", MFD_CLOEXEC);
  const iovec byte{const_cast<void*>(address), 1};
  return syscall(SYS_pwritev, sink, &byte, 1, 0, 0) == 1;
}

int make_file(const void* contents, std::size_t bytes) {
  std::array<char, 32> name{"/var/tmp/tenure-test-XXXXXX"};
  const int file = mkstemp(name.data());
  unlink(name.data());
  EXPECT_EQ(pwrite(file, contents, bytes, 0), static_cast<ssize_t>(bytes));
  return file;
}

}  // namespace tenure::test
