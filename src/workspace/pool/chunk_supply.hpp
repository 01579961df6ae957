#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "workspace/pool/page_table.hpp"

namespace tenure::detail {

/// Puts the driver's memory under blocks. Not thread-safe.
///
/// Each call to the driver is slow, so memory comes in *chunks*: a power of two of frames, aligned
/// to its size, that is made, moved and released whole. Unmapping does not wait for kernels, so an
/// idle chunk is left alone until it has *settled*, which is when the device has finished all that
/// was queued before the chunk's last free.
class ChunkSupply {
 public:
  explicit ChunkSupply(PageTable& table) noexcept : table_(table) {}

  /// Makes busy pages resident. It moves settled chunks under them rather than hold more than
  /// `allowed` bytes. If it throws, it holds no more than it did.
  void fill(Extent extent, std::size_t allowed);
  /// Whether `fill` would find too few settled chunks for pages that are not busy yet, and more
  /// after a wait.
  [[nodiscard]] bool needs_wait(Extent extent, std::size_t allowed) const noexcept;
  void note_free(Extent extent) noexcept;
  /// Releases settled chunks.
  void release_down_to(std::size_t allowed) noexcept;

  /// To settle the chunks that are idle now: start an epoch, wait for the device, and settle it.
  [[nodiscard]] std::uint32_t start_epoch() noexcept { return ++epoch_; }
  void settle(std::uint32_t epoch) noexcept { settled_epoch_ = std::max(settled_epoch_, epoch); }

  [[nodiscard]] std::size_t largest_chunk() const noexcept { return largest_chunk_; }
  [[nodiscard]] std::size_t epochs() const noexcept { return epoch_; }
  [[nodiscard]] std::size_t chunks_made() const noexcept { return chunks_made_; }
  [[nodiscard]] std::size_t chunks_held() const noexcept { return chunks_.size(); }

 private:
  struct Chunk {
    std::size_t bytes = 0;
    std::uint32_t free_epoch = 0;
  };

  [[nodiscard]] std::size_t excess_with(Extent extent, std::size_t allowed) const noexcept;
  /// The settled chunks, with the best to give away last.
  [[nodiscard]] std::vector<Extent> donors() const;
  /// Returns false if it has only made room, or done nothing.
  bool move_to(std::uintptr_t frame, std::vector<Extent>& donors);
  Extent make_at(std::uintptr_t frame, std::size_t most_bytes);
  void release(Extent chunk) noexcept;

  PageTable& table_;
  std::map<std::uintptr_t, Chunk> chunks_;
  std::size_t chunks_made_ = 0;
  std::size_t largest_chunk_ = 0;  // that it has ever made
  /// What it held when the device was last found full. Beyond that, moving comes before asking.
  std::size_t most_that_fitted_ = SIZE_MAX;
  std::uint32_t epoch_ = 0;
  std::uint32_t settled_epoch_ = 0;
};

}  // namespace tenure::detail
