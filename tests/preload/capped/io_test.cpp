#include <aio.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

/// Several windows long, and no multiple of one.
constexpr std::size_t kLength = 11 * kMiB + 13;

using Move = std::function<ssize_t(int descriptor, char* buffer, std::size_t bytes)>;

/// Headers hide these, or declare them only in a fortified build.
template <class... Arguments>
ssize_t call(const char* name, Arguments... arguments) {
  return reinterpret_cast<ssize_t (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

/// More parts than a window has, of which one is empty.
std::vector<iovec> parts_of(char* buffer, std::size_t bytes) {
  std::vector<iovec> parts{{buffer, 0}};
  for (std::size_t at = 0; at < bytes; at += parts.back().iov_len) {
    parts.push_back({buffer + at, std::min(bytes - at, parts.size() < 30 ? 1001 : 5 * kMiB)});
  }
  return parts;
}

Move plain(const char* name) {
  return [=](int file, char* buffer, std::size_t bytes) {
    return call(name, file, buffer, bytes, 0L, 0L, 0L);
  };
}

Move vectored(const char* name) {
  return [=](int file, char* buffer, std::size_t bytes) {
    const std::vector<iovec> parts = parts_of(buffer, bytes);
    return call(name, file, parts.data(), parts.size(), 0L, 0L);
  };
}

Move with_message(const char* name, int flags) {
  return [=](int socket, char* buffer, std::size_t bytes) {
    std::vector<iovec> parts = parts_of(buffer, bytes);
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return call(name, socket, &message, flags);
  };
}

Move on_stream(const char* mode,
               const std::function<ssize_t(std::FILE*, char*, std::size_t)>& move) {
  return [=](int file, char* buffer, std::size_t bytes) {
    std::FILE* const stream = fdopen(dup(file), mode);
    const ssize_t moved = move(stream, buffer, bytes);
    return std::fclose(stream) == 0 ? moved : -1;
  };
}

Move asynchronous(int (*start)(aiocb*)) {
  return [=](int file, char* buffer, std::size_t bytes) {
    aiocb request{.aio_fildes = file, .aio_buf = buffer, .aio_nbytes = bytes};
    const aiocb* const awaited = &request;
    return start(&request) == 0 && aio_suspend(&awaited, 1, nullptr) == 0 ? aio_return(&request)
                                                                          : -1;
  };
}

TEST_F(Capped, TheTestsHaveBlocksOutOfRamWhichTheKernelCanReachUnlessTheyHaveFrames) {
  const Block block = cold_filled(kLength);
  for (const char* const byte : {block.get(), block.get() + kLength - 1}) {
    EXPECT_FALSE(is_resident(byte));
    EXPECT_EQ(is_open(byte), !wants_frames());
  }
}

TEST_F(Capped, EveryCallThatWritesAFileWritesAllOfABlock) {
  std::map<std::string, Move> moves = {
      {"syscall", [](int file, char* from,
                     std::size_t bytes) { return syscall(SYS_write, file, from, bytes); }},
      {"syscall of pwritev2",
       [](int file, char* from, std::size_t bytes) {
         const std::vector<iovec> parts = parts_of(from, bytes);
         return syscall(SYS_pwritev2, file, parts.data(), parts.size(), 0, 0, 0);
       }},
      {"aio_write", asynchronous(aio_write)},
      {"fwrite", on_stream("w", [](auto* to, char* from,
                                   auto bytes) { return std::fwrite(from, 1, bytes, to); })},
      {"fwrite_unlocked",
       on_stream("w", [](auto* to, char* from,
                         auto bytes) { return fwrite_unlocked(from, 1, bytes, to); })},
      {"fprintf", on_stream("w", [](auto* to, char* from,
                                    int bytes) { return std::fprintf(to, "%.*s", bytes, from); })},
      {"ofstream", [](int file, char* from, std::streamsize bytes) {
         return std::ofstream("/proc/self/fd/" + std::to_string(file)).write(from, bytes).flush()
                    ? bytes
                    : -1;
       }}};
  for (const char* name : {"write", "pwrite", "pwrite64"}) moves[name] = plain(name);
  for (const char* name : {"writev", "pwritev", "pwritev64", "pwritev2", "pwritev64v2"})
    moves[name] = vectored(name);
  for (const auto& [name, move] : moves) {
    const int file = make_file();
    EXPECT_EQ(move(file, cold_filled(kLength).get(), kLength), kLength) << name;
    const Block copy = uninitialized(kLength + 1);
    EXPECT_EQ(pread(file, copy.get(), kLength + 1, 0), kLength) << name;
    EXPECT_TRUE(is_filled(copy.get(), kLength)) << name;
    close(file);
  }
}

TEST_F(Capped, EveryCallThatReadsAFileFillsAllOfABlock) {
  std::map<std::string, Move> moves = {
      {"syscall", [](int file, char* to,
                     std::size_t bytes) { return syscall(SYS_pread64, file, to, bytes, 0); }},
      {"aio_read", asynchronous(aio_read)},
      {"__read_chk",
       [](int file, char* to, auto bytes) { return call("__read_chk", file, to, bytes, bytes); }},
      {"__pread_chk", [](int file, char* to,
                         auto bytes) { return call("__pread_chk", file, to, bytes, 0L, bytes); }},
      {"__pread64_chk",
       [](int file, char* to, auto bytes) {
         return call("__pread64_chk", file, to, bytes, 0L, bytes);
       }},
      {"fread", on_stream("r", [](auto* from, char* to,
                                  auto bytes) { return std::fread(to, 1, bytes, from); })},
      {"__fread_chk", on_stream("r", [](auto* from, char* to, auto bytes) {
         return call("__fread_chk", to, bytes, 1L, bytes, from);
       })}};
  for (const char* name : {"read", "pread", "pread64"}) moves[name] = plain(name);
  for (const char* name : {"readv", "preadv", "preadv64", "preadv2", "preadv64v2"})
    moves[name] = vectored(name);
  const int file = make_file(filled(kLength).get(), kLength);
  for (const auto& [name, move] : moves) {
    const Block block = cold_blank(kLength + 100);
    lseek(file, 0, SEEK_SET);
    EXPECT_EQ(move(file, block.get(), kLength + 100), kLength) << name;
    crowd_out();
    EXPECT_TRUE(is_filled(block.get(), kLength)) << name;
    EXPECT_EQ(block[kLength], ' ') << name;
  }
}

TEST_F(Capped, EveryCallOnASocketMovesAllOfABlock) {
  const auto receiving = [](const char* name, bool is_checked) -> Move {
    return [=](int socket, char* to, std::size_t bytes) {
      return is_checked ? call(name, socket, to, bytes, bytes, long{MSG_WAITALL}, 0L, 0L)
                        : call(name, socket, to, bytes, long{MSG_WAITALL}, 0L, 0L);
    };
  };
  const std::vector<std::pair<Move, Move>> pairs = {
      {plain("send"), receiving("recv", false)},
      {[](int socket, char* from, auto bytes) {
         return syscall(SYS_sendto, socket, from, bytes, 0, 0, 0);
       },
       [](int socket, char* to, auto bytes) {
         return syscall(SYS_recvfrom, socket, to, bytes, MSG_WAITALL, 0, 0);
       }},
      {plain("sendto"), receiving("recvfrom", false)},
      {plain("write"), receiving("__recv_chk", true)},
      {vectored("writev"), receiving("__recvfrom_chk", true)},
      {with_message("sendmsg", 0), with_message("recvmsg", MSG_WAITALL)}};
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  for (const auto& pair : pairs) {
    const Block source = filled(kLength);
    const Block target = cold_blank(kLength);
    std::thread sender([&] { EXPECT_EQ(pair.first(ends[0], source.get(), kLength), kLength); });
    EXPECT_EQ(pair.second(ends[1], target.get(), kLength), kLength);
    sender.join();
    EXPECT_TRUE(is_filled(target.get(), kLength));
  }
}

TEST_F(Capped, ADatagramOfManyPartsStaysOne) {
  constexpr std::size_t kBytes = 100'000;
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
  const Block source = filled(kBytes);
  const Block target = cold_blank(kLength);
  std::vector<iovec> parts = parts_of(source.get(), kBytes);
  mmsghdr message{{.msg_iov = parts.data(), .msg_iovlen = parts.size()}};
  ASSERT_EQ(sendmmsg(ends[0], &message, 1, 0), 1);
  iovec whole{target.get(), kLength};
  message = {{.msg_iov = &whole, .msg_iovlen = 1}};
  ASSERT_EQ(recvmmsg(ends[1], &message, 1, 0, nullptr), 1);
  EXPECT_EQ(message.msg_len, kBytes);
  EXPECT_TRUE(is_filled(target.get(), kBytes));

  crowd_out();
  EXPECT_EQ(writev(ends[0], parts.data(), static_cast<int>(parts.size())), kBytes);
  EXPECT_EQ(read(ends[1], target.get(), kLength), kBytes);
}

TEST_F(Capped, OneCallMovesMoreThanTheCap) {
  constexpr std::size_t kBytes = 2 * kCap;
  const Block block = filled(kBytes);
  const int file = make_file(block.get(), kBytes);
  set_under(kCap, block.get(), 0, kBytes);
  EXPECT_EQ(read(file, block.get(), kBytes), kBytes);
  EXPECT_TRUE(is_filled(block.get(), kBytes));
}

TEST_F(Capped, AReadThatIsWaitingWhenPagingStartsGetsItsData) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Block block = uninitialized(kMiB);
  std::thread reader([&] { EXPECT_EQ(read(ends[0], block.get(), kMiB), 5); });
  usleep(50'000);
  crowd_out();
  ASSERT_EQ(write(ends[1], "hello", 5), 5);
  reader.join();
  crowd_out();
  EXPECT_EQ(std::string(block.get(), 5), "hello");
}

TEST_F(Capped, AThreadThatIsCancelledInACallLeavesNoPin) {
  static std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Block block = cold_blank(kLength);
  pthread_t writer{};
  const auto write_for_ever = [](void* from) {
    return write(ends[1], from, kLength) > 0 ? from : nullptr;
  };
  ASSERT_EQ(pthread_create(&writer, nullptr, write_for_ever, block.get()), 0);
  while (!is_open(block.get())) usleep(1000);
  pthread_cancel(writer);
  void* result = nullptr;
  pthread_join(writer, &result);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  crowd_out();
  crowd_out();
  EXPECT_FALSE(is_resident(block.get()));
}

TEST_F(Capped, ThreadsThatWaitForDataKeepNothingInRam) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends.data()), 0);
  crowd_out();
  std::vector<std::thread> readers;
  while (readers.size() < 60) {
    readers.emplace_back([&] {
      const Block block = uninitialized(kLength);
      EXPECT_EQ(read(ends[0], block.get(), kLength), 2);
      EXPECT_EQ(std::string(block.get(), 2), "hi");
    });
  }
  usleep(200'000);
  for (std::size_t count = 0; count < readers.size(); ++count)
    EXPECT_EQ(write(ends[1], "hi", 2), 2);
  for (std::thread& reader : readers) reader.join();
}

