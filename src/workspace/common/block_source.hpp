#pragma once

#include <cstddef>
#include <cstdint>

#include "workspace/common/block_note.hpp"
#include "workspace/common/request.hpp"

namespace tenure::detail {

enum class FreeResult {
  NotLive,
  Freed,
  /// It was the last block of an abandoned source, which the caller must now destroy.
  FreedLast,
};

/// What stays known of a block that may leave RAM.
struct SavedBlock {
  BlockNote note;
  std::uint32_t origin = 0;  ///< a recording's name for the code that made it
};

enum class Resizing { MayMove, InPlace };

/// One layer of an adaptive workspace's memory: the pool, or a feature that wraps it. Thread-safe.
class BlockSource {
 public:
  virtual ~BlockSource() = default;

  /// Null if the block does not fit the budget. Throws HardLimit if it would pass the limit.
  virtual void* allocate(const Request& request) = 0;

  /// A wrapper must touch nothing once the layer below has freed the block, because another
  /// thread may then free the last one.
  virtual FreeResult free(void* block) noexcept = 0;

  /// The bytes that were asked for, or 0 if `free` would free nothing.
  [[nodiscard]] virtual std::size_t size_of(const void* block) noexcept = 0;

  /// The address of a live block at its new size, or null if the caller has to make a copy.
  virtual void* resize(void* block, std::size_t bytes, Resizing resizing) = 0;

  // A large block can leave RAM and come back, and counts as live all the while.

  /// Call once, before the block is first evicted.
  virtual SavedBlock save(const void* block) noexcept = 0;
  /// Gives up the block's addresses and memory.
  virtual void evict(void* block) noexcept = 0;
  /// New memory for an evicted block, or null if it does not fit the budget.
  virtual void* restore(const SavedBlock& saved, bool is_last_resort) = 0;
  /// Frees a block that is evicted.
  virtual void forget(const SavedBlock& saved) noexcept = 0;
};

/// Passes every call on to the layer below, which must outlive it.
class SourceWrapper : public BlockSource {
 public:
  explicit SourceWrapper(BlockSource& below) noexcept : inner(below) {}

  void* allocate(const Request& request) override { return inner.allocate(request); }
  FreeResult free(void* block) noexcept override { return inner.free(block); }
  std::size_t size_of(const void* block) noexcept override { return inner.size_of(block); }
  void* resize(void* block, std::size_t bytes, Resizing resizing) override {
    return inner.resize(block, bytes, resizing);
  }
  SavedBlock save(const void* block) noexcept override { return inner.save(block); }
  void evict(void* block) noexcept override { inner.evict(block); }
  void* restore(const SavedBlock& saved, bool is_last_resort) override {
    return inner.restore(saved, is_last_resort);
  }
  void forget(const SavedBlock& saved) noexcept override { inner.forget(saved); }

 protected:
  BlockSource& inner;
};

}  // namespace tenure::detail
