#include "workspace/common/registry.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <new>

#include "base/fork.hpp"

namespace tenure::detail {
namespace {

struct RegistrationList {
  ForkSafeLock lock{LockRank::Registry};
  LinkedList<Registration> entries;
};

/// Null until the first workspace is made.
constinit std::atomic<RegistrationList*> registrations = nullptr;

}  // namespace

Registration::Registration(Placement& placement, Context context)
    : placement_(placement), context_(context) {
  auto& all = process_wide<RegistrationList>();
  registrations = &all;
  const std::lock_guard guard(all.lock);
  all.entries.push_front(*this);
}

Registration::~Registration() {
  RegistrationList& all = *registrations;
  const std::lock_guard guard(all.lock);
  all.entries.erase(*this);
}

template <class Visit>
void Registration::for_each(Visit visit) noexcept {
  RegistrationList* const all = registrations;
  if (all == nullptr) return;
  const std::lock_guard guard(all->lock);
  all->entries.for_each(visit);
}

void Registration::trim_all(Context context) noexcept {
  for_each([&](const Registration& entry) {
    if (entry.context_ == context) entry.placement_.trim();
  });
}

void Registration::prepare_all_for_fork() noexcept {
  for_each([](const Registration& entry) { entry.placement_.prepare_for_fork(); });
}

void Registration::offer_blocks_for_sharing() noexcept {
  static constinit std::atomic<bool> has_offered = false;
  if (has_offered.exchange(true)) return;
  auto* const offer =
      reinterpret_cast<OfferBlocks*>(dlsym(RTLD_DEFAULT, "tenure_detail_offer_blocks"));
  offer != nullptr ? offer(list_blocks) : (void)dlerror();
}

/// A thread that forks holds the lock while it waits for the caller.
bool Registration::list_blocks(TakeBlock* take, void* taker) noexcept try {
  RegistrationList& all = *registrations;
  const std::unique_lock guard(all.lock, std::try_to_lock);
  if (!guard) return false;
  all.entries.for_each([&](const Registration& entry) {
    if (entry.context_ != Context()) return;
    for (const Extent block : entry.placement_.large_blocks())
      take(taker, block.address, block.bytes);
  });
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

std::optional<Seconds> Registration::poll_all(const Observation& seen) noexcept {
  std::optional<Seconds> shortest;
  for_each([&](const Registration& entry) {
    if (const std::optional<Seconds> wait = entry.placement_.poll(seen)) {
      shortest = std::min(shortest.value_or(*wait), *wait);
    }
  });
  return shortest;
}

}  // namespace tenure::detail
