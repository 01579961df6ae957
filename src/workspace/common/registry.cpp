#include "workspace/common/registry.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/fork.hpp"

namespace tenure::detail {
namespace {

struct RegistrationList {
  ForkSafeLock lock{LockRank::Registry};
  Registration* newest = nullptr;
};

/// Null until the first workspace is made.
constinit std::atomic<RegistrationList*> registrations = nullptr;

}  // namespace

Registration::Registration(Placement& placement, Context context)
    : placement_(placement), context_(context) {
  auto& list = process_wide<RegistrationList>();
  registrations = &list;
  const std::lock_guard guard(list.lock);
  next_ = std::exchange(list.newest, this);
  if (next_ != nullptr) next_->previous_ = this;
}

Registration::~Registration() {
  RegistrationList& list = *registrations;
  const std::lock_guard guard(list.lock);
  (previous_ != nullptr ? previous_->next_ : list.newest) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

template <class Visit>
void Registration::for_each(Visit visit) noexcept {
  RegistrationList* const list = registrations;
  if (list == nullptr) return;
  const std::lock_guard guard(list->lock);
  for (Registration* entry = list->newest; entry != nullptr; entry = entry->next_) visit(*entry);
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
