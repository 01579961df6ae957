#include "workspace/adaptive/debug_placement.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/align.hpp"
#include "base/fork.hpp"
#include "device/gpu_bytes.hpp"
#include "workspace/common/ledger.hpp"
#include "workspace/common/standalone_buffer.hpp"
#include "workspace/common/young_bytes.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

/// Shared with the blocks, which may outlive the workspace.
struct Accounts {
  explicit Accounts(Settings workspace_settings)
      : settings(std::move(workspace_settings)), ledger(settings.configuration.limit_bytes) {}

  const Settings settings;
  ForkSafeLock lock{LockRank::LargeHeap};  // guards the rest
  Ledger ledger;
  YoungBytes young;
  std::size_t cycles = 0;
};

/// Owns itself until it is freed.
class StandaloneBlock final : public Owner {
 public:
  static void* make(const std::shared_ptr<Accounts>& accounts, const Request& request) {
    const Settings& settings = accounts->settings;
    std::unique_lock guard(accounts->lock);
    if (request.bytes > accounts->ledger.room()) {
      settings.throw_over_limit(request.bytes, accounts->ledger.live(), "");
    }
    const BlockNote note{request.bytes, static_cast<std::uint32_t>(accounts->cycles)};
    auto* const block = new StandaloneBlock(accounts, note, request.alignment);
    void* const data = block->buffer_.data();
    accounts->ledger.charge(request.bytes);
    accounts->young.add(note);
    if (settings.recorder) settings.recorder->made(data, request.bytes, {.is_spilled = true});
    guard.unlock();
    if (request.is_zeroed) {
      block->fill_or_free(
          [&] { zero_bytes(*settings.configuration.context, data, request.bytes); });
    }
    return data;
  }

  std::size_t size_of(const void* block) noexcept override {
    return block == buffer_.data() ? note_.requested : 0;
  }

  bool take_back(void* block) noexcept override {
    if (block != buffer_.data()) return false;
    {
      const std::lock_guard guard(accounts_->lock);
      accounts_->ledger.refund(note_.requested);
      accounts_->young.remove(note_);
      if (accounts_->settings.recorder) accounts_->settings.recorder->freed(block);
    }
    delete this;
    return true;
  }

  /// It always moves, so that a use of the old address is caught.
  void* reallocate(void* block, std::size_t bytes) override {
    if (block != buffer_.data()) return nullptr;
    const Settings& settings = accounts_->settings;
    if (bytes > kMaxBytes) settings.throw_beyond_any_machine(bytes);
    void* const copy = make(accounts_, {bytes, settings.configuration.alignment});
    static_cast<StandaloneBlock*>(owner_of(copy))->fill_or_free([&] {
      copy_bytes_within(*settings.configuration.context, copy, block,
                        std::min(bytes, note_.requested));
    });
    take_back(block);
    return copy;
  }

 private:
  StandaloneBlock(std::shared_ptr<Accounts> accounts, BlockNote note, std::size_t alignment)
      : accounts_(std::move(accounts)),
        note_(note),
        buffer_(accounts_->settings, note.requested, alignment, *this) {}

  template <class Write>
  void fill_or_free(Write write) {
    try {
      write();
    } catch (...) {
      take_back(buffer_.data());
      throw;
    }
  }

  std::shared_ptr<Accounts> accounts_;
  BlockNote note_;
  StandaloneBuffer buffer_;
};

class DebugPlacement final : public Placement {
 public:
  explicit DebugPlacement(const Settings& settings)
      : accounts_(std::make_shared<Accounts>(settings)) {
    StandaloneBuffer::prepare(settings);
  }

  std::size_t enter(CallSite /*site*/) override { return 0; }

  void leave(std::size_t /*entry*/) noexcept override {
    const std::lock_guard guard(accounts_->lock);
    accounts_->ledger.end_cycle();
    ++accounts_->cycles;
  }

  void* allocate(const Request& request) override {
    return StandaloneBlock::make(accounts_, request);
  }

  std::size_t cycle_peak() override {
    const std::lock_guard guard(accounts_->lock);
    return accounts_->ledger.cycle_peak();
  }

  WorkspaceStats stats() override {
    const std::lock_guard guard(accounts_->lock);
    const Ledger& ledger = accounts_->ledger;
    const std::size_t young = accounts_->young.in(static_cast<std::uint32_t>(accounts_->cycles));
    return {.cycles = accounts_->cycles,
            .live_bytes = ledger.live(),
            .peak_live_bytes = ledger.peak(),
            .last_cycle_bytes = ledger.last_cycle_peak(),
            .floor_bytes = ledger.floor(),
            .outlived_bytes = ledger.live() - young,
            .resident_bytes = ledger.live(),
            .spilled_bytes = ledger.live()};
  }

 private:
  std::shared_ptr<Accounts> accounts_;
};

}  // namespace

std::unique_ptr<Placement> make_debug_placement(const Settings& settings) {
  return std::make_unique<DebugPlacement>(settings);
}

}  // namespace tenure::detail
