#include "workspace/adaptive/adaptive_placement.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/workspace/workspace.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "workspace/adaptive/pool.hpp"
#include "workspace/paging/pager.hpp"

namespace tenure::detail {
namespace {

std::string describe_largest(std::vector<std::size_t> sizes) {
  if (sizes.empty()) return "";
  constexpr std::size_t kListed = 5;
  const std::size_t listed = std::min(kListed, sizes.size());
  std::partial_sort(sizes.begin(), sizes.begin() + static_cast<std::ptrdiff_t>(listed), sizes.end(),
                    std::greater<>());
  std::string text = fmt::format("of {} live blocks the largest are ", sizes.size());
  for (std::size_t i = 0; i < listed; ++i) {
    text += fmt::format("{}{} bytes ({})", i == 0 ? "" : ", ", sizes[i], format_bytes(sizes[i]));
  }
  return text;
}

/// Deals lanes out to the threads that enter, and gives a forked child a pool of its own if it
/// must.
class AdaptivePlacement final : public Placement {
 public:
  explicit AdaptivePlacement(const Settings& settings)
      : settings_(settings), seats_(std::clamp(std::thread::hardware_concurrency(), 4U, 32U)) {
    pools_.push_back(make_pool(settings.open_backing()));
    pool_ = pools_.back().get();
    if (settings.configuration.ram_budget == 0) return;
    pager_ = std::make_shared<Pager>(settings, pools_.back());
    pools_.back()->set_pager(pager_);
  }

  ~AdaptivePlacement() override {
    if (pager_) trim();  // paged blocks may keep the pool from being abandoned
  }

  std::size_t enter(CallSite /*site*/) override {
    Pool& pool = usable_pool();
    const auto [lane, is_alone] = take_seat(pool);
    pool.begin_cycle(is_alone);
    if (pager_ && is_alone) pager_->begin_cycle();
    return lane;
  }

  void leave(std::size_t lane) noexcept override { pool_.load()->end_cycle(leave_seat(lane)); }

  void* allocate(std::size_t bytes, std::size_t alignment, std::size_t lane) override {
    Pool& pool = usable_pool();
    void* const block = pager_ ? pager_->allocate(bytes, alignment, lane)
                        : pool.stream_order() != nullptr
                            ? allocate_in_stream_order(pool, bytes, alignment, lane)
                            : pool.allocate(bytes, alignment, lane);
    if (block != nullptr) return block;
    pool.trim();
    settings_.throw_over_limit(bytes, pool.ledger().live(), describe_largest(pool.block_sizes()));
  }

  std::shared_ptr<Lease> lease(std::size_t bytes, std::size_t lane) override {
    return lease_freeable(*this, bytes, settings_.configuration.alignment, lane);
  }

  void trim() noexcept final {
    pool_.load()->trim();
    if (pager_) pager_->trim();
  }

  WorkspaceStats stats() override {
    WorkspaceStats stats = pool_.load()->stats();
    if (pager_) stats.paging = pager_->stats();
    return stats;
  }

  std::size_t cycle_peak() override { return pool_.load()->ledger().cycle_peak(); }
  HeapWatch heap_watch() override { return pool_.load()->heap_watch(); }

 private:
  /// Who is using a lane.
  struct Seat {
    std::size_t threads = 0;
    std::size_t first_entry = 0;  // since it was last free
    std::size_t last_entry = 0;
  };

  [[nodiscard]] Pool::Handle make_pool(std::unique_ptr<Backing> backing) const {
    return Pool::make(std::move(backing), settings_, seats_.size());
  }

  void* allocate_in_stream_order(Pool& pool, std::size_t bytes, std::size_t alignment,
                                 std::size_t lane) {
    pool.stream_order()->check_current_stream();
    // A framework runs the backward pass of a GPU on a thread of its own, which never enters.
    if (lane == kNoLane && seated_ != 0) lane = 0;
    void* block = nullptr;
    try {
      block = pool.allocate(bytes, alignment, lane);
    } catch (const OutOfMemory&) {
      empty_cache(*settings_.configuration.context);
      block = pool.allocate(bytes, alignment, lane);
    }
    try {
      if (block != nullptr) pool.stream_order()->begin_use(block, bytes);
    } catch (...) {
      deallocate(block);
      throw;
    }
    return block;
  }

  Pool& usable_pool() {
    Pool* const pool = pool_.load(std::memory_order_acquire);
    return pool->is_inherited() ? replace_inherited(*pool) : *pool;
  }

  Pool& replace_inherited(Pool& inherited) {
    Pool::Handle fresh = make_pool(inherited.backing().make_separate());
    const std::lock_guard guard(lock_);
    if (pool_ == &inherited) {
      pools_.push_back(std::move(fresh));
      pool_ = pools_.back().get();
    }
    return *pool_;
  }

  /// The first of the least used lanes, so that memory follows concurrency and not thread count.
  /// Also returns whether no other thread is in the workspace.
  std::pair<std::size_t, bool> take_seat(Pool& pool) noexcept {
    const std::lock_guard guard(lock_);
    if (seated_in_.is_inherited()) {  // the threads that had seats are not in this process
      std::fill(seats_.begin(), seats_.end(), Seat());
      seated_ = 0;
      seated_in_ = {};
    }
    ++entries_;
    std::size_t chosen = 0;
    for (std::size_t lane = 1; lane < seats_.size(); ++lane) {
      Seat& seat = seats_[lane];
      if (seat.threads < seats_[chosen].threads) chosen = lane;
      // Repeatedly, because blocks that outlived the lane's last user may have been freed since.
      if (seat.threads == 0 && seat.last_entry != 0 &&
          (entries_ - seat.last_entry) % kRememberedCycles == 0) {
        pool.lane(lane).return_spare_page();
      }
    }
    if (seats_[chosen].threads++ == 0) seats_[chosen].first_entry = entries_;
    seats_[chosen].last_entry = entries_;
    return {chosen, seated_++ == 0};
  }

  Company leave_seat(std::size_t lane) noexcept {
    const std::lock_guard guard(lock_);
    if (seats_[lane].threads == 0) return Company::Others;  // it was taken before a fork
    --seats_[lane].threads;
    if (--seated_ == 0) return Company::None;
    // A scope that never closes must not keep an old peak in memory for ever.
    constexpr std::size_t kMostInnerCycles = 1024;
    const bool is_inner = std::any_of(seats_.begin(), seats_.end(), [&](const Seat& seat) {
      return seat.threads != 0 && seat.first_entry < seats_[lane].first_entry &&
             entries_ - seat.first_entry <= kMostInnerCycles;
    });
    return is_inner ? Company::LongerCycle : Company::Others;
  }

  const Settings& settings_;
  std::atomic<Pool*> pool_ = nullptr;
  std::shared_ptr<Pager> pager_;  // null without a budget

  ForkSafeLock lock_{LockRank::Placement};  // guards the rest
  std::vector<Seat> seats_;
  std::atomic<std::size_t> seated_ = 0;  // may be read without it
  ProcessStamp seated_in_;
  std::size_t entries_ = 0;
  std::vector<Pool::Handle> pools_;  // inherited ones stay, because another thread may be looking
};

}  // namespace

std::unique_ptr<Placement> make_adaptive_placement(const Settings& settings) {
  return std::make_unique<AdaptivePlacement>(settings);
}

}  // namespace tenure::detail
