// One call on a regular file stays a unit, although its memory is paged.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

constexpr int kWriters = 3;

/// Each of several processes runs `body(its letter)`, all at once.
void in_paging_children(const std::function<void(char)>& body) {
  crowd_out();
  std::array<pid_t, kWriters> children{};
  for (int index = 0; index < kWriters; ++index)
    children[index] = start_child([&] { body(static_cast<char>('a' + index)); });
  for (const pid_t child : children) EXPECT_EQ(wait_for(child), 0);
}

bool is_one_letter(const char* record, std::size_t bytes) {
  return record[0] != 0 && std::memcmp(record, record + 1, bytes - 1) == 0;
}

void expect_whole_records(int flags, std::size_t bytes, int count,
                          const std::function<ssize_t(int, const iovec&)>& write_record) {
  const int file = make_file();
  ASSERT_EQ(fcntl(file, F_SETFL, flags), 0);
  in_paging_children([&](char letter) {
    const Block record = uninitialized(bytes);
    set_under(kCap, record.get(), letter, bytes);
    for (int index = 0; index < count; ++index)
      EXPECT_EQ(write_record(file, {record.get(), bytes}), bytes);
    EXPECT_LE(1024 * proc_value("/proc/self/status", "RssAnon:"), kMostResident);
  });
  EXPECT_EQ(lseek(file, 0, SEEK_END), bytes * kWriters * count);
  const Block record = uninitialized(bytes);
  for (std::size_t at = 0; at < bytes * kWriters * count; at += bytes) {
    ASSERT_EQ(pread(file, record.get(), bytes, at), bytes);
    ASSERT_TRUE(is_one_letter(record.get(), bytes)) << "at " << at;
  }
  close(file);
}

ssize_t write_plainly(int file, const iovec& record) {
  return write(file, record.iov_base, record.iov_len);
}

TEST_F(Capped, AppendedRecordsAreWhole) {
  expect_whole_records(O_APPEND, 9 * kMiB + 1, 6, write_plainly);
  expect_whole_records(0, 9 * kMiB + 1, 6, [](int file, const iovec& record) {
    return pwritev2(file, &record, 1, 0, RWF_APPEND);
  });
}

TEST_F(Capped, AnAppendedRecordCanBeLargerThanTheCap) {
  expect_whole_records(O_APPEND, kCap + 1, 1, write_plainly);
}

TEST_F(Capped, RecordsThatAreWrittenAtASharedPositionAreWhole) {
  expect_whole_records(0, 9 * kMiB + 1, 6, write_plainly);
}

TEST_F(Capped, RecordsThatAreReadAtASharedPositionAreWhole) {
  constexpr std::size_t kBytes = 9 * kMiB + 1;
  const int file = make_file();
  const Block record = uninitialized(kBytes);
  for (int index = 1; index <= 20; ++index)
    ASSERT_EQ(write(file, std::memset(record.get(), index, kBytes), kBytes), kBytes);
  lseek(file, 0, SEEK_SET);
  in_paging_children([&](char /*letter*/) {
    for (ssize_t got = 0; (got = read(file, record.get(), kBytes)) != 0;) {
      ASSERT_EQ(got, kBytes);
      EXPECT_TRUE(is_one_letter(record.get(), kBytes));
    }
  });
  EXPECT_EQ(lseek(file, 0, SEEK_CUR), 20 * kBytes);
}

TEST_F(Capped, ANegativeOffsetIsRefused) {
  const Block block = cold_filled(9 * kMiB);
  const int file = make_file(block.get(), 9 * kMiB);
  const iovec whole{block.get(), 9 * kMiB};
  const auto is_refused = [](ssize_t result) { return result == -1 && errno == EINVAL; };
  EXPECT_TRUE(is_refused(pread(file, block.get(), 9 * kMiB, -1)));
  EXPECT_TRUE(is_refused(pwritev(file, &whole, 1, -1)));
  EXPECT_TRUE(is_refused(preadv2(file, &whole, 1, -2, 0)));
  EXPECT_EQ(preadv2(file, &whole, 1, -1, 0), 9 * kMiB);
}

TEST_F(Capped, ALimitOnTheSizeOfFilesShortensAWriteAndRaisesNoSignal) {
  for (const int flags : {0, O_APPEND}) {
    notes_of_child([&] {
      const Block block = cold_filled(kCap);
      set_limit(RLIMIT_FSIZE, 8 * kMiB);
      const int file = make_file();
      ASSERT_EQ(fcntl(file, F_SETFL, flags), 0);
      EXPECT_EQ(pwrite(file, block.get(), kCap, 0), 8 * kMiB);
      crowd_out();
      EXPECT_TRUE(is_filled(block.get(), kCap));
    });
  }
}

}  // namespace
}  // namespace tenure::test
