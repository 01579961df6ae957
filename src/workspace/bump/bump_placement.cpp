#include "workspace/bump/bump_placement.hpp"

#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "device/gpu_bytes.hpp"
#include "workspace/common/standalone_buffer.hpp"

namespace tenure::detail {

BumpPlacement::BumpPlacement(const Settings& workspace_settings, BumpCursor& workspace_cursor)
    : settings(workspace_settings),
      cursor(workspace_cursor),
      poisoner(*settings.configuration.context),
      backing_(settings.open_backing()),
      sizing_(settings.configuration, backing_->existing_bytes()) {
  StandaloneBuffer::prepare(settings);
  cursor.alignment_mask = settings.configuration.alignment - 1;
  prepare_buffer();
}

std::size_t BumpPlacement::enter(CallSite site) {
  const std::lock_guard guard(lock);
  if (is_open() && scope_opener_.lost(cursor.thread)) close();
  if (is_open()) {
    throw ScopeError(settings.describe(
        "a bump workspace is open on another thread; give each thread its own, or use an adaptive "
        "one"));
  }
  prepare_buffer_or_less();
  begin_cycle(site);
  scope_opener_ = {};
  cursor.thread = std::this_thread::get_id();
  return 0;
}

void BumpPlacement::leave(std::size_t /*entry*/) noexcept {
  const std::lock_guard guard(lock);
  close();
}

void BumpPlacement::close() noexcept {
  sizing_.end_cycle(end_cycle());
  cursor.thread = std::thread::id();
}

void BumpPlacement::initialize() {
  const std::lock_guard guard(lock);
  sizing_.learn(usage().cycle_peak);
  if (!is_open()) prepare_buffer_or_less();
}

void BumpPlacement::trim() noexcept {
  std::unique_lock guard(lock);
  if (!buffer_ || is_open()) return;
  const std::size_t cycles_before = cycles();
  if (const Usage now = usage(); now.live != now.spilled) return;
  if (const std::shared_ptr<const Backing> backing = backing_; is_shared()) {
    const Unlocked unlocked(guard);
    if (!backing->wait_for_device()) return;
  }
  if (buffer_ && !is_open() && cycles() == cycles_before) buffer_->release();
}

void* BumpPlacement::zeroed_if_asked(void* block, const Request& request) const {
  if (request.is_zeroed) zero_bytes(*settings.configuration.context, block, request.bytes);
  return block;
}

WorkspaceStats BumpPlacement::stats() {
  const std::lock_guard guard(lock);
  const Usage now = usage();
  const std::size_t peak = std::max(sizing_.peak(), now.cycle_peak);
  return {.cycles = sizing_.cycles(),
          .live_bytes = now.live,
          .peak_live_bytes = peak,
          .last_cycle_bytes = sizing_.last_cycle(),
          .floor_bytes = peak,
          .outlived_bytes = now.outlived,
          .resident_bytes = (buffer_ ? buffer_->resident_bytes() : 0) + now.spilled,
          .capacity_bytes = sizing_.capacity(),
          .spilled_bytes = now.spilled,
          .used_bytes = now.offset};
}

std::size_t BumpPlacement::cycle_peak() {
  const std::lock_guard guard(lock);
  return is_open() ? usage().cycle_peak : usage().live;
}

std::span<std::byte> BumpPlacement::usable_buffer() const noexcept {
  if (!buffer_ || is_inherited() || settings.configuration.debug != DebugMode::Disabled) return {};
  return {buffer_->data(), buffer_->size()};
}

void BumpPlacement::check_may_spill(std::size_t bytes, std::size_t padded,
                                    std::string_view obstacle) const {
  const WorkspaceConfiguration& configuration = settings.configuration;
  if (std::get<BumpOptions>(configuration.placement).spill != SpillPolicy::Fail ||
      configuration.debug != DebugMode::Disabled) {
    return;
  }
  throw OutOfMemory(settings.describe(fmt::format(
      "cannot allocate {} bytes ({} with padding) at offset {} of {}, because {}; raise "
      "`initial_bytes`, or choose a SpillPolicy other than Fail",
      bytes, padded, usage().offset, buffer_ ? buffer_->size() : 0,
      is_inherited() ? "the parent process shares the buffer until the next entry" : obstacle)));
}

bool BumpPlacement::is_inherited() const noexcept {
  return is_shared() && backing_opener_.is_inherited();
}

void BumpPlacement::prepare_buffer_or_less() {
  const std::size_t previous = buffer_ ? buffer_->size() : 0;
  while (true) {
    try {
      return prepare_buffer();
    } catch (const OutOfMemory&) {
      buffer_.reset();
      sizing_.back_off(previous);
    }
  }
}

void BumpPlacement::prepare_buffer() {
  if (is_inherited()) {
    backing_ = backing_->make_separate();
    backing_opener_ = {};
    buffer_.reset();
  }
  if (sizing_.capacity() == 0) return;
  if (!buffer_ || buffer_->size() != sizing_.capacity()) {
    buffer_.reset();  // first, so that the two are never held together
    buffer_ = std::make_shared<Buffer>(*backing_, sizing_.capacity(), poisoner);
  }
  buffer_->commit();
}

}  // namespace tenure::detail
