#include "workspace/adaptive/adaptive_memory.hpp"

#include <tenure/base/errors.hpp>

#include <algorithm>
#include <utility>

#include "base/align.hpp"
#include "base/hard_limit.hpp"
#include "device/cuda/device.hpp"
#include "device/gpu_bytes.hpp"
#include "workspace/common/registry.hpp"

namespace tenure::detail {

AdaptiveMemory::Handle AdaptiveMemory::make(std::unique_ptr<Backing> backing,
                                            const Settings& settings) {
  return adopt(new AdaptiveMemory(std::move(backing), settings, nullptr));
}

AdaptiveMemory::Handle AdaptiveMemory::make(std::unique_ptr<Backing> backing,
                                            std::shared_ptr<SharedLedger> ledger) {
  Settings unlimited = ledger->settings;
  unlimited.configuration.limit_bytes = 0;
  return adopt(new AdaptiveMemory(std::move(backing), std::move(unlimited), std::move(ledger)));
}

AdaptiveMemory::Handle AdaptiveMemory::adopt(AdaptiveMemory* memory) {
  Handle handle(memory, [](AdaptiveMemory* dropped) { dropped->abandon(); });
  handle->handle_ = handle;
  return handle;
}

AdaptiveMemory::AdaptiveMemory(std::unique_ptr<Backing> backing, Settings settings,
                               std::shared_ptr<SharedLedger> ledger)
    : settings_(std::move(settings)),
      is_shared_(!backing->traits().is_private_ram),
      shared_ledger_(std::move(ledger)),
      pool_(std::move(backing), settings_, *this) {
  const Context context = *settings_.configuration.context;
  if (cuda::is_from_driver(context)) top_ = &stream_ordered_.emplace(pool_, context);
  if (shared_ledger_) top_ = &counted_.emplace(*top_, pool_.large_heap(), *shared_ledger_);
  if (settings_.recorder) top_ = &recording_.emplace(*top_, pool_, *settings_.recorder);
  if (settings_.configuration.ram_budget != 0) top_ = &pager_.emplace(*top_, pool_, settings_);
}

void AdaptiveMemory::abandon() noexcept {
  if (pager_) pager_->abandon();
  if (pool_.abandon()) delete this;
}

template <class Attempt>
void* AdaptiveMemory::with_idle_pages_reclaimed(Attempt attempt) {
  try {
    return attempt();
  } catch (const HardLimit&) {
    throw;
  } catch (const OutOfMemory&) {
    ++retries_;
    Registration::trim_all(*settings_.configuration.context);
  }
  return attempt();
}

void* AdaptiveMemory::allocate(const Request& request) {
  return with_idle_pages_reclaimed([&] { return top_->allocate(request); });
}

bool AdaptiveMemory::take_back(void* block) noexcept {
  const FreeResult result = top_->free(block);
  if (result == FreeResult::FreedLast) delete this;
  return result != FreeResult::NotLive;
}

void* AdaptiveMemory::reallocate(void* block, std::size_t bytes) {
  const std::size_t old_bytes = top_->size_of(block);
  if (old_bytes == 0) return nullptr;
  if (bytes > kMaxBytes) settings_.throw_beyond_any_machine(bytes);
  if (is_inherited()) {
    throw ScopeError(settings_.describe(
        "a block that the parent process can see can only be freed in the child; allocate a new "
        "one, and copy it"));
  }
  if (void* const resized = with_idle_pages_reclaimed(
          [&] { return top_->resize(block, bytes, Resizing::MayMove); })) {
    return resized;
  }
  void* const copy = allocate({bytes, settings_.configuration.alignment});
  try {
    copy_bytes_within(*settings_.configuration.context, copy, block, std::min(bytes, old_bytes));
  } catch (...) {
    top_->free(copy);
    throw;
  }
  top_->free(block);
  return copy;
}

bool AdaptiveMemory::resize_in_place(void* block, std::size_t bytes) {
  return top_->size_of(block) != 0 && !is_inherited() &&
         top_->resize(block, bytes, Resizing::InPlace) != nullptr;
}

std::shared_ptr<Pager> AdaptiveMemory::pager_for(const void* block) noexcept {
  if (!pager_ || SmallHeap::owner_of(block) != nullptr) return nullptr;
  const Handle handle = handle_.lock();
  return handle ? std::shared_ptr<Pager>(handle, &*pager_) : nullptr;
}

void AdaptiveMemory::begin_cycle(bool is_alone) noexcept {
  pool_.begin_cycle(is_alone);
  if (pager_ && is_alone) pager_->begin_cycle();
}

void AdaptiveMemory::trim() noexcept {
  if (stream_ordered_) stream_ordered_->trim();
  pool_.trim();
  if (pager_) pager_->trim();
}

void AdaptiveMemory::close() noexcept {
  if (stream_ordered_) stream_ordered_->close();
  pool_.close();
  if (pager_) pager_->close();
}

WorkspaceStats AdaptiveMemory::stats() noexcept {
  WorkspaceStats stats = pool_.stats();
  if (pager_) stats.paging = pager_->stats();
  if (stream_ordered_) {
    stats.outlived_bytes -= std::min(stats.outlived_bytes, stream_ordered_->held_back().bytes);
  }
  return stats;
}

void AdaptiveMemory::add_driver_usage(DriverUsage& sum) noexcept {
  pool_.large_heap().add_driver_usage(sum);
  sum.retries += retries_;
  if (!stream_ordered_) return;
  const StreamOrderedSource::HeldBack held = stream_ordered_->held_back();
  sum.device_waits += stream_ordered_->order().device_waits();
  sum.held_back_blocks += held.blocks;
  sum.held_back_bytes += held.bytes;
}

}  // namespace tenure::detail