TEST_F(Capped, CallsThatAreLookedUpInLibcItselfPinToo) {
  void* const libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  const auto libcs_write = reinterpret_cast<decltype(&write)>(dlsym(libc, "write"));
  EXPECT_EQ(libcs_write(make_file(), cold_filled(kLength).get(), kLength), kLength);
}

TEST_F(Capped, ALineThatLibcReadsCanBeLongerThanTheCap) {
  const int file = make_file(filled(2 * kCap).get(), 2 * kCap);
  char* line = nullptr;
  std::size_t room = 0;
  EXPECT_EQ(getline(&line, &room, fdopen(file, "r")), 2 * kCap);
  Pace(kCap).wait();  // which libc did not
  reset_peak_resident();
  EXPECT_TRUE(is_filled(Block(line).get(), 2 * kCap));
}

TEST_F(Capped, PathsAndStructuresMayLieInABlock) {
  struct Arena {
    std::array<char, 64> path{"/proc/self"};
    std::array<char, 64> output{};
    std::array<char, 16> command{"/bin/true"};
    std::array<char*, 2> arguments{command.data(), nullptr};
    struct stat status {};
    pid_t child = 0;
    rlimit limit{};
    sigset_t signals{};
    cpu_set_t cores{};
    pollfd polled{STDOUT_FILENO, POLLOUT, 0};
  };
  const Block block = uninitialized(kLength);
  Arena& arena = *new (block.get() + 5 * kMiB) Arena();
  const std::map<std::string, std::function<bool()>> calls = {
      {"open", [&] { return open(arena.path.data(), O_RDONLY) >= 0; }},
      {"opendir", [&] { return opendir(arena.path.data()) != nullptr; }},
      {"stat", [&] { return stat("/", &arena.status) == 0; }},
      {"readlink", [&] { return readlink("/proc/self", arena.output.data(), 64) > 0; }},
      {"execl",
       [&] {
         return wait_for(start_child(
                    [&] { execl(arena.command.data(), "true", nullptr), _exit(1); })) == 0;
       }},
      {"prctl", [&] { return prctl(PR_GET_NAME, arena.output.data()) == 0; }},
      {"prlimit", [&] { return prlimit(0, RLIMIT_NOFILE, nullptr, &arena.limit) == 0; }},
      {"sigpending", [&] { return sigpending(&arena.signals) == 0; }},
      {"pthread_getaffinity_np",
       [&] {
         return pthread_getaffinity_np(pthread_self(), sizeof arena.cores, &arena.cores) == 0;
       }},
      {"__readlinkat_chk",
       [&] {
         return call("__readlinkat_chk", AT_FDCWD, "/proc/self", arena.output.data(), 64L, 64L) > 0;
       }},
      {"any number",
       [&] { return syscall(SYS_newfstatat, AT_FDCWD, arena.path.data(), &arena.status, 0) == 0; }},
      {"any number, with a long array",
       [&] {
         void* const addresses =
             mmap(nullptr, kMiB * 16 * 1024, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
         return syscall(SYS_mincore, addresses, kMiB * 16 * 1024, block.get()) == 0;
       }},
      {"poll", [&] { return poll(&arena.polled, 1, 0) >= 0; }},
      {"getrandom", [&] { return getrandom(block.get(), 5 * kMiB, 0) == 5 * kMiB; }},
      {"posix_spawn", [&] {
         return posix_spawn(&arena.child, arena.command.data(), nullptr, nullptr,
                            arena.arguments.data(), environ) == 0 &&
                wait_for(arena.child) == 0;
       }}};
  for (const auto& [name, succeeds] : calls) {
    while (is_resident(&arena)) crowd_out();
    EXPECT_TRUE(succeeds()) << name << ": " << std::strerror(errno);
  }
}

TEST_F(Capped, TheCapsDescriptorsSurviveAProgramThatClosesAll) {
  const Block block = cold_filled(kLength);
  in_child([&] {
    for (int descriptor = 3; descriptor < 1024; ++descriptor) close(descriptor);
    closefrom(3);
    EXPECT_EQ(close_range(3, ~0U, 0), 0);
    EXPECT_EQ(syscall(SYS_close_range, 3, ~0U, 0), 0);
    for (int descriptor = 3; descriptor < 1000; ++descriptor) {
      dup2(STDERR_FILENO, descriptor);
      syscall(SYS_dup3, STDERR_FILENO, descriptor, 0);
    }
    EXPECT_TRUE(is_filled(block.get(), kLength));
    EXPECT_TRUE(is_filled(cold_filled(kLength).get(), kLength));
  });
}

}  // namespace
}  // namespace tenure::test
