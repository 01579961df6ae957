#pragma once

// What one thread's blocks must hold, kept beside them and checked at every step.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "swap/swap_rig.hpp"

namespace tenure::test {

/// Any three bytes are a step.
using SwapStep = std::array<std::uint8_t, 3>;

class SwapModel {
 public:
  SwapModel(SwapRig& rig, bool may_fork) : rig_(rig), may_fork_(may_fork) {}
  SwapModel(const SwapModel&) = delete;
  SwapModel& operator=(const SwapModel&) = delete;
  ~SwapModel() {
    for (const Block& block : blocks_) {
      if (block.data != nullptr) (void)rig_.swapper.free(block.data);
    }
  }

  void apply(SwapStep step) {
    const auto [what, first, second] = step;
    Block& block = blocks_[what / 16 % blocks_.size()];
    const std::size_t from = block.pages.size() * first / 256;
    const std::size_t end = from + (block.pages.size() - from) * (second + 1) / 256;
    switch (what % 16) {
      case 0:
      case 1:
      case 2:
        return replace(block, size_from(first), second);
      case 3:
        return adopt(block, size_from(first));
      case 4:
        return release(block);
      case 5:
      case 6:
      case 7:
        return write(block, from, end);
      case 8:
        return pass_to_kernel(block, from);
      case 9:
        rig_.budget = 4 + first % 24;
        (void)rig_.swapper.follow_limit();
        return rig_.swapper.tend(detail::Seconds(clock_ += second / 16));
      case 10:
        DiskFaults::period = first % 2 == 0 ? 0 : 5 + second % 8;
        return;
      case 11:
        if (may_fork_ && first % 4 == 0) fork(second);
        return;
      default:
        return check(block, from, end);
    }
  }

  /// Also waits for the children.
  void check_all() {
    for (const Block& block : blocks_) check(block, 0, block.pages.size());
    while (!children_.empty()) release_child();
  }

 private:
  static constexpr std::uint64_t kUnknown = UINT64_MAX;

  struct Block {
    std::byte* data = nullptr;
    std::vector<std::uint64_t> pages;  // the mark of each
  };
  struct Child {
    pid_t process;
    int go_ahead;
  };

  /// From 64 KiB to about 20 MiB, with many that are equal.
  static std::size_t size_from(std::uint8_t byte) {
    const std::size_t extra = byte < 128 ? 0 : detail::kPageBytes;
    return ((std::size_t{64} << 10) << (byte % 8)) * (2 + byte / 8 % 4) / 2 + extra;
  }

  void replace(Block& block, std::size_t bytes, std::uint8_t choice) {
    release(block);
    const bool is_zeroed = choice % 3 == 0;
    const std::size_t alignment = std::size_t{64} << (choice / 16);
    block.data =
        static_cast<std::byte*>(rig_.swapper.allocate(bytes, alignment, is_zeroed, choice % 4));
    block.pages.assign(bytes / detail::kPageBytes, is_zeroed ? 0 : kUnknown);
    REQUIRE(detail::address_of(block.data) % alignment == 0);
    REQUIRE(rig_.swapper.size_of(block.data) >= bytes);
    if (choice % 2 == 0) write(block, 0, block.pages.size());
  }

  /// Half of it has been written.
  void adopt(Block& block, std::size_t bytes) {
    release(block);
    const detail::Extent frames = rig_.lent_frames.lend(bytes + kFrame);
    block.data = detail::pointer_to(frames.address + kFrame / 2);
    block.pages.assign(bytes / detail::kPageBytes, 0);
    write(block, 0, block.pages.size() / 2);
    const detail::Extent memory{detail::address_of(block.data), bytes};
    rig_.swapper.adopt_blocks({&memory, 1});
  }

  void release(Block& block) {
    if (block.data != nullptr) rig_.free(block.data);
    block = {};
  }

  void write(Block& block, std::size_t from, std::size_t end) {
    mark(block.data + from * detail::kPageBytes, (end - from) * detail::kPageBytes, ++marks_);
    std::fill(block.pages.data() + from, block.pages.data() + end, marks_);
  }

  static void check(const Block& block, std::size_t from, std::size_t end) {
    for (std::size_t page = from; page < end; ++page) {
      REQUIRE(block.pages[page] == kUnknown || has_mark(block.data + page * detail::kPageBytes,
                                                        detail::kPageBytes, block.pages[page]));
    }
  }

  /// The page stays open while everything else is touched.
  void pass_to_kernel(Block& block, std::size_t page) {
    if (block.data == nullptr) return;
    const std::uintptr_t address = detail::address_of(block.data) + page * detail::kPageBytes;
    detail::FrameGate& gate = *detail::FrameGate::find(address);
    if (!gate.pin(detail::Access::Write)) rig_.swapper.open_pinned(address, detail::Access::Write);
    for (const Block& other : blocks_)
      check(other, 0, std::min<std::size_t>(other.pages.size(), 1));
    const long zeros = syscall(SYS_openat, AT_FDCWD, "/dev/zero", O_RDONLY);
    const long moved = syscall(SYS_read, zeros, address, detail::kPageBytes);
    syscall(SYS_close, zeros);
    gate.unpin();
    REQUIRE(moved == static_cast<long>(detail::kPageBytes));
    block.pages[page] = 0;
  }

  /// The child looks at its blocks only when the parent has moved on, and then changes them.
  void fork(std::uint8_t choice) {
    if (children_.size() == 2) release_child();
    std::array<int, 2> pipe{};
    REQUIRE(::pipe(pipe.data()) == 0);
    const pid_t process = rig_.fork(/*saves_all=*/choice % 4 == 0);
    if (process == 0) run_child(pipe[0], /*has_grandchild=*/choice % 8 == 1);
    close(pipe[0]);
    children_.push_back({process, pipe[1]});
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a failed check must end the child, not unwind it
  [[noreturn]] void run_child(int go_ahead, bool has_grandchild) noexcept {
    alarm(120);
    children_.clear();
    char byte = 0;
    REQUIRE(read(go_ahead, &byte, 1) == 1);
    check_all();
    if (has_grandchild) fork(2);
    for (Block& block : blocks_) write(block, 0, block.pages.size() / 2);
    check_all();
    _exit(0);
  }

  void release_child() {
    const Child child = children_.front();
    children_.erase(children_.begin());
    REQUIRE(::write(child.go_ahead, "", 1) == 1);
    close(child.go_ahead);
    int status = -1;
    // libFuzzer's timer interrupts the wait now and then.
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(child.process, &status, 0)) == child.process);
    REQUIRE(status == 0);
  }

  SwapRig& rig_;
  bool may_fork_;
  std::array<Block, 12> blocks_;
  std::vector<Child> children_;
  std::uint64_t marks_ = 0;
  int clock_ = 0;
};

}  // namespace tenure::test
