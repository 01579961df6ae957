#pragma once

// What one thread's blocks must hold, kept beside them and checked at every step.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "pager/pager_rig.hpp"

namespace tenure::test {

/// Any three bytes are a step.
using PagerStep = std::array<std::uint8_t, 3>;

class PagerModel {
 public:
  PagerModel(PagerRig& rig, bool may_fork) : rig_(rig), may_fork_(may_fork) {}
  PagerModel(const PagerModel&) = delete;
  PagerModel& operator=(const PagerModel&) = delete;
  ~PagerModel() {
    for (const Block& block : blocks_) {
      if (block.data != nullptr) rig_.free(block.data);
    }
  }

  void apply(PagerStep step) {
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
        return second % 8 == 0 ? rig_.restart() : resize(block, size_from(first));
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
        (void)rig_.pager.follow_budget(second % 8);
        return rig_.pager.tend(detail::Seconds(clock_ += second / 128));
      case 10:
        DiskFaults::period = first % 2 == 0 ? 0 : 5 + second % 8;
        return;
      case 11:
        if (may_fork_ && first % 4 == 0) fork();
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

  /// From 64 KiB to about 20 MiB, with many that are equal.
  static std::size_t size_from(std::uint8_t byte) {
    const std::size_t extra = byte < 128 ? 0 : detail::kPageBytes;
    return ((std::size_t{64} << 10) << (byte % 8)) * (2 + byte / 8 % 4) / 2 + extra;
  }

  void replace(Block& block, std::size_t bytes, std::uint8_t choice) {
    release(block);
    const bool is_zeroed = choice % 3 == 0;
    block.data = rig_.allocate(bytes, choice % 4, is_zeroed);
    block.pages.assign(bytes / detail::kPageBytes, is_zeroed ? 0 : kUnknown);
    if (choice % 2 == 0) write(block, 0, block.pages.size());
  }

  void resize(Block& block, std::size_t bytes) {
    if (block.data != nullptr && rig_.resize(block.data, bytes))
      block.pages.resize(bytes / detail::kPageBytes, kUnknown);
  }

  void release(Block& block) {
    if (block.data != nullptr) rig_.free(block.data);
    block = {};
  }

  void write(Block& block, std::size_t from, std::size_t end) {
    mark(block.data + from * detail::kPageBytes, (end - from) * detail::kPageBytes, ++marks_, from);
    std::fill(block.pages.data() + from, block.pages.data() + end, marks_);
  }

  static void check(const Block& block, std::size_t from, std::size_t end) {
    for (std::size_t page = from; page < end; ++page) {
      REQUIRE(block.pages[page] == kUnknown ||
              has_mark(block.data + page * detail::kPageBytes, detail::kPageBytes,
                       block.pages[page], page));
    }
  }

  /// The page stays open while everything else is touched.
  void pass_to_kernel(Block& block, std::size_t page) {
    if (block.data == nullptr) return;
    const std::uintptr_t address = detail::address_of(block.data) + page * detail::kPageBytes;
    detail::FrameGate& gate = *detail::FrameGate::make(address);
    if (!gate.pin(detail::Access::Write)) rig_.pager.open_pinned(address, detail::Access::Write);
    for (const Block& other : blocks_)
      check(other, 0, std::min<std::size_t>(other.pages.size(), 1));
    const long zeros = syscall(SYS_openat, AT_FDCWD, "/dev/zero", O_RDONLY);
    const long moved = syscall(SYS_read, zeros, address, detail::kPageBytes);
    syscall(SYS_close, zeros);
    gate.unpin();
    REQUIRE(moved == static_cast<long>(detail::kPageBytes));
    block.pages[page] = 0;
  }

  /// The child changes its blocks too, which the parent must not see.
  void fork() {
    if (children_.size() == 2) release_child();
    children_.emplace_back([&] { return rig_.fork(); },
                           [&] {
                             for (Block& block : blocks_) {
                               check(block, 0, block.pages.size());
                               write(block, 0, block.pages.size() / 2);
                             }
                           });
  }

  void release_child() {
    children_.front().release();
    children_.erase(children_.begin());
  }

  PagerRig& rig_;
  bool may_fork_;
  std::array<Block, 12> blocks_;
  std::vector<WaitingChild> children_;
  std::uint64_t marks_ = 0;
  int clock_ = 0;
};

}  // namespace tenure::test
