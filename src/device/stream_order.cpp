#include "device/stream_order.hpp"

#include <algorithm>
#include <exception>
#include <functional>
#include <mutex>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

/// Slivers that no block covers again would otherwise pile up, each with its event.
constexpr std::size_t kMostFreedRanges = std::size_t{1} << 15;

cuda::StreamId id_of(const cuda::Device& device, Stream stream) {
  cuda::StreamId id = 0;
  device.check(device->cuStreamGetId(stream.handle(), &id), "use a stream");
  return id;
}

}  // namespace

StreamOrder::~StreamOrder() {
  freed_.clear();
  if (spare_events_.empty()) return;
  try {
    const cuda::Device device(context_.device_id());
    for (CUevent_st* const event : spare_events_) device->cuEventDestroy_v2(event);
  } catch (const std::exception&) {
    return;  // the driver has gone, or is the parent's
  }
}

void StreamOrder::check_current_stream() const {
  if (is_on_gpu() && Stream::current() != Stream()) {
    cuda::Device(context_.device_id()).check_stream(Stream::current());
  }
}

void StreamOrder::begin_use(const void* block, std::size_t bytes) {
  const Stream stream = is_on_gpu() ? Stream::current() : Stream();
  std::unique_lock guard(lock_);
  try {
    if (has_unmarked_work_) wait_for_whole_device(guard);
    const std::size_t marked =
        wait_for_marks(address_of(block), address_of(block) + bytes, stream, guard);
    if (stream == Stream()) {
      has_served_default_ = true;
      return;
    }
    if (marked < bytes && has_served_default_) {
      const cuda::Device device(context_.device_id());
      wait_for(device, mark(device, Stream()), stream);
    }
    uses_.emplace(address_of(block), Use{stream, true});
  } catch (...) {
    ++frees_;
    has_unmarked_work_ = true;
    throw;
  }
}

void StreamOrder::wait_for_whole_device(std::unique_lock<ForkSafeLock>& guard) {
  const std::size_t frees_before = frees_;
  ++device_waits_;
  {
    const Unlocked unlocked(guard);
    cuda::Device(context_.device_id()).synchronize();
  }
  if (frees_ != frees_before) return;  // the wait may have missed the work on those blocks
  freed_.clear();
  has_unmarked_work_ = false;
}

void StreamOrder::add_use(const void* address, std::optional<Stream> stream) {
  if (stream && stream != Stream()) cuda::Device(context_.device_id()).check_stream(*stream);
  const std::lock_guard guard(lock_);
  const auto [first, last] = uses_.equal_range(address_of(address));
  if (std::none_of(first, last, [&](const auto& use) { return use.second.stream == stream; })) {
    uses_.emplace(address_of(address), Use{stream, false});
  }
}

bool StreamOrder::end_use(const void* block, std::size_t bytes) noexcept {
  const std::lock_guard guard(lock_);
  const std::uintptr_t end = address_of(block) + bytes;
  const auto first = uses_.lower_bound(address_of(block));
  const auto last = uses_.lower_bound(end);
  const auto any_use = [&](auto is_so) {
    return std::any_of(first, last, [&](const auto& use) { return is_so(use.second); });
  };
  const bool began_on_default = is_on_gpu() && !any_use([](Use use) { return use.is_first; });
  const bool needs_marks =
      began_on_default ? any_use([](Use use) { return use.stream != Stream(); }) : first != last;
  const bool cannot_mark = has_unmarked_work_ || freed_.size() >= kMostFreedRanges ||
                           any_use([](Use use) { return !use.stream; });
  bool has_others = false;
  if (needs_marks) ++frees_;
  if (needs_marks && cannot_mark) {
    has_unmarked_work_ = true;
  } else if (needs_marks) {
    try {
      const cuda::Device device(context_.device_id());
      const auto began =
          std::find_if(first, last, [](const auto& use) { return use.second.is_first; });
      const std::optional<Stream> home = began != last ? began->second.stream : Stream();
      Freed freed{end, {}};
      if (began_on_default) freed.marks.push_back(mark(device, Stream()));
      for (auto use = first; use != last; ++use) {
        Mark& added = freed.marks.emplace_back(mark(device, *use->second.stream));
        added.is_of_another_stream = use->second.stream != home;
        has_others |= added.is_of_another_stream;
      }
      freed_.emplace(address_of(block), std::move(freed));
    } catch (const std::exception&) {
      has_unmarked_work_ = true;
    }
  }
  uses_.erase(first, last);
  return has_others;
}

bool StreamOrder::have_others_finished(const void* block) noexcept try {
  const std::lock_guard guard(lock_);
  const auto freed = freed_.find(address_of(block));
  if (freed == freed_.end()) return true;
  const cuda::Device device(context_.device_id());
  std::vector<Mark>& marks = freed->second.marks;
  std::erase_if(marks, [&](const Mark& mark) {
    return mark.is_of_another_stream && device->cuEventQuery(mark.event.get()) == cuda::kSuccess;
  });
  return std::none_of(marks.begin(), marks.end(), std::mem_fn(&Mark::is_of_another_stream));
} catch (const std::exception&) {
  return false;
}

std::size_t StreamOrder::wait_for_marks(std::uintptr_t begin, std::uintptr_t end, Stream stream,
                                        std::unique_lock<ForkSafeLock>& guard) {
  split_at(begin);
  split_at(end);
  std::size_t marked = 0;
  for (auto range = freed_.lower_bound(begin); range != freed_.end() && range->first < end;
       range = freed_.lower_bound(begin)) {
    const auto freed = freed_.extract(range);  // its events become spare again under the lock
    marked += freed.mapped().end - freed.key();
    const Unlocked unlocked(guard);
    const cuda::Device device(context_.device_id());
    for (const Mark& mark : freed.mapped().marks) wait_for(device, mark, stream);
  }
  return marked;
}

void StreamOrder::wait_for(const cuda::Device& device, const Mark& mark, Stream stream) const {
  if (!is_on_gpu()) {
    device.check(device->cuEventSynchronize(mark.event.get()), "finish a copy");
  } else if (mark.stream != id_of(device, stream)) {
    device.check(device->cuStreamWaitEvent(stream.handle(), mark.event.get(), 0),
                 "order two streams");
  }
}

void StreamOrder::split_at(std::uintptr_t address) {
  const auto above = freed_.lower_bound(address);
  if (above == freed_.begin()) return;
  Freed& below = std::prev(above)->second;
  if (below.end <= address) return;
  freed_.emplace_hint(above, address, below);
  below.end = address;
}

StreamOrder::Mark StreamOrder::mark(const cuda::Device& device, Stream stream) {
  device.check_stream(stream);
  if (spare_events_.empty()) {
    if (spare_events_.capacity() == events_) spare_events_.reserve(2 * events_ + 16);
    CUevent_st* made = nullptr;
    device.check(device->cuEventCreate(&made, cuda::kEventWithoutTiming), "make an event");
    spare_events_.push_back(made);
    ++events_;
  }
  CUevent_st* const spare = spare_events_.back();
  spare_events_.pop_back();
  std::shared_ptr<CUevent_st> event(spare,
                                    [this](CUevent_st* used) { spare_events_.push_back(used); });
  device.record(spare, stream);
  return {std::move(event), id_of(device, stream)};
}

}  // namespace tenure::detail
