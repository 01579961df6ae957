#pragma once

// An adaptive workspace beside a simple model of it, for random programs and for the fuzzer.

#include <tenure/tenure.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "support/require.hpp"

namespace tenure::test {

struct Step {
  enum class Kind { Allocate, Free, Enter, Leave, Trim, Throw, Stash, Fetch, Resize };
  static constexpr int kKinds = 9;

  Kind kind;
  int slot = 0;
  std::size_t bytes = 0;
  std::size_t alignment = 1;
  bool is_zeroed = false;
};

/// Throws as REQUIRE does where the two disagree.
class Model {
 public:
  static constexpr std::size_t kLimit = std::size_t{96} << 20;

  /// A workspace treats blocks differently once it has seen that they are filled.
  enum class Marks : std::size_t { InEachPage = 4 << 10, InEachFrame = 2 << 20 };

  explicit Model(WorkspaceConfiguration configuration, Marks marks = Marks::InEachFrame)
      : workspace_("model", (configuration.limit_bytes = kLimit, configuration)),
        stride_(static_cast<std::size_t>(marks)) {}

  void apply(const Step& step) {
    const auto block = blocks_.find(step.slot);
    const bool exists = block != blocks_.end();
    switch (step.kind) {
      case Step::Kind::Allocate:
        if (exists) free(block);
        allocate(step);
        break;
      case Step::Kind::Free:
        if (exists) free(block);
        break;
      case Step::Kind::Enter:
        scopes_.push_back(workspace_.enter());
        break;
      case Step::Kind::Leave:
        leave(std::min<std::size_t>(scopes_.size(), 1));
        break;
      case Step::Kind::Trim:
        workspace_.trim();
        REQUIRE(!blocks_.empty() || stats().resident_bytes == 0);
        break;
      case Step::Kind::Throw:
        allocate({Step::Kind::Allocate, step.slot, kLimit - live_ + 1});
        end_cycle();
        break;
      case Step::Kind::Stash:
        if (exists) stash(block->second);
        break;
      case Step::Kind::Fetch:
        if (exists) fetch(block->second);
        break;
      case Step::Kind::Resize:
        if (exists && block->second.owner) resize(block->second, step.bytes);
        break;
    }
    check_counters();
  }

  void end_cycle() { leave(scopes_.size()); }
  [[nodiscard]] WorkspaceStats stats() const { return workspace_.stats(); }

 private:
  struct Live {
    std::unique_ptr<void, decltype(&deallocate)> owner;  // until it is first stashed
    std::unique_ptr<PagedBlock> paged;
    unsigned char* data;  // null while it is stashed
    std::size_t bytes;
    std::size_t cycle;
    unsigned char mark;
  };

  /// A byte in every stride, and the last.
  template <class Visit>
  void for_each_marked_byte(const Live& block, Visit visit) const {
    for (std::size_t at = 0; at < block.bytes; at += stride_) visit(block.data[at]);
    visit(block.data[block.bytes - 1]);
  }

  void check_marks(const Live& block) const {
    if (block.data == nullptr) return;
    for_each_marked_byte(block, [&](unsigned char byte) { REQUIRE(byte == block.mark); });
  }

  [[nodiscard]] std::size_t budget() const { return workspace_.configuration().ram_budget; }

  void leave(std::size_t scopes) {
    if (scopes == 0) return;
    while (scopes-- > 0) scopes_.pop_front();
    if (scopes_.empty()) ++cycles_;
  }

  unsigned char* check_place(void* address, std::size_t bytes) const {
    auto* const data = static_cast<unsigned char*>(address);
    for (const auto& [slot, other] : blocks_) {
      REQUIRE(other.data == nullptr || data >= other.data + other.bytes ||
              other.data >= data + bytes);
    }
    return data;
  }

