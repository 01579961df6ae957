#include "preload/cap/handover.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <exception>
#include <mutex>
#include <vector>

#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_functions.hpp"
#include "swap/give_up.hpp"
#include "swap/own_process.hpp"
#include "swap/uninterrupted.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

/// Threads count their visits apart, so that they do not slow each other down.
struct alignas(64) Visitors {
  std::atomic<int> count = 0;
};
constinit std::array<Visitors, 16> all_visitors;
constinit std::atomic<unsigned> visiting_threads = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local Visitors* own_visitors = nullptr;
constinit std::atomic<bool> is_closed_to_visits = false;

/// The promised bytes may rise to this before the process has to be measured again, and other
/// memory lowers it. Every thread compares the total with it, so each one that has added to the
/// promises waits for a measurement that another has begun.
constinit std::atomic<std::ptrdiff_t> ceiling = 0;
constinit std::atomic<std::size_t> last_promised = 0;
/// No less than the promised bytes that are not resident. A census makes it exact.
constinit std::atomic<std::size_t> untouched_at_most = 0;
constinit detail::Mutex measuring;  // held for a measurement before the handover, and for that

std::size_t promised_bytes() noexcept {
  return detail::resident_bytes_in_workspaces() + promised_file_bytes();
}

/// Returns the promised bytes.
std::size_t count_new_promises() noexcept {
  const std::size_t promised = promised_bytes();
  if (promised != last_promised.load(std::memory_order_relaxed)) {
    untouched_at_most += promised - std::min(promised, last_promised.exchange(promised));
  }
  return promised;
}

bool is_under_ceiling(std::size_t promised) noexcept {
  return static_cast<std::ptrdiff_t>(promised) <= ceiling.load(std::memory_order_relaxed);
}

/// The other processes of a container are not told of the margin, so there it is small.
void renew_ceiling(std::size_t promised, std::ptrdiff_t spare_bytes) noexcept {
  const std::ptrdiff_t most = process_cap->container() != nullptr ? 2 << 20 : 64 << 20;
  const std::ptrdiff_t margin = std::clamp<std::ptrdiff_t>(spare_bytes / 4, 512 << 10, most);
  const bool is_refused = spare_bytes < 0 && swapper() == nullptr;
  ceiling = is_refused ? -1 : static_cast<std::ptrdiff_t>(promised) + margin;
}

Condition measure_promises() noexcept {
  const std::size_t promised = count_new_promises();
  const detail::SwapUse use{.held_bytes = promised, .live_bytes = promised};
  return {process_cap->measure(use, std::min(untouched_at_most.load(), promised)), use};
}

void take_census_of_promises() noexcept {
  untouched_at_most = 0;
  last_promised = promised_bytes();
  std::size_t resident = 0;
  detail::frame_owners.for_each_set([&](std::uintptr_t frame) {
    resident += detail::take_census({frame, detail::kFrameBytes}).resident_bytes;
  });
  untouched_at_most += last_promised - std::min(last_promised.load(), resident);
}

/// Each step costs more than the one before, and is taken only if that was not enough. Call with
/// the lock.
Condition make_room_without_paging(std::size_t wanted_bytes) noexcept {
  const auto wanted = static_cast<std::ptrdiff_t>(std::min(wanted_bytes, detail::kMaxBytes));
  Condition now = measure_promises();
  if (now.standing.spare_bytes < wanted) {
    if (detail::ContainerShare* const container = process_cap->container()) container->refresh();
    take_census_of_promises();
    now = measure_promises();
    // With next to nothing to spare, the next census would come at once.
    const auto margin = static_cast<std::ptrdiff_t>(process_cap->bytes() / 128);
    if (now.standing.spare_bytes < wanted + margin) {
      release_idle_pages();
      next().malloc_trim(0);
      take_census_of_promises();
      now = measure_promises();
      now.standing.spare_bytes -= margin;
    }
  }
  renew_ceiling(now.use.held_bytes, now.standing.spare_bytes);
  return now;
}

/// Call with the lock.
void start_swapper() noexcept try {
  is_closed_to_visits = true;
  for (const Visitors& visitors : all_visitors) {
    while (visitors.count != 0) sched_yield();
  }
  release_idle_pages();
  const std::vector<detail::Extent> blocks = workspace_blocks();
  auto* const made =
      new detail::Swapper(*process_cap, process_cap->directory(), process_cap->bytes());
  replace_workspace();
  process_swapper = made;  // first, because threads fault as soon as a frame is closed
  made->adopt_blocks(blocks);
  hand_over_mapped_files(*made);
  ceiling = -1;
  is_closed_to_visits = false;
} catch (const std::exception& error) {
  detail::give_up("tenure: ended the process, which has to page and cannot: {}",
                  in_words_of_command(error));
}

}  // namespace

WorkspaceVisit::WorkspaceVisit() noexcept {
  if (own_visitors == nullptr)
    own_visitors = &all_visitors[visiting_threads++ % all_visitors.size()];
  std::atomic<int>& count = own_visitors->count;
  for (;;) {
    if (swapper() != nullptr && !is_closed_to_visits) return;
    ++count;
    // A signal handler that has interrupted a visit must not wait for that to end.
    if ((!is_closed_to_visits && swapper() == nullptr) || detail::may_hold_locks) break;
    --count;
    sched_yield();
  }
  visitors_ = &count;
}

WorkspaceVisit::~WorkspaceVisit() {
  if (visitors_ != nullptr) --*visitors_;
}

bool has_room_for_promises() noexcept {
  return is_under_ceiling(count_new_promises()) || has_room_for(0);
}

void note_promises() noexcept {
  if (is_cap_on() && !detail::may_hold_locks && !has_room_for_promises()) hand_over();
}

bool has_room_for(std::size_t bytes) noexcept {
  Condition now{};
  {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(measuring);
    if (swapper() != nullptr) return false;
    now = make_room_without_paging(bytes);
  }
  watch_if_needed(now);
  return now.standing.spare_bytes >=
         static_cast<std::ptrdiff_t>(std::min(bytes, detail::kMaxBytes));
}

void note_other_memory(std::size_t bytes) noexcept {
  ceiling -= static_cast<std::ptrdiff_t>(std::min(bytes, detail::kMaxBytes));
  if (!is_under_ceiling(promised_bytes())) watch_if_needed(follow_cap());
}

void hand_over() noexcept {
  {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(measuring);
    if (swapper() != nullptr) return;
    start_swapper();
  }
  start_cap_threads();
}

std::size_t held_bytes() noexcept {
  return swapper() != nullptr ? swapper()->stats().use.held_bytes : promised_bytes();
}

Condition follow_cap() noexcept {
  const detail::Uninterrupted uninterrupted;
  {
    const std::lock_guard guard(measuring);
    if (swapper() == nullptr) {
      const Condition now = make_room_without_paging(0);
      const bool could_page = now.use.held_bytes > detail::kFrameBytes;
      if (now.standing.spare_bytes >= 0 || !could_page) return now;
      start_swapper();
    }
  }
  const detail::SwapUse use = swapper()->follow_limit();
  const Condition now{process_cap->measure(use, 0), use};
  renew_ceiling(promised_bytes(), now.standing.spare_bytes);
  return now;
}

void hold_handover() noexcept { measuring.lock(); }

void release_handover(bool is_child) noexcept {
  if (is_child) {
    for (Visitors& visitors : all_visitors) visitors.count = 0;
    ceiling = -1;
  }
  measuring.unlock();
}

}  // namespace tenure::preload
