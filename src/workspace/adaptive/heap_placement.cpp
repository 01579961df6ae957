#include "workspace/adaptive/heap_placement.hpp"

#include <mutex>
#include <utility>

#include "base/fork.hpp"
#include "workspace/adaptive/recent_peak.hpp"
#include "workspace/adaptive/young_bytes.hpp"
#include "workspace/ledger.hpp"
#include "workspace/lone_memory.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

/// Shared with the blocks, which may outlive the workspace.
struct Accounts {
  explicit Accounts(const Settings& settings)
      : recorder(settings.recorder), ledger(settings.configuration.limit_bytes) {}

  std::shared_ptr<Recorder> recorder;
  ForkSafeLock lock{LockRank::Pool};
  Ledger ledger;
  YoungBytes young;
  RecentPeak recent;
  std::size_t cycles = 0;
};

/// Owns itself until it is freed.
class LoneBlock final : public Owner {
 public:
  LoneBlock(std::shared_ptr<Accounts> accounts, Occupancy::Note note, const Settings& settings,
            std::size_t alignment)
      : accounts_(std::move(accounts)),
        note_(note),
        memory_(settings, note.requested, alignment, *this) {}

  [[nodiscard]] void* data() const noexcept { return memory_.data(); }

  std::size_t size_of(const void* block) noexcept override {
    return block == data() ? note_.requested : 0;
  }

  bool take_back(void* block) noexcept override {
    if (block != data()) return false;
    {
      const std::lock_guard guard(accounts_->lock);
      accounts_->ledger.refund(note_.requested);
      accounts_->young.remove(note_);
      if (accounts_->recorder) accounts_->recorder->freed(block);
    }
    delete this;
    return true;
  }

 private:
  std::shared_ptr<Accounts> accounts_;
  Occupancy::Note note_;
  LoneMemory memory_;
};

class HeapPlacement final : public Placement {
 public:
  explicit HeapPlacement(const Settings& settings)
      : settings_(settings), accounts_(std::make_shared<Accounts>(settings)) {
    LoneMemory::prepare(settings);
  }

  std::size_t enter(CallSite /*site*/) override { return 0; }

  void leave(std::size_t /*lane*/) noexcept override {
    const std::lock_guard guard(accounts_->lock);
    accounts_->recent.push(accounts_->ledger.end_cycle());
    ++accounts_->cycles;
  }

  void* allocate(std::size_t bytes, std::size_t alignment, std::size_t /*lane*/) override {
    const std::lock_guard guard(accounts_->lock);
    const Occupancy::Note note{bytes, static_cast<std::uint32_t>(accounts_->cycles)};
    if (!accounts_->ledger.promise(bytes)) {
      settings_.throw_over_limit(bytes, accounts_->ledger.live(), "");
    }
    try {
      const auto* const block = new LoneBlock(accounts_, note, settings_, alignment);
      accounts_->ledger.charge(bytes);
      accounts_->young.add(note);
      if (accounts_->recorder)
        accounts_->recorder->made(block->data(), bytes, {.is_spilled = true});
      return block->data();
    } catch (...) {
      accounts_->ledger.cancel(bytes);
      throw;
    }
  }

  std::shared_ptr<Lease> lease(std::size_t bytes, std::size_t lane) override {
    return lease_freeable(*this, bytes, settings_.configuration.alignment, lane);
  }

  std::size_t cycle_peak() override { return accounts_->ledger.cycle_peak(); }

  WorkspaceStats stats() override {
    const std::lock_guard guard(accounts_->lock);
    const Ledger& ledger = accounts_->ledger;
    const std::size_t young = accounts_->young.in(static_cast<std::uint32_t>(accounts_->cycles));
    return {.cycles = accounts_->cycles,
            .live_bytes = ledger.live(),
            .peak_live_bytes = ledger.peak(),
            .last_cycle_bytes = accounts_->recent.newest(),
            .floor_bytes = std::max(accounts_->recent.peak(), ledger.cycle_peak()),
            .outlived_bytes = ledger.live() - young,
            .resident_bytes = ledger.live(),
            .spilled_bytes = ledger.live()};
  }

 private:
  const Settings& settings_;
  std::shared_ptr<Accounts> accounts_;
};

}  // namespace

std::unique_ptr<Placement> make_heap_placement(const Settings& settings) {
  return std::make_unique<HeapPlacement>(settings);
}

}  // namespace tenure::detail
