// Has the kernel read a file into one block, with Linux AIO, while it fills another of 128 MiB.
// On a slow disk, the reads are still under way when a cap wants the first block's memory.
// Usage: container_async_read PATH   The file comes from `container_load make-file`.
// It exits with 1 after a wrong byte or a failed call.

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <filesystem>
#include <vector>

#include "container/workloads/numbered_pages.hpp"
#include "support/require.hpp"

namespace tenure::test {
namespace {

constexpr long kReads = 64;
constexpr std::size_t kOtherBytes = std::size_t{128} << 20;

void read_while_working(const char* path) {
  const std::size_t bytes = std::filesystem::file_size(path);
  const int file = open(path, O_RDONLY | O_DIRECT);
  REQUIRE(file >= 0);
  void* const buffer = std::aligned_alloc(NumberedPages::kPageBytes, bytes);
  const NumberedPages contents(buffer, bytes);
  std::memset(buffer, 0, bytes);
  NumberedPages other(std::malloc(kOtherBytes), kOtherBytes);

  iocb request{};
  request.aio_lio_opcode = IOCB_CMD_PREAD;
  request.aio_fildes = file;
  request.aio_buf = reinterpret_cast<std::uintptr_t>(buffer);
  request.aio_nbytes = bytes;
  std::vector<iocb*> requests(kReads, &request);
  aio_context_t context = 0;
  REQUIRE(syscall(SYS_io_setup, kReads, &context) == 0);
  REQUIRE(syscall(SYS_io_submit, context, kReads, requests.data()) == kReads);

  other.fill();

  for (long done = 0; done < kReads; ++done) {
    io_event event{};
    REQUIRE(syscall(SYS_io_getevents, context, 1L, 1L, &event, nullptr) == 1);
    REQUIRE(event.res == static_cast<std::int64_t>(bytes));
  }
  other.check_all();
  contents.check_all();
}

}  // namespace
}  // namespace tenure::test

int main(int argc, char** argv) try {
  REQUIRE(argc == 2);
  tenure::test::read_while_working(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "container_async_read: %s\n", error.what());
  return 1;
}
