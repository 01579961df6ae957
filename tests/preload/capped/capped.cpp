#include "preload/capped/capped.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "support/child.hpp"

namespace tenure::test {

bool is_open(const void* address) {
  static const int sink = memfd_create("sink", MFD_CLOEXEC);
  return call_without_libc(SYS_pwrite64, {sink, reinterpret_cast<long>(address), 1}) == 1;
}

std::string notes_of_child(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  in_child(body);
  return testing::internal::GetCapturedStderr();
}

int make_file(const void* contents, std::size_t bytes) {
  std::array<char, 32> name{"/var/tmp/tenure-test-XXXXXX"};
  const int file = mkstemp(name.data());
  unlink(name.data());
  EXPECT_EQ(pwrite(file, contents, bytes, 0), static_cast<ssize_t>(bytes));
  return file;
}

}  // namespace tenure::test
