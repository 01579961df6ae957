// io_uring and Linux AIO get the right bytes, whether or not their calls go through libc.

#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "preload/capped/capped.hpp"

extern "C" long call_like_fio(long number, const std::array<long, 6>& arguments);

namespace tenure::test {
namespace {

constexpr std::size_t kReadBytes = 4 * kMiB;

using SystemCall = long (*)(long number, const std::array<long, 6>& arguments);

long call_through_libc(long number, const std::array<long, 6>& arguments) {
  const auto [a, b, c, d, e, f] = arguments;
  const long result = syscall(number, a, b, c, d, e, f);
  return result == -1 ? -errno : result;
}

long word(const void* pointer) { return reinterpret_cast<long>(pointer); }

/// It runs one request at a time.
class Uring {
 public:
  explicit Uring(SystemCall call, unsigned flags = 0) : call_(call), layout_{.flags = flags} {
    descriptor_ = call(SYS_io_uring_setup, {4, word(&layout_)});
    if (descriptor_ < 0) return;
    const auto map_part = [&](long offset) {
      return call(SYS_mmap, {0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, offset});
    };
    queues_ = reinterpret_cast<char*>(map_part(IORING_OFF_SQ_RING));
    entries_ = reinterpret_cast<io_uring_sqe*>(map_part(IORING_OFF_SQES));
  }

  [[nodiscard]] bool exists() const { return descriptor_ >= 0; }

  void go_on_with(SystemCall call) { call_ = call; }

  long register_buffer(char* first) const {
    const iovec buffer{first, kReadBytes};
    return call_(SYS_io_uring_register, {descriptor_, IORING_REGISTER_BUFFERS, word(&buffer), 1});
  }

  void submit(std::uint8_t operation, int file, const void* address, unsigned length,
              long offset = 0) {
    entries_[1] = {};
    entries_[1].opcode = operation;
    entries_[1].fd = file;
    entries_[1].addr = word(address);
    entries_[1].len = length;
    entries_[1].off = offset;
    at(layout_.sq_off.array + 4 * (at(layout_.sq_off.tail) % layout_.sq_entries)) = 1;
    ++at(layout_.sq_off.tail);
    EXPECT_GE(call_(SYS_io_uring_enter, {descriptor_, 1, 0, IORING_ENTER_SQ_WAKEUP}), 0);
  }

  int await() {
    while (at(layout_.cq_off.head) == at(layout_.cq_off.tail))
      call_(SYS_io_uring_enter, {descriptor_, 0, 1, IORING_ENTER_GETEVENTS});
    const auto* const results = reinterpret_cast<io_uring_cqe*>(queues_ + layout_.cq_off.cqes);
    return results[at(layout_.cq_off.head)++ % layout_.cq_entries].res;
  }

 private:
  std::atomic_ref<unsigned> at(std::size_t offset) {
    return std::atomic_ref(*reinterpret_cast<unsigned*>(queues_ + offset));
  }

  SystemCall call_;
  io_uring_params layout_;
  long descriptor_ = -1;
  char* queues_ = nullptr;
  io_uring_sqe* entries_ = nullptr;
};

class Rings : public Capped {
 protected:
  void SetUp() override {
    io_uring_params none{.flags = ~0U};
    if (call_without_libc(SYS_io_uring_setup, {1, word(&none)}) != -EINVAL)
      GTEST_SKIP() << "this kernel or its sandbox has no io_uring";
  }

