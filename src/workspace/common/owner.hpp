#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "base/align.hpp"
#include "device/address_map.hpp"

namespace tenure::detail {

class Pager;
class StreamOrder;

/// Whoever takes back the blocks at some addresses. This is how a bare pointer finds its way home.
class Owner {
 public:
  /// Returns false if no live block starts at `block`. May destroy this owner.
  virtual bool take_back(void* block) noexcept = 0;
  /// The bytes that were asked for, or 0 if `take_back` would free nothing.
  [[nodiscard]] virtual std::size_t size_of(const void* block) noexcept = 0;
  /// The block's address at its new size, which is not 0, or null if no live
  /// block of an adaptive workspace starts there. If it throws, the block is as it was.
  [[nodiscard]] virtual void* reallocate(void* block, std::size_t bytes) = 0;
  /// The same for a block that must keep its address. Returns whether it could.
  [[nodiscard]] virtual bool resize_in_place(void* /*block*/, std::size_t /*bytes*/) {
    return false;
  }

  /// Takes the program's wish for huge pages under a part of a live block.
  virtual void advise_huge(const void* /*first*/, std::size_t /*bytes*/) noexcept {}

  /// Null unless the block is of a kind that can be paged.
  [[nodiscard]] virtual std::shared_ptr<Pager> pager_for(const void* /*block*/) noexcept {
    return nullptr;
  }
  /// Null unless it hands out the driver's memory again without waiting for the device.
  [[nodiscard]] virtual StreamOrder* stream_order() noexcept { return nullptr; }

 protected:
  ~Owner() = default;
};

// These three are for `owner_of`, which is inline because under `tenure run` every `free` calls it.
[[gnu::visibility("hidden")]] extern PointerMap<Owner> frame_owners;
[[gnu::visibility("hidden")]] extern std::atomic<std::size_t> heap_claim_count;
Owner* heap_owner_of(std::uintptr_t address) noexcept;

/// Null if the address is nobody's. Lock-free unless the process has a HeapClaim.
inline Owner* owner_of(const void* address) noexcept {
  if (Owner* const owner = frame_owners.at(address_of(address))) return owner;
  if (heap_claim_count.load(std::memory_order_acquire) == 0) [[likely]]
    return nullptr;
  return heap_owner_of(address_of(address));
}

/// Ignores null. Returns false if no live block starts there.
[[nodiscard]] bool try_free(void* block) noexcept;
/// The same for a destructor, which cannot throw.
void free_or_abort(void* block) noexcept;

/// The owner of blocks that die with their scope, so that freeing one does nothing.
Owner& scoped_owner() noexcept;

/// Sets, or with null clears, the owner of whole frames of a region. It can throw only for frames
/// that have never been set.
void set_frame_owner(const std::byte* first_frame, std::size_t bytes, Owner* owner);

/// Names the owner of one heap block for as long as the claim lives.
class HeapClaim {
 public:
  HeapClaim(const std::byte* block, std::size_t bytes, Owner& owner);
  HeapClaim(const HeapClaim&) = delete;
  HeapClaim& operator=(const HeapClaim&) = delete;
  ~HeapClaim();

  /// Call before taking any lock under which a claim will be made.
  static void prepare();

 private:
  const std::byte* block_;
};

}  // namespace tenure::detail
