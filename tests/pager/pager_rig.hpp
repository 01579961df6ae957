#pragma once

// A pager as its owner must set it up, with a budget that the test chooses.

#include <atomic>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "device/host_region.hpp"
#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"
#include "pager/frame_pager.hpp"
#include "pager/store_rig.hpp"

namespace tenure::test {

/// It stands in for the pool, and puts each block at the lowest address that has room.
class PagerRig final : detail::FrameBudget {
 public:
  explicit PagerRig(std::size_t budget_frames)
      : budget(budget_frames), pager(*this, disk.store, 512 * kFrame) {
    current_ = this;
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO;
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, &previous_action_);
    detail::protect(addresses_, detail::kReadAndWrite);
    pager.start_threads();
    start();
  }
  PagerRig(const PagerRig&) = delete;
  PagerRig& operator=(const PagerRig&) = delete;
  ~PagerRig() {
    pager.withdraw();
    detail::unmap(addresses_);
    sigaction(SIGSEGV, &previous_action_, nullptr);
  }

  std::byte* allocate(std::size_t bytes, detail::Site site = 0, bool is_zeroed = false) {
    std::unique_lock guard(lock_);
    detail::Extent block{addresses_.address, bytes};
    for (const auto& [address, taken] : blocks_) {
      if (block.end() > address) block.address = address + taken;
    }
    blocks_[block.address] = bytes;
    const detail::FramePager::Uncleared uncleared = pager.attach(block, is_zeroed, site);
    guard.unlock();
    for (const detail::Extent part : uncleared) {
      if (is_zeroed) mark(detail::pointer_to(part.address), part.bytes, 0);
    }
    return detail::pointer_to(block.address);
  }

  void free(void* block) {
    const std::lock_guard guard(lock_);
    pager.detach(detail::address_of(block));
    blocks_.erase(detail::address_of(block));
  }

  /// Returns whether there was room for that where it is.
  bool resize(void* block, std::size_t bytes) {
    const std::lock_guard guard(lock_);
    const auto next = blocks_.upper_bound(detail::address_of(block));
    if (next != blocks_.end() && detail::address_of(block) + bytes > next->first) return false;
    blocks_[detail::address_of(block)] = bytes;
    pager.resize({detail::address_of(block), bytes}, 0);
    return true;
  }

  void restart() {
    const std::lock_guard guard(lock_);
    pager.withdraw();
    start();
  }

  /// As `fork` does under the preloaded library.
  pid_t fork() {
    const std::lock_guard guard(lock_);
    pager.withdraw();
    const pid_t child = ::fork();
    if (child != 0) start();
    return child;
  }

  std::atomic<std::size_t> budget;
  std::atomic<bool> is_paging_safe = true;
  StoreRig disk;
  detail::FramePager pager;

 private:
  void start() {
    std::vector<detail::Extent> blocks;
    blocks.reserve(blocks_.size());
    for (const auto& [address, bytes] : blocks_) blocks.push_back({address, bytes});
    std::vector<detail::Mapping> mappings;
    REQUIRE(detail::process_files.maps.for_each_in(
        addresses_, [&](const detail::Mapping& mapping) { mappings.push_back(mapping); }));
    REQUIRE(pager.start(blocks, mappings));
  }

  /// It does not say whether the touch was a write, so that is found out by a further fault.
  static void on_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
    if (current_->pager.handle_fault(detail::address_of(info->si_addr), false)) return;
    sigaction(SIGSEGV, &previous_action_, nullptr);
  }

  std::ptrdiff_t spare_bytes(const detail::FrameUse& use) noexcept override {
    return static_cast<std::ptrdiff_t>(budget * kFrame) -
           static_cast<std::ptrdiff_t>(use.held_bytes);
  }
  bool may_page() noexcept override { return is_paging_safe; }

  const detail::Extent addresses_ = detail::reserve_frames(1024 * kFrame);
  std::mutex lock_;
  std::map<std::uintptr_t, std::size_t> blocks_;

  static inline PagerRig* current_ = nullptr;
  static inline struct sigaction previous_action_;
};

}  // namespace tenure::test
