#pragma once

#include <cstddef>
#include <memory>

#include "base/align.hpp"
#include "device/poison.hpp"
#include "device/region.hpp"
#include "workspace/common/owner.hpp"

namespace tenure::detail {

/// The memory that a bump workspace advances through.
class Buffer {
 public:
  /// Reserves it; `commit` must follow.
  Buffer(Backing& backing, std::size_t bytes, Poisoner poisoner)
      : region_(backing.reserve(bytes, bytes)),
        size_(bytes),
        poisoner_(poisoner),
        wants_huge_pages_(backing.traits().huge_pages != HugePages::Never) {
    set_frame_owner(region_->data(), region_->size(), &scoped_owner());
    poisoner_.poison(data(), region_->size());
  }
  ~Buffer() {
    poisoner_.unpoison(data(), region_->size());
    set_frame_owner(region_->data(), region_->size(), nullptr);
  }

  /// A buffer is sized to be filled, so the frames that it covers whole are huge from the start.
  void commit() {
    if (is_committed_) return;
    region_->commit(0, size_);
    region_->advise_huge(0, align_down(size_, kFrameBytes), wants_huge_pages_);
    is_committed_ = true;
  }
  void release() noexcept {
    if (is_committed_ && region_->release(0, region_->size())) is_committed_ = false;
  }

  [[nodiscard]] std::byte* data() const noexcept { return region_->data(); }
  [[nodiscard]] const Poisoner& poisoner() const noexcept { return poisoner_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::size_t resident_bytes() const noexcept { return is_committed_ ? size_ : 0; }

 private:
  std::unique_ptr<Region> region_;
  std::size_t size_;
  Poisoner poisoner_;
  bool wants_huge_pages_;
  bool is_committed_ = false;
};

}  // namespace tenure::detail
