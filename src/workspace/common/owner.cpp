#include "workspace/common/owner.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "base/align.hpp"
#include "base/fatal.hpp"
#include "base/fork.hpp"

namespace tenure::detail {
namespace {

struct HeapClaims {
  struct Claim {
    std::size_t bytes;
    Owner* owner;
  };
  ForkSafeLock lock{LockRank::Leaf};
  std::map<std::uintptr_t, Claim, std::greater<>> by_address;
};

struct ScopedOwner final : Owner {
  bool take_back(void* /*block*/) noexcept override { return true; }
  std::size_t size_of(const void* /*block*/) noexcept override { return 0; }
  void* reallocate(void* /*block*/, std::size_t /*bytes*/) override { return nullptr; }
};

}  // namespace

constinit PointerMap<Owner> frame_owners;
constinit std::atomic<std::size_t> heap_claim_count = 0;

Owner* heap_owner_of(std::uintptr_t address) noexcept {
  auto& claims = process_wide<HeapClaims>();
  const std::lock_guard guard(claims.lock);
  const auto below = claims.by_address.lower_bound(address);
  const bool inside =
      below != claims.by_address.end() && address - below->first < below->second.bytes;
  return inside ? below->second.owner : nullptr;
}

bool try_free(void* block) noexcept {
  if (block == nullptr) return true;
  Owner* const owner = owner_of(block);
  return owner != nullptr && owner->take_back(block);
}

void free_or_abort(void* block) noexcept {
  if (try_free(block)) return;
  abort_because(
      "tenure: cannot free {}, which is not a live block of any workspace; an Array or a "
      "PagedBlock frees its own block, so free it in no other way",
      block);
}

Owner& scoped_owner() noexcept {
  static constinit ScopedOwner owner;
  return owner;
}

void set_frame_owner(const std::byte* first_frame, std::size_t bytes, Owner* owner) {
  frame_owners.set({address_of(first_frame), bytes}, owner);
}

void HeapClaim::prepare() { process_wide<HeapClaims>(); }

HeapClaim::HeapClaim(const std::byte* block, std::size_t bytes, Owner& owner) : block_(block) {
  auto& claims = process_wide<HeapClaims>();
  const std::lock_guard guard(claims.lock);
  claims.by_address.emplace(address_of(block), HeapClaims::Claim{bytes, &owner});
  ++heap_claim_count;
}

HeapClaim::~HeapClaim() {
  auto& claims = process_wide<HeapClaims>();
  const std::lock_guard guard(claims.lock);
  claims.by_address.erase(address_of(block_));
  --heap_claim_count;
}

}  // namespace tenure::detail