  /// Reads while the program fills another block, which must not get those bytes.
  void expect_fixed_read(Uring& ring, char* buffer) const {
    ASSERT_TRUE(ring.exists());
    ASSERT_EQ(ring.register_buffer(buffer), 0);
    const Block other = uninitialized(2 * kCap);
    set_under(kCap, other.get(), ' ', 2 * kCap);
    ring.submit(IORING_OP_READ_FIXED, file, buffer, kReadBytes);
    EXPECT_EQ(ring.await(), kReadBytes);
    EXPECT_EQ(std::memcmp(other.get(), other.get() + 1, 2 * kCap - 1), 0);
    EXPECT_TRUE(is_filled(buffer, kReadBytes));
    usleep(300'000);
  }

  const int file = make_file(filled(kReadBytes).get(), kReadBytes);
};

TEST_F(Rings, ARegisteredBufferGetsItsBytesAndTheCapIsKept) {
  const Block buffer = cold_blank(kReadBytes);
  Uring ring(call_through_libc);
  expect_fixed_read(ring, buffer.get());
}

TEST_F(Rings, RequestsOnBlocksThatArePagedOutSucceed) {
  Uring ring(call_through_libc);
  const Block plain = cold_blank(kReadBytes);
  ring.submit(IORING_OP_READ, file, plain.get(), kReadBytes);
  EXPECT_EQ(ring.await(), kReadBytes);
  EXPECT_TRUE(is_filled(plain.get(), kReadBytes));

  // This one is still waiting for its data while the program pages.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Block late = cold_blank(kReadBytes);
  const iovec part{late.get(), 5};
  ring.submit(IORING_OP_READV, ends[0], &part, 1);
  crowd_out();
  ASSERT_EQ(write(ends[1], "hello", 5), 5);
  EXPECT_EQ(ring.await(), 5);
  EXPECT_EQ(std::string(late.get(), 5), "hello");
}

TEST_F(Rings, OneThatOnlyServesAnEventLoopDoesNotEndPaging) {
  crowd_out();
  Uring ring(call_through_libc);
  const epoll_event event{.events = EPOLLIN};
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ring.submit(IORING_OP_EPOLL_CTL, epoll_create1(0), &event, EPOLL_CTL_ADD, ends[0]);
  EXPECT_EQ(ring.await(), 0);
  EXPECT_FALSE(is_resident(cold_filled(kReadBytes).get()));
}

TEST_F(Rings, OneThatIsMadeWithoutLibcEndsPagingWithOneNoteForTheJob) {
  std::string said;
  for (const bool is_paging_already : {false, true}) {
    said += notes_of_child([&] {
      if (is_paging_already) crowd_out();
      const Block buffer = uninitialized(kReadBytes);
      std::memset(buffer.get(), ' ', kReadBytes);
      Uring ring(call_without_libc);
      expect_fixed_read(ring, buffer.get());
    });
  }
  EXPECT_THAT(said, testing::MatchesRegex("[^\n]* above its cap of 96 MiB, because it cannot be "
                                          "paged while it uses io_uring[^\n]*\n"));
}

TEST_F(Rings, OneWhoseMakerSubmitsWithoutLibcCanUseABlockThatWasPagedOut) {
  notes_of_child([&] {
    const Block buffer = cold_blank(kReadBytes);
    Uring ring(call_like_fio);
    ring.submit(IORING_OP_READ, file, buffer.get(), kReadBytes);
    EXPECT_EQ(ring.await(), kReadBytes);
    EXPECT_TRUE(is_filled(buffer.get(), kReadBytes));
  });
}

TEST_F(Rings, ARequestThatWasSubmittedUnseenEndsPagingBeforeItsBufferMoves) {
  notes_of_child([] {
    Uring ring(call_through_libc);
    ring.go_on_with(call_like_fio);
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const Block late = filled(kReadBytes);
    ring.submit(IORING_OP_READ, ends[0], late.get(), 5);
    crowd_out();
    ASSERT_EQ(write(ends[1], "hello", 5), 5);
    EXPECT_EQ(ring.await(), 5);
    EXPECT_EQ(std::string(late.get(), 5), "hello");
  });
}

TEST_F(Rings, ARequestThatIsNotUnderstoodEndsPagingBeforeItIsMade) {
  notes_of_child([] {
    Uring ring(call_through_libc);
    const Block path = uninitialized(kReadBytes);
    std::strcpy(path.get(), "/dev/null");
    crowd_out();
    ring.submit(IORING_OP_OPENAT, AT_FDCWD, path.get(), 0);
    EXPECT_GE(ring.await(), 0);
  });
}

TEST_F(Rings, OneThatTheKernelPollsEndsPagingAtOnce) {
  notes_of_child([&] {
    const Block buffer = cold_blank(kReadBytes);
    Uring ring(call_through_libc, IORING_SETUP_SQPOLL);
    EXPECT_TRUE(is_open(buffer.get()) || !ring.exists());
  });
}

TEST_F(Rings, LiburingCanUseABlockThatWasPagedOutAtOnce) {
  notes_of_child([&] {
    void* const plugin = dlopen(TENURE_DEVICE_USER, RTLD_NOW | RTLD_LOCAL);
    const auto make_ring = reinterpret_cast<int (*)()>(dlsym(plugin, "use_liburing"));
    const Block buffer = cold_filled(kReadBytes);
    ASSERT_GE(make_ring(), 0);
    EXPECT_TRUE(is_open(buffer.get()) && is_filled(buffer.get(), kReadBytes));
  });
}

/// The reads are still under way, or may be, while the program fills another block.
void expect_aio_reads(SystemCall call, char* buffer) {
  constexpr long kReads = 32;
  const int file = make_file(filled(kReadBytes).get(), kReadBytes);
  fcntl(file, F_SETFL, O_DIRECT);
  std::memset(buffer, ' ', kReadBytes);
  if (call == call_through_libc) crowd_out();
  aio_context_t context = 0;
  ASSERT_EQ(call(SYS_io_setup, {kReads, word(&context)}), 0);
  iocb request{.aio_lio_opcode = IOCB_CMD_PREAD,
               .aio_fildes = static_cast<unsigned>(file),
               .aio_buf = static_cast<std::uint64_t>(word(buffer)),
               .aio_nbytes = kReadBytes};
  std::array<iocb*, kReads> requests{};
  requests.fill(&request);
  ASSERT_EQ(call(SYS_io_submit,
                 {static_cast<long>(context), kReads, reinterpret_cast<long>(requests.data())}),
            kReads);
  const Block other = uninitialized(2 * kCap);
  set_under(kCap, other.get(), ' ', 2 * kCap);
  EXPECT_TRUE(is_open(buffer));
  std::array<io_event, kReads> events{};
  ASSERT_EQ(
      call(SYS_io_getevents, {static_cast<long>(context), kReads, kReads, word(events.data())}),
      kReads);
  for (const io_event& event : events) EXPECT_EQ(event.res, kReadBytes);
  const std::string_view filling(other.get(), 2 * kCap);
  EXPECT_EQ(std::memcmp(other.get(), other.get() + 1, 2 * kCap - 1), 0)
      << "in the block at " << static_cast<void*>(other.get()) << ", from byte "
      << filling.find_first_not_of(' ') << " to " << filling.find_last_not_of(' ') << ", with "
      << std::ranges::count(filling, 0) << " zeros";
  EXPECT_TRUE(is_filled(buffer, kReadBytes));
  usleep(300'000);
}

TEST_F(Capped, LinuxAioGetsItsBytesAndTheCapIsKept) {
  const Block buffer(static_cast<char*>(aligned_alloc(4096, kReadBytes)));
  expect_aio_reads(call_through_libc, buffer.get());
}

TEST_F(Capped, LinuxAioWithoutLibcEndsPagingWithANote) {
  const std::string said = notes_of_child([] {
    crowd_out();
    const Block buffer(static_cast<char*>(aligned_alloc(4096, kReadBytes)));
    expect_aio_reads(call_without_libc, buffer.get());
  });
  EXPECT_THAT(said, testing::HasSubstr("while it uses Linux AIO"));
}

}  // namespace
}  // namespace tenure::test
