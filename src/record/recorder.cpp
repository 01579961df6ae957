#include "record/recorder.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <string_view>

#include "base/clock.hpp"
#include "device/machine.hpp"

namespace tenure::detail::journal {
namespace {

/// From here on, a block counts by what is resident.
constexpr std::size_t kLeastRegionBytes = std::size_t{16} << 20;
/// A process with less is a shell or a tool.
constexpr std::size_t kLeastNotableBytes = std::size_t{4} << 20;
/// For a process that has no thread to take them.
constexpr std::uint64_t kLongestSampleMs = 1500;
constexpr std::uint64_t kShortestSampleMs = 4;

}  // namespace

Recorder::Recorder(const std::string& folder, const Header& first,
                   std::optional<PythonStack> python)
    : started_ms_(milliseconds_of(CLOCK_MONOTONIC_COARSE)),
      python_(std::string_view(first.title.data()).starts_with("python") ? python : std::nullopt),
      meter_(first.is_forked != 0),
      file_(folder, first),
      sites_(file_, python) {}

std::uint64_t Recorder::now_ms() const noexcept {
  return milliseconds_of(CLOCK_MONOTONIC_COARSE) - started_ms_;
}

/// Python frees the frames of other threads when it ends. That needs this lock wherever it unmaps
/// anything, so a walk that has begun can finish.
bool Recorder::is_frozen() noexcept {
  if (python_ && !is_frozen_) {
    const bool is_running = python_->is_running();
    is_frozen_ = has_python_run_ && !is_running;
    has_python_run_ = is_running;
    if (is_frozen_) file_.header().updated_ms = now_ms();
  }
  return is_frozen_;
}

void Recorder::count(const Charge& old, const Charge& made) noexcept {
  const std::uint64_t now = now_ms();
  counts_.replace(old, made, now);
  const Header& header = file_.header();
  const bool has_grown =
      header.live_bytes >= header.peak_bytes &&
      header.live_bytes > in_bytes(header.latest.recorded) / 16 * 17 + kLeastNotableBytes;
  if (now >= sampled_ms_ + (has_grown ? kShortestSampleMs : kLongestSampleMs))
    is_sample_due_.store(true, std::memory_order_relaxed);
  if (header.live_bytes > 2 * kLeastNotableBytes)
    is_worth_watching_.store(true, std::memory_order_relaxed);
}

Charge Recorder::take_block_locked(std::uintptr_t block) noexcept {
  const Charge charge = blocks_.take(block).value_or(Charge());
  return charge.bytes >= kLeastRegionBytes ? regions_.take(block, now_ms()).value_or(Charge())
                                           : charge;
}

void Recorder::add_block(Kind kind, Extent block, std::size_t counted_bytes, const void* caller,
                         const Charge& replaced) noexcept try {
  std::unique_lock guard(lock_);
  if (is_frozen()) return;
  const Charge charge{.site = sites_.find(kind, caller, guard),
                      .blocks = static_cast<std::uint32_t>(counted_bytes / block.bytes),
                      .bytes = counted_bytes};
  // Its free was not seen, as in a signal handler.
  if (LiveBlocks::may_have(pointer_to(block.address))) count(take_block_locked(block.address), {});
  if (counted_bytes >= kLeastRegionBytes) regions_.add(block, charge, now_ms());
  blocks_.add(block.address, charge);
  if (kind == Kind::Large) counts_.note_length(charge.site, block.bytes);
  count(replaced, charge);
} catch (const std::bad_alloc&) {
  release(replaced);
}

Charge Recorder::take_block(std::uintptr_t block, bool keeps_count) noexcept {
  const std::lock_guard guard(lock_);
  if (!is_frozen()) regions_.confirm_filled(now_ms());
  const Charge charge = take_block_locked(block);
  if (charge.site != 0 && !keeps_count && !is_frozen()) count(charge, {});
  return charge;
}

void Recorder::take_object(std::uintptr_t object) noexcept {
  const std::lock_guard guard(lock_);
  const Id site = blocks_.site_of(object);
  if (site != 0 && file_.at<SiteRecord>(site).kind == Kind::Object && !is_frozen())
    count(take_block_locked(object), {});
}

void Recorder::release(const Charge& charge) noexcept {
  const std::lock_guard guard(lock_);
  if (!is_frozen()) count(charge, {});
}

void Recorder::add_mapping(Extent pages, std::size_t counted_bytes, const void* caller,
                           const Charge& replaced) noexcept try {
  std::unique_lock guard(lock_);
  if (is_frozen()) return;
  const Charge charge{sites_.find(Kind::Mapping, caller, guard), 1, counted_bytes};
  count(regions_.cut_out(pages, now_ms()), {});
  regions_.add(pages, charge, now_ms());
  count(replaced, charge);
  if (pages.bytes > 2 * kLeastNotableBytes) is_worth_watching_ = true;
} catch (const std::bad_alloc&) {
  release(replaced);
}

Charge Recorder::take_mappings(Extent pages, bool keeps_count) noexcept try {
  const std::lock_guard guard(lock_);
  if (is_frozen()) return {};
  regions_.confirm_filled(now_ms());
  const Charge charge = regions_.cut_out(pages, now_ms());
  if (charge.site != 0 && !keeps_count) count(charge, {});
  return charge;
} catch (const std::bad_alloc&) {
  return {};
}

void Recorder::note_native_call(bool is_known) noexcept try {
  const std::lock_guard guard(lock_);
  is_known && !is_frozen() ? sites_.note_native_call() : sites_.forget_native_call();
} catch (const std::bad_alloc&) {
  return;
}

void Recorder::take_sample(const Insight& insight) noexcept {
  const std::unique_lock metering(meter_lock_, std::try_to_lock);
  if (!metering) return;
  is_sample_due_ = false;
  std::optional<MemoryMeter::Reading> reading = meter_.read(insight.saved_bytes);
  const std::lock_guard guard(lock_);
  sampled_ms_ = now_ms();
  if (!reading || is_frozen()) return;
  regions_.confirm_filled(sampled_ms_);
  regions_.measure_some(sampled_ms_, insight.has_paged);

  Header& header = file_.header();
  Sample& sample = reading->sample;
  const Kibibytes copies = std::min(sample.shared, in_kibibytes(insight.copy_bytes));
  sample.anonymous += copies, sample.shared -= copies;
  sample.recorded = in_kibibytes(header.live_bytes);
  sample.spare = in_kibibytes(less(insight.pool_bytes, counts_.live_bytes(Kind::Large)) +
                              less(insight.arena_bytes, counts_.live_bytes(Kind::Object)));
  const bool is_capped = insight.cap_bytes != 0 && insight.cap_bytes < reading->limit_bytes;
  const bool is_paged = insight.cap_bytes != 0 && reading->limit == Limit::Container;
  header.limit = is_capped ? Limit::Cap : is_paged ? Limit::PagedContainer : reading->limit;
  header.limit_bytes = is_capped ? insight.cap_bytes : reading->limit_bytes;
  header.machines_kills = reading->machines_kills;
  header.samples.change(sampled_ms_, header.latest, sample);
  header.updated_ms = std::max(header.updated_ms, sampled_ms_);
  if (in_bytes(sample.anonymous) > 2 * kLeastNotableBytes) is_worth_watching_ = true;
  header.latest = sample;
}

void Recorder::freeze(Gap reason) noexcept {
  const std::lock_guard guard(lock_);
  if (reason != Gap::None) file_.header().gap = reason;
  is_frozen_ = true;
}

void Recorder::note_ending(Ending ending, int status) noexcept {
  if (!is_frozen_) file_.header().updated_ms = now_ms();
  file_.header().status = status;
  file_.header().ending = ending;
}

void Recorder::remove_if_small() noexcept {
  const ProcessMemory memory = process_memory();
  if (memory.peak_bytes != 0 && memory.peak_bytes < memory.file_bytes + kLeastNotableBytes)
    file_.remove();
}

}  // namespace tenure::detail::journal
