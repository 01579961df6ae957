// Small programs that use memory in one way each, and check what they read.
// Usage: container_load COMMAND ARGUMENT...   It exits with 1 after a wrong byte or a failed call.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "container/workloads/numbered_pages.hpp"
#include "support/require.hpp"
#include "support/without_libc.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

NumberedPages map_file(const std::string& path, int protection, int flags) {
  const std::size_t bytes = std::filesystem::file_size(path);
  const bool writes_file = flags == MAP_SHARED && (protection & PROT_WRITE) != 0;
  const int file = open(path.c_str(), writes_file ? O_RDWR : O_RDONLY);
  REQUIRE(file >= 0);
  void* const start = mmap(nullptr, bytes, protection, flags, file, 0);
  REQUIRE(start != MAP_FAILED);
  close(file);
  return {start, bytes};
}

NumberedPages map_privately(const std::string& path, const std::string& access) {
  REQUIRE(access == "read-only" || access == "writable");
  return map_file(path, access == "writable" ? PROT_READ | PROT_WRITE : PROT_READ, MAP_PRIVATE);
}

void make_file(const std::string& path, std::size_t bytes) {
  REQUIRE(close(creat(path.c_str(), 0644)) == 0);
  std::filesystem::resize_file(path, bytes);
  map_file(path, PROT_READ | PROT_WRITE, MAP_SHARED).fill();
}

/// Fills a block, and then changes all of it in each pass.
void sweep(std::size_t bytes, std::size_t passes) {
  NumberedPages block = numbered_block(bytes);
  for (std::size_t pass = 0; pass < passes; ++pass) block.change_all();
}

/// Has the kernel swap pages of the parent out and in again, as its reclaim and its compaction take
/// any page for a moment.
[[noreturn]] void swap_pages_of_parent(std::byte* block, std::size_t bytes) {
  REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
  const auto word = [](const iovec* vector) { return reinterpret_cast<long>(vector); };
  const long parent = syscall(SYS_pidfd_open, getppid(), 0);
  for (std::mt19937_64 random(1);;) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(block) + random() % bytes;
    const iovec page{reinterpret_cast<void*>(address & -NumberedPages::kPageBytes), 1};
    char byte = 0;
    const iovec copy{&byte, 1};
    REQUIRE(syscall(SYS_process_madvise, parent, &page, 1, MADV_PAGEOUT, 0) >= 0 || errno == ESRCH);
    // Through libc, this would wait until the parent's threads run again.
    call_without_libc(SYS_process_vm_readv, {getppid(), word(&copy), 1, word(&page), 1});
  }
}

void sweep_while_swapped(std::size_t bytes, std::size_t passes) {
  auto* const start = static_cast<std::byte*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(start != MAP_FAILED);
  const pid_t child = fork();
  if (child == 0) swap_pages_of_parent(start, bytes);
  NumberedPages block(start, bytes);
  block.fill();
  for (std::size_t pass = 0; pass < passes; ++pass) block.change_all();
  REQUIRE(waitpid(child, nullptr, WNOHANG) == 0);
}

/// Keeps a block long enough for whatever watches the process to see it.
void hold(std::size_t bytes, std::size_t seconds = 2) {
  const NumberedPages block = numbered_block(bytes);
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
  block.check_all();
}

