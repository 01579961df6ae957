#include "workspace/common/registry.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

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
