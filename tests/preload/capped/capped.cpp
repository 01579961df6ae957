#include "preload/capped/capped.hpp"

#include <fcntl.h>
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

bool is_resident(const void* address) {
  const int pagemap = open("/proc/self/pagemap", O_RDONLY);
  std::uint64_t entry = 0;
  const std::size_t page = reinterpret_cast<std::uintptr_t>(address) / getpagesize();
  EXPECT_EQ(pread(pagemap, &entry, sizeof entry, page * sizeof entry), sizeof entry);
  close(pagemap);
  return entry >> 63 != 0;
}

bool earn_frames() {
  constexpr std::size_t kBytes = 4 * kMiB;
  // A frame is closed until its first touch.
  const auto has_frames = [] { return !is_open(uninitialized(4 * kBytes).get() + 2 * kBytes); };
  std::vector<Block> blocks(3 * kCap / 2 / kBytes);
  for (std::size_t step = 0; step < 5 * blocks.size() && !has_frames(); ++step) {
    Block& block = blocks[step % blocks.size()];
    if (!block) block = filled(kBytes);
    EXPECT_TRUE(is_filled(block.get(), kBytes));
  }
  return has_frames();
}

void crowd_out() {
  if (wants_frames()) earn_frames();
  const Block crowd = uninitialized(2 * kCap);
  set_under(kCap, crowd.get(), 1, 2 * kCap);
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