  void allocate(const Step& step) try {
    void* const address = step.is_zeroed ? workspace_.allocate_zeroed(step.bytes, step.alignment)
                                         : workspace_.allocate(step.bytes, step.alignment);
    Live block{{address, deallocate},
               nullptr,
               check_place(address, step.bytes),
               step.bytes,
               cycles_,
               static_cast<unsigned char>(1 + marks_++ % 255)};
    REQUIRE(live_ + step.bytes <= kLimit && block_size(address) == step.bytes);
    REQUIRE(reinterpret_cast<std::uintptr_t>(address) % std::max<std::size_t>(step.alignment, 64) ==
            0);
    if (step.is_zeroed) for_each_marked_byte(block, [](unsigned char byte) { REQUIRE(byte == 0); });
    for_each_marked_byte(block, [&](unsigned char& byte) { byte = block.mark; });
    blocks_.emplace(step.slot, std::move(block));
    live_ += step.bytes;
    peak_ = std::max(peak_, live_);
  } catch (const OutOfMemory&) {
    REQUIRE(live_ + step.bytes > kLimit || is_beyond_budget(step.bytes));
  }

  /// A block that is copied is live twice for a moment.
  void resize(Live& block, std::size_t bytes) try {
    void* const address = reallocate(block.data, bytes);
    [[maybe_unused]] const void* const gone = block.owner.release();
    block.owner.reset(address);
    block.data = nullptr;
    block.data = check_place(address, bytes);
    for (std::size_t at = 0; at < std::min(bytes, block.bytes); at += stride_) {
      REQUIRE(block.data[at] == block.mark);
    }
    REQUIRE(bytes < block.bytes || block.data[block.bytes - 1] == block.mark);
    REQUIRE(block_size(address) == bytes);

    const std::size_t with_both = live_ + bytes;
    live_ = with_both - std::exchange(block.bytes, bytes);
    peak_ = std::max(peak_, stats().peak_live_bytes == with_both ? with_both : live_);
    block.cycle = cycles_;
    for_each_marked_byte(block, [&](unsigned char& byte) { byte = block.mark; });
  } catch (const OutOfMemory&) {
    REQUIRE(live_ + bytes > kLimit || is_beyond_budget(bytes));
    check_marks(block);
  }

  /// Whether the blocks in use could fill the budget, if each touched two more pages than it fills.
  [[nodiscard]] bool is_beyond_budget(std::size_t bytes) const {
    constexpr std::size_t kEnds = 2 * WorkspaceStats::kPageBytes;
    bytes += kEnds;
    for (const auto& [slot, block] : blocks_) {
      const bool is_small = block.bytes < (64 << 10);
      if (block.data != nullptr || is_small) bytes += block.bytes + kEnds;
    }
    return budget() != 0 && bytes > budget();
  }

  void free(std::map<int, Live>::iterator block) {
    check_marks(block->second);
    live_ -= block->second.bytes;
    const void* const address = block->second.owner.get();
    blocks_.erase(block);
    REQUIRE(block_size(address) == 0);
  }

  static void stash(Live& block) {
    if (block.data == nullptr) return;
    if (!block.paged) block.paged = std::make_unique<PagedBlock>(block.owner.release());
    block.paged->stash();
    block.data = nullptr;
  }

  void fetch(Live& block) const try {
    if (block.data == nullptr) block.data = check_place(block.paged->fetch(), block.bytes);
    check_marks(block);
  } catch (const OutOfMemory&) {
    REQUIRE(is_beyond_budget(block.bytes));
  }

  void check_counters() const {
    std::size_t outlived = 0;
    for (const auto& [slot, block] : blocks_) outlived += block.cycle < cycles_ ? block.bytes : 0;
    const WorkspaceStats now = stats();
    REQUIRE(now.live_bytes == live_);
    REQUIRE(now.peak_live_bytes == peak_);
    REQUIRE(now.outlived_bytes == outlived);
    REQUIRE(now.cycles == cycles_);
    REQUIRE(now.resident_bytes + now.paging.on_disk_bytes >= live_);
    REQUIRE(budget() == 0 || now.resident_bytes <= budget());
    // Both counts of pages are rounded up.
    const std::size_t held = now.resident_bytes - now.spilled_bytes;
    const std::size_t pages = now.pages_committed - now.pages_released;
    REQUIRE(pages == held / WorkspaceStats::kPageBytes ||
            pages == (held + WorkspaceStats::kPageBytes - 1) / WorkspaceStats::kPageBytes);
  }

  Workspace workspace_;
  std::size_t stride_;
  std::deque<Scope> scopes_;
  std::map<int, Live> blocks_;  // by slot
  std::size_t live_ = 0;
  std::size_t peak_ = 0;
  std::size_t cycles_ = 0;
  std::size_t marks_ = 0;
};

}  // namespace tenure::test
