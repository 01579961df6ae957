#include "preload/cap/handover.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "base/time_share.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_functions.hpp"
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
constinit std::atomic<std::size_t> last_in_workspace = 0;
/// No less than the workspace's bytes that are not resident. A census makes it exact.
constinit std::atomic<std::size_t> untouched_at_most = 0;
constinit std::atomic<bool> is_handover_ruled_out = false;

/// Held for a measurement before the handover, and for that. It guards the next two.
constinit detail::RankedMutex measuring{detail::LockRank::Handover};
/// At the last census: the mapped files, and what the program had changed of them.
constinit std::size_t counted_file_bytes = 0;
constinit std::size_t changed_file_bytes = 0;

std::size_t promised_bytes() noexcept {
  return detail::resident_bytes_in_workspaces() + promised_file_bytes();
}

/// Returns the promised bytes.
std::size_t count_new_promises() noexcept {
  const std::size_t now = detail::resident_bytes_in_workspaces();
  if (now != last_in_workspace.load(std::memory_order_relaxed)) {
    untouched_at_most += now - std::min(now, last_in_workspace.exchange(now));
  }
  return now + promised_file_bytes();
}

bool is_under_ceiling(std::size_t promised) noexcept {
  return static_cast<std::ptrdiff_t>(promised) <= ceiling.load(std::memory_order_relaxed);
}

/// The other processes of a container are not told of the margin, so there it is small.
void renew_ceiling(std::size_t promised, std::ptrdiff_t spare_bytes,
                   bool is_refused = false) noexcept {
  const std::ptrdiff_t most = process_cap->container() != nullptr ? 2 << 20 : 64 << 20;
  const std::ptrdiff_t margin = std::clamp<std::ptrdiff_t>(spare_bytes / 4, 512 << 10, most);
  ceiling = is_refused ? -1 : static_cast<std::ptrdiff_t>(promised) + margin;
}

Condition measure_promises() noexcept {
  assert(measuring.is_held());
  if (is_handover_ruled_out)
    return {process_cap->measure({.is_stuck = true}, 0), {.is_stuck = true}};
  count_new_promises();
  const std::size_t blocks = last_in_workspace;
  const std::size_t files = promised_file_bytes();
  const std::size_t unchanged =
      files - (files == counted_file_bytes ? std::min(files, changed_file_bytes) : 0);
  const detail::SwapUse use{.held_bytes = blocks + files,
                            .live_bytes = blocks + files,
                            .held_in_file_bytes = unchanged,
                            .live_in_file_bytes = unchanged};
  return {process_cap->measure(use, std::min(untouched_at_most.load(), blocks)), use};
}

void take_census_of_promises() noexcept {
  untouched_at_most = 0;
  last_in_workspace = detail::resident_bytes_in_workspaces();
  counted_file_bytes = promised_file_bytes();
  changed_file_bytes = 0;
  std::size_t resident = 0;
  detail::frame_owners.for_each_set([&](std::uintptr_t frame) {
    if (detail::frame_owners.at(frame) == &detail::scoped_owner()) {
      changed_file_bytes +=
          detail::private_pages({frame, detail::kFrameBytes}).count() * detail::kernel_page_bytes();
    } else {
      resident += detail::resident_bytes_of_frame(frame);
    }
  });
  untouched_at_most += last_in_workspace - std::min(last_in_workspace.load(), resident);
}

bool could_page(const Condition& now) noexcept { return now.use.held_bytes > detail::kFrameBytes; }

void give_back_unused_memory() noexcept {
  release_idle_pages();
  next().malloc_trim(0);
}

/// Each step costs more than the one before, and is taken only if that was not enough.
Condition make_room_without_paging(std::size_t wanted_bytes) noexcept {
  const auto wanted = static_cast<std::ptrdiff_t>(std::min(wanted_bytes, detail::kMaxBytes));
  detail::ContainerShare* const container = process_cap->container();
  // A process that has been small until now has no thread to read its cgroup.
  if (container != nullptr) container->refresh(std::chrono::milliseconds(50));
  Condition now = measure_promises();
  if (now.standing.spare_bytes < wanted && wanted == 0 && !could_page(now)) {
    // It may stay like this for the rest of its life.
    static constinit detail::TimeShare share;
    if (share.run_if_due(give_back_unused_memory)) now = measure_promises();
  } else if (now.standing.spare_bytes < wanted) {
    if (container != nullptr) container->refresh();
    take_census_of_promises();
    now = measure_promises();
    // With next to nothing to spare, the next census would come at once.
    const auto margin = static_cast<std::ptrdiff_t>(process_cap->bytes() / 128);
    if (now.standing.spare_bytes < wanted + margin) {
      give_back_unused_memory();
      take_census_of_promises();
      now = measure_promises();
      now.standing.spare_bytes -= margin;
    }
  }
  renew_ceiling(promised_bytes(), now.standing.spare_bytes,
                /*is_refused=*/now.standing.spare_bytes < 0 && could_page(now));
  return now;
}

void start_swapper() noexcept {
  assert(measuring.is_held() && swapper() == nullptr);
  if (is_handover_ruled_out) return;
  try {
    if (const char* const reason = find_unseen_access(Search::Thorough))
      throw std::runtime_error(reason);
    auto made = std::make_unique<detail::Swapper>(*process_cap, process_cap->directory(),
                                                  process_cap->bytes());
    is_closed_to_visits = true;
    for (const Visitors& visitors : all_visitors) {
      while (visitors.count != 0) sched_yield();
    }
    release_idle_pages();
    const std::vector<detail::Extent> blocks = workspace_blocks();
    made->prepare_to_adopt(blocks);
    replace_workspace();
    process_cap->note_handover();
    process_swapper = made.release();  // first, because threads fault as soon as a frame is closed
    swapper()->adopt_blocks(blocks);
    hand_over_mapped_files(*swapper());
  } catch (const std::exception& error) {
    process_cap->note_obstacle(in_words_of_command(error).data());
    is_handover_ruled_out = true;
  }
  ceiling = -1;
  is_closed_to_visits = false;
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
  if (!is_cap_on() || detail::may_hold_locks || is_confined) return;
  if (!has_room_for_promises()) hand_over();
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
  return now.use.is_stuck || now.standing.spare_bytes >=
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

void rule_out_handover() noexcept {
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(measuring);
  is_handover_ruled_out = true;
}

std::size_t held_bytes() noexcept {
  if (swapper() == nullptr) return detail::resident_bytes_in_workspaces();
  const detail::SwapUse use = swapper()->stats().use;
  return use.held_bytes - use.held_in_file_bytes;
}

Condition follow_cap() noexcept {
  const detail::Uninterrupted uninterrupted;
  {
    const std::lock_guard guard(measuring);
    if (swapper() == nullptr) {
      const Condition now = make_room_without_paging(0);
      if (now.standing.spare_bytes >= 0 || !could_page(now)) return now;
      start_swapper();
      if (swapper() == nullptr) return make_room_without_paging(0);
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