/// Computes every word of a model, as a conversion of weights does, and serves from it for a while.
void serve(std::size_t bytes, std::size_t seconds) {
  const auto weight = [](std::uint64_t index) { return (index + 1) * 0x9e37'79b9'7f4a'7c15; };
  std::vector<std::uint64_t> model;
  model.reserve(bytes / sizeof model[0]);
  while (model.size() < model.capacity()) model.push_back(weight(model.size()));
  std::this_thread::sleep_for(std::chrono::seconds(seconds));
  for (std::size_t index = 0; index < model.size(); index += 61)
    REQUIRE(model[index] == weight(index));
}

/// Reads a table that other processes share, for three seconds, beside a small block of its own.
void attach(const std::string& path) {
  const NumberedPages table = map_file(path, PROT_READ, MAP_SHARED);
  NumberedPages own = numbered_block(8 * kMiB);
  for (int round = 0; round < 12; ++round) {
    table.check_all();
    own.change_all();
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

void read_in_loop(const NumberedPages& pages, std::size_t passes) {
  for (std::size_t pass = 0; pass < passes; ++pass) pages.check_all();
}

/// Changes every page of a private mapping twice. The file must stay as it was.
void change_file(const std::string& path) {
  NumberedPages pages = map_privately(path, "writable");
  pages.change_all();
  pages.change_all();
  pages.check_all();
  map_file(path, PROT_READ, MAP_SHARED).check_all();
}

/// Fills blocks of one size, and checks them all. The case `record` looks for its name.
[[gnu::noinline]] void make_blocks(std::size_t count, std::size_t bytes) {
  std::vector<NumberedPages> blocks;
  while (blocks.size() < count) blocks.push_back(numbered_block(bytes));
  for (const NumberedPages& block : blocks) block.check_all();
}

/// Fills a block, and then a mapping of its own.
void map_beside_block(std::size_t bytes) {
  NumberedPages block = numbered_block(bytes);
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(start != MAP_FAILED);
  NumberedPages mapped(start, bytes);
  mapped.fill();
  block.change_all();
  mapped.check_all();
}

/// Each child changes its copy of a block, while the parent keeps its own.
void change_in_children(std::size_t bytes, std::size_t children) {
  NumberedPages block = numbered_block(bytes);
  for (std::size_t child = 0; child < children; ++child) {
    if (fork() != 0) continue;
    block.change_all();
    return block.check_all();
  }
  for (std::size_t child = 0; child < children; ++child) {
    int status = 0;
    REQUIRE(wait(&status) > 0 && status == 0);
  }
  block.check_all();
}

/// One child after another fills a block and frees it, and they all stay until the last is done.
void take_turns(std::size_t bytes, std::size_t children) {
  sigset_t signals{};
  sigaddset(&signals, SIGUSR1);
  sigaddset(&signals, SIGCHLD);
  REQUIRE(sigprocmask(SIG_BLOCK, &signals, nullptr) == 0);
  for (std::size_t child = 0; child < children; ++child) {
    if (fork() == 0) {
      REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
      void* const block = std::malloc(bytes);
      NumberedPages(block, bytes).fill();
      std::free(block);
      kill(getppid(), SIGUSR1);
      pause();
    }
    REQUIRE(sigwaitinfo(&signals, nullptr) == SIGUSR1);
  }
}

/// Looks for files that do not exist. The kernel keeps each name in a slab that it can reclaim.
void look_up(std::size_t count) {
  for (std::size_t number = 0; number < count; ++number) {
    std::string name = std::to_string(number);
    name.resize(240, '-');
    REQUIRE(access(name.c_str(), F_OK) != 0);
  }
}

/// After this, most of the process's files in /proc belong to root and cannot be opened.
void become_nobody() {
  constexpr unsigned kNobody = 65534;
  REQUIRE(setgid(kNobody) == 0 && setuid(kNobody) == 0);
}

void run(const std::string& command, const std::vector<std::string>& arguments) {
  const auto number = [&](std::size_t index) { return std::stoul(arguments.at(index)); };
  if (command == "sweep") {  // MIB PASSES
    sweep(number(0) * kMiB, number(1));
  } else if (command == "sweep-and-die") {  // MIB PASSES
    sweep(number(0) * kMiB, number(1));
    std::raise(SIGKILL);
  } else if (command == "sweep-while-swapped") {  // MIB PASSES
    sweep_while_swapped(number(0) * kMiB, number(1));
  } else if (command == "gather") {  // MIB LOOKUPS
    numbered_block(number(0) * kMiB).check_at_random(number(1));
  } else if (command == "scatter") {  // MIB LOOKUPS
    numbered_block(number(0) * kMiB).rewrite_at_random(number(1));
  } else if (command == "blocks") {  // COUNT KIB
    make_blocks(number(0), number(1) << 10);
  } else if (command == "map-beside-block") {  // MIB
    map_beside_block(number(0) * kMiB);
  } else if (command == "change-in-children") {  // MIB CHILDREN
    change_in_children(number(0) * kMiB, number(1));
  } else if (command == "take-turns") {  // MIB CHILDREN
    take_turns(number(0) * kMiB, number(1));
  } else if (command == "hold") {  // MIB
    hold(number(0) * kMiB);
  } else if (command == "rest") {  // MIB SECONDS
    hold(number(0) * kMiB, number(1));
  } else if (command == "serve") {  // MIB SECONDS
    serve(number(0) * kMiB, number(1));
  } else if (command == "hold-as-nobody") {  // MIB
    become_nobody();
    hold(number(0) * kMiB);
  } else if (command == "make-file") {  // PATH MIB
    make_file(arguments.at(0), number(1) * kMiB);
  } else if (command == "attach") {  // PATH
    attach(arguments.at(0));
  } else if (command == "read-in-loop") {  // PATH read-only|writable PASSES
    read_in_loop(map_privately(arguments.at(0), arguments.at(1)), number(2));
  } else if (command == "read-at-random") {  // PATH read-only|writable LOOKUPS
    map_privately(arguments.at(0), arguments.at(1)).check_at_random(number(2));
  } else if (command == "change-file") {  // PATH
    change_file(arguments.at(0));
  } else if (command == "look-up") {  // COUNT
    look_up(number(0));
  } else {
    throw std::invalid_argument("there is no command '" + command + "'");
  }
}

}  // namespace
}  // namespace tenure::test

int main(int argc, char** argv) try {
  REQUIRE(argc >= 2);
  tenure::test::run(argv[1], {argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "container_load: %s\n", error.what());
  return 1;
}
