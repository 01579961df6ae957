#include "workspace/bump/arena.hpp"

#include <algorithm>
#include <forward_list>
#include <mutex>

#include "base/align.hpp"
#include "workspace/bump/bump_placement.hpp"
#include "workspace/common/standalone_buffer.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

class Arena final : public BumpPlacement {
 public:
  Arena(const Settings& workspace_settings, BumpCursor& workspace_cursor)
      : BumpPlacement(workspace_settings, workspace_cursor) {}

  void* allocate(const Request& request) override {
    return zeroed_if_asked(take(request.bytes, request.alignment), request);
  }

  std::shared_ptr<Lease> lease(const Request& request) override {
    if (!generation_) {
      auto generation = std::make_shared<Generation>();
      generation->workspace_name = settings.name;
      generation->cycle = cycles() + 1;
      generation->entered = entered_;
      const std::lock_guard guard(lock);
      generation_ = std::move(generation);
    }
    auto block = std::make_shared<Lease>();
    void* const data = cursor.try_advance(request.bytes);
    block->data = static_cast<std::byte*>(data != nullptr ? zeroed_if_asked(data, request)
                                                          : allocate(request));
    block->generation = generation_;
    return block;
  }

 private:
  void* take(std::size_t bytes, std::size_t alignment) {
    const std::lock_guard guard(lock);
    const std::size_t usual_alignment = settings.configuration.alignment;
    const std::size_t padded = align_up(bytes, usual_alignment);
    const std::size_t start = align_up(offset(), alignment);

    void* block = nullptr;
    const bool fits = start + padded <= usable_buffer().size();
    if (fits) {
      check_limit(start + padded - offset());
      block = base_ + start;
      poisoner.unpoison(block, bytes);
      cursor.next.store(base_ + start + padded, std::memory_order_relaxed);
    } else {
      // With the most that aligning could skip, so that a buffer learnt from this will fit it.
      const std::size_t counted = padded + alignment - usual_alignment;
      check_limit(counted);
      check_may_spill(bytes, padded, "the buffer is too small");
      block = spills_.emplace_front(settings, bytes, alignment, scoped_owner()).data();
      spilled_ += counted;
    }
    if (settings.recorder) settings.recorder->made(block, bytes, {.is_spilled = !fits});
    open_cursor();
    return block;
  }

  void begin_cycle(CallSite site) noexcept override {
    entered_ = site;
    base_ = usable_buffer().data();
    cursor.next.store(base_, std::memory_order_relaxed);
    open_cursor();
  }

  std::size_t end_cycle() noexcept override {
    const std::size_t needed = live();
    if (generation_) generation_->has_ended.store(true, std::memory_order_release);
    generation_.reset();
    if (settings.recorder) settings.recorder->freed_all();
    poisoner.poison(base_, offset());
    spills_.clear();
    spilled_ = 0;
    cursor.next.store(base_, std::memory_order_relaxed);
    return needed;
  }

  [[nodiscard]] Usage usage() const noexcept override {
    const std::size_t now = offset();
    return {
        .live = now + spilled_, .cycle_peak = now + spilled_, .spilled = spilled_, .offset = now};
  }

  [[nodiscard]] std::size_t offset() const noexcept {
    return static_cast<std::size_t>(cursor.next.load(std::memory_order_relaxed) - base_);
  }

  [[nodiscard]] std::size_t live() const noexcept { return offset() + spilled_; }

  void check_limit(std::size_t bytes) const {
    const std::size_t limit = settings.configuration.limit_bytes;
    if (limit != 0 && live() + bytes > limit) {
      settings.throw_over_limit(bytes, live(),
                                "bump blocks are padded, and live until the scope ends");
    }
  }

  /// Lets the inline path run as far as the buffer and the limit allow. A shared buffer gets no
  /// such room, because every request there must notice a fork, and nor does one that is recorded
  /// or poisoned.
  void open_cursor() noexcept {
    const WorkspaceConfiguration& configuration = settings.configuration;
    const bool is_watched = is_shared() || configuration.record || poisoner.is_on();
    std::size_t room = is_watched ? 0 : usable_buffer().size() - offset();
    if (configuration.limit_bytes != 0) {
      room =
          std::min(room, align_down(configuration.limit_bytes - live(), configuration.alignment));
    }
    cursor.end = base_ + offset() + room;
  }

  std::byte* base_ = nullptr;
  std::forward_list<StandaloneBuffer> spills_;
  std::size_t spilled_ = 0;
  CallSite entered_;
  std::shared_ptr<Generation> generation_;  // made for the cycle's first array
};

}  // namespace

std::unique_ptr<Placement> make_arena(const Settings& settings, BumpCursor& cursor) {
  return std::make_unique<Arena>(settings, cursor);
}

}  // namespace tenure::detail
