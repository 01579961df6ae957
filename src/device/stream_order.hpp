#pragma once

#include <tenure/device/context.hpp>
#include <tenure/device/gpu.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fork.hpp"
#include "device/cuda/device.hpp"

namespace tenure::detail {

/// Orders the reuse of addresses after the work that was queued on their last block. Thread-safe.
///
/// A free records an event on each stream that used the block, and whoever gets those addresses
/// next waits for the events of the others: a stream on the GPU, or for pinned memory the host. So
/// addresses are safe to hand out at once, to any stream. A block that
/// only the default stream used costs no driver call: that stream always exists, so its event can
/// be recorded when another one needs it.
class StreamOrder {
 public:
  explicit StreamOrder(Context context) noexcept : context_(context) {}
  ~StreamOrder();

  /// Throws ScopeError unless the current stream can have a block. Call before placing one, which
  /// may wait for the device, and so would ruin a capture.
  void check_current_stream() const;
  /// Makes a new block safe for the current stream. If it throws, the block must be freed.
  void begin_use(const void* block, std::size_t bytes);
  /// `address` is anywhere in a live block. Without a stream, its reuse waits for the whole device.
  void add_use(const void* address, std::optional<Stream> stream);
  /// Call before the addresses can be handed out again. Returns whether the next block there might
  /// have to wait for another stream than this one's own.
  bool end_use(const void* block, std::size_t bytes) noexcept;
  /// For such a block, whose addresses have not been handed out since: whether that wait is over.
  [[nodiscard]] bool have_others_finished(const void* block) noexcept;

  [[nodiscard]] std::size_t device_waits() const noexcept { return device_waits_; }

 private:
  struct Use {
    std::optional<Stream> stream;
    bool is_first;  // a GPU block without such a use began on the default stream
  };
  struct Mark {
    std::shared_ptr<CUevent_st> event;
    cuda::StreamId stream;              // not its handle, which a later stream may get
    bool is_of_another_stream = false;  // than the one that the block began on
  };
  struct Freed {
    std::uintptr_t end;
    std::vector<Mark> marks;
  };

  [[nodiscard]] bool is_on_gpu() const noexcept { return context_.type() == DeviceType::Gpu; }
  // These two let go of the lock while they wait.
  void wait_for_whole_device(std::unique_lock<ForkSafeLock>& guard);
  /// Forgets the marks too, and returns how many bytes had any.
  std::size_t wait_for_marks(std::uintptr_t begin, std::uintptr_t end, Stream stream,
                             std::unique_lock<ForkSafeLock>& guard);
  void wait_for(const cuda::Device& device, const Mark& mark, Stream stream) const;
  void split_at(std::uintptr_t address);
  Mark mark(const cuda::Device& device, Stream stream);

  Context context_;
  std::atomic<std::size_t> device_waits_ = 0;
  ForkSafeLock lock_{LockRank::Leaf};  // guards the rest
  bool has_served_default_ = false;
  /// Whether `freed_` misses some work, so that the next block must wait for the whole device.
  bool has_unmarked_work_ = false;
  std::size_t frees_ = 0;  // that left work for the next block to wait for
  std::size_t events_ = 0;
  std::vector<CUevent_st*> spare_events_;  // with room for all
  std::multimap<std::uintptr_t, Use> uses_;
  std::map<std::uintptr_t, Freed> freed_;  // disjoint
};

}  // namespace tenure::detail
