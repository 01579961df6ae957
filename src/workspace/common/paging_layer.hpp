#pragma once

#include <array>
#include <cstdint>

#include "device/extent.hpp"

namespace tenure::detail {

/// What lies beneath the pool of a process that has a cap. The pool goes on choosing addresses, and
/// calls this under its large heap's lock.
///
/// Any of the pool's memory can become *frozen*, which looks like any other, but is read from a
/// disk on its next touch. While the layer *has frames*, it also supplies the memory of every frame
/// that a large block lies on, so the pool must not move, advise or partly release any.
class PagingLayer {
 public:
  /// It can end at any time, but starts only in `LargeHeap::start_frames`.
  [[nodiscard]] virtual bool has_frames() const noexcept = 0;

  // For large blocks, in whole pages, while it has frames.

  /// Returns what is left to clear of a block that is to hold zeros.
  virtual std::array<Extent, 2> attach(Extent block, bool is_zeroed) noexcept = 0;
  virtual void resize(Extent block) noexcept = 0;
  virtual void detach(Extent block) noexcept = 0;

  /// Makes ordinary memory of whole frames in which nothing lives, with any contents.
  virtual void give_back(Extent frames) noexcept = 0;
  [[nodiscard]] virtual bool may_be_frozen(Extent memory) const noexcept = 0;
  /// Call after a frame's pages have moved, and what was left at the source has been discarded.
  virtual void note_move(std::uintptr_t source, std::uintptr_t target) noexcept = 0;

 protected:
  ~PagingLayer() = default;
};

/// Null except in the library that keeps a cap, which has one pool.
inline constinit PagingLayer* paging_layer = nullptr;

[[nodiscard]] inline bool pool_has_frames() noexcept {
  return paging_layer != nullptr && paging_layer->has_frames();
}

}  // namespace tenure::detail
