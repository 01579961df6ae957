#include "preload/cap/sharing.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/fatal.hpp"
#include "base/thread.hpp"
#include "device/machine.hpp"
#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"
#include "os/process_status.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/offered_blocks.hpp"
#include "preload/cap/polling_thread.hpp"
#include "preload/core/large_blocks.hpp"
#include "remap/frozen_memory.hpp"
#include "share/share_schedule.hpp"
#include "share/sharer.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

using detail::Extent;
using detail::less;
using detail::Seconds;

constinit detail::SharedBlocks shared_blocks;
constinit uid_t user = 0;
constinit std::atomic<bool> has_had_thread = false;  // also in an ancestor
constinit std::atomic<bool> has_mapped_copies = false;
constinit std::atomic<const char*> obstacle = nullptr;

/// What the process's threads tell each other. A forked child starts afresh.
struct Signals {
  detail::ShareSchedule schedule;
  std::atomic<bool> has_thread = false;
  std::atomic<bool> is_stopping = false;
  std::atomic<bool> has_ended = false;
  std::atomic<std::uint32_t> rounds_begun = 0;
  detail::FutexWord rounds_ended = 0;
  std::atomic<std::size_t> mapped_bytes = 0;
  std::atomic<std::size_t> charged_bytes = 0;
  std::atomic<std::size_t> freed_bytes = 0;  // of shared blocks, since the pass began
};
constinit Signals signals;

std::size_t mapped_bytes() noexcept { return less(signals.mapped_bytes, signals.freed_bytes); }

std::size_t private_bytes() noexcept {
  return less(detail::resident_bytes_in_workspaces(), mapped_bytes());
}

void note_held() noexcept {
  signals.schedule.note_held(detail::anonymous_resident_bytes() + share_index->copied_bytes());
}

class ThisProcess final : public detail::SharingProcess {
  std::vector<Extent> blocks() override {
    if (has_frames()) return {};
    std::vector<Extent> found = large_workspace_blocks();
    for (Extent& block : found) block.bytes = less(block.bytes, kPaddingBytes);
    list_offered_blocks(offered_);
    found.insert(found.end(), offered_.begin(), offered_.end());
    return found;
  }
  detail::SharedBlocks& marks() noexcept override { return shared_blocks; }

  const char* run_in_stop(
      const std::function<void(const detail::RemapGuard&)>& work) noexcept override {
    const auto note_and_work = [&](const detail::RemapGuard& guard) {
      has_mapped_copies = true;
      work(guard);
    };
    return process_cap->governor().run_in_stop(std::ref(note_and_work));
  }

  void note_copies(std::size_t mapped_bytes, std::size_t charged_bytes) noexcept override {
    process_cap->limit().note_copies(mapped_bytes, charged_bytes, /*inherited_bytes=*/SIZE_MAX);
  }

  /// They cannot be paged, so they must leave room for what is.
  [[nodiscard]] std::size_t most_copied_bytes() const noexcept override {
    return process_cap->limit().bytes() / 3 * 2;
  }

  std::vector<Extent> offered_;
};

void run_pass(detail::Sharer& sharer, detail::Sharer::Occasion occasion, Seconds now) {
  const std::size_t freed = signals.freed_bytes;
  const std::size_t private_before = private_bytes();
  const detail::Sharer::Outcome outcome = sharer.pass(occasion, now);
  signals.mapped_bytes = sharer.mapped_bytes();
  signals.freed_bytes -= freed;
  signals.charged_bytes = sharer.charged_bytes();
  process_cap->limit().note_copies(sharer.mapped_bytes(), sharer.charged_bytes(),
                                   sharer.inherited_bytes());
  signals.schedule.note_pass(occasion, outcome, private_before, sharer.mapped_bytes(),
                             share_index->has_company(), detail::read_clock(CLOCK_MONOTONIC));
  note_held();
  // One stop may fail for no lasting reason.
  if (outcome.obstacle != nullptr && outcome.obstacle != detail::kPassingObstacle)
    obstacle = outcome.obstacle;
}

/// Returns whether it was asked to stop, rather than cannot go on.
bool share_until_stopped() {
  const std::string folder = fmt::format("/proc/{}/fd", getpid());
  detail::programs_descriptors = folder.c_str();
  if (detail::largest_file_bytes() < detail::kFrameBytes)
    return obstacle = "`ulimit -f` leaves no room for a copy", false;
  ThisProcess process;
  const auto sharer = std::make_unique<detail::Sharer>(*share_index, process);
  for (bool has_rung = true; !signals.is_stopping;) {
    if (geteuid() != user) return obstacle = "it has changed its user since it started", false;
    if (user != 0 && syscall(SYS_prctl, PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) != 1)
      return obstacle = "it has closed itself to debuggers, and so to ptrace", false;
    const std::uint32_t round = ++signals.rounds_begun;
    const Seconds now = detail::read_clock(CLOCK_MONOTONIC);
    note_held();
    if (const auto occasion = signals.schedule.occasion(private_bytes(), has_rung, now))
      run_pass(*sharer, *occasion, now);
    signals.rounds_ended = round;
    detail::futex_wake_all(signals.rounds_ended);
    has_rung =
        share_index->wait(signals.schedule.longest_wait(detail::read_clock(CLOCK_MONOTONIC)));
  }
  return true;
}

std::optional<Seconds> run_thread() {
  bool may_restart = false;
  if (!detail::use_own_descriptors()) {
    obstacle = "the kernel or a sandbox refuses `close_range`, which came with Linux 5.9";
  } else if (!share_index->join()) {
    obstacle = "the job has too many processes";
  } else {
    try {
      may_restart = share_until_stopped();
    } catch (const std::exception&) {
      obstacle = "it has run out of memory or addresses";
    }
    detail::programs_descriptors = nullptr;
    share_index->leave();
  }
  signals.has_ended = !may_restart;
  signals.rounds_ended = ++signals.rounds_begun;
  detail::futex_wake_all(signals.rounds_ended);
  return std::nullopt;
}

constinit PollingThread sharing_thread("tenure-share", run_thread);

void wait_for_pass() noexcept {
  constexpr Seconds kLongestWait{0.5};
  const std::uint32_t begun = signals.rounds_begun;
  share_index->ring();
  const Seconds until = detail::read_clock(CLOCK_MONOTONIC) + kLongestWait;
  for (;;) {
    const std::uint32_t ended = signals.rounds_ended;
    const Seconds left = until - detail::read_clock(CLOCK_MONOTONIC);
    if (static_cast<std::int32_t>(ended - begun) > 0 || left <= Seconds() || signals.has_ended)
      return;
    detail::futex_wait(signals.rounds_ended, ended, left);
  }
}

}  // namespace

void start_sharing(std::uint64_t job) noexcept try {
  user = geteuid();
  share_index = new detail::ShareIndex(job);
} catch (const std::bad_alloc&) {
  detail::complain("tenure: {} shares nothing, because it has no addresses left; raise `ulimit -v`",
                   program_invocation_short_name);
}

/// Starting every large block on a frame would leave gaps in a loop's memory, so that is for what
/// is being loaded, and for blocks so large that a gap hardly matters.
detail::Request placed_for_sharing(detail::Request request) noexcept {
  constexpr std::size_t kAlwaysHugeBytes = 16 * detail::kFrameBytes;
  if (request.bytes < detail::SharedBlocks::kLeastBytes || !std::has_single_bit(request.alignment))
    return request;
  const bool is_huge = request.bytes >= kAlwaysHugeBytes ||
                       (request.bytes >= detail::kFrameBytes &&
                        signals.schedule.is_loading(private_bytes() + request.bytes));
  // Faulting in small pages, only to give them back, is the larger part of what sharing costs.
  request.wants_huge_pages = is_huge && shared_blocks.was_shared_whole(request.bytes);
  const std::size_t page_bytes = detail::kernel_page_bytes();
  if (is_huge || page_bytes > detail::kPageBytes)
    request.alignment = std::max(request.alignment, is_huge ? detail::kFrameBytes : page_bytes);
  return request;
}

void share_if_grown() noexcept {
  constexpr std::size_t kLeastBytesForAThread = std::size_t{8} << 20;
  if (obstacle.load(std::memory_order_relaxed) != nullptr) tell_obstacle_to_sharing();
  if (signals.has_ended) return;
  if (!signals.has_thread) {
    if (detail::resident_bytes_in_workspaces() < kLeastBytesForAThread && !has_offered_blocks())
      return;
    start_sharing_if_allowed();
    // The block could be full before the thread had first had a core.
    const detail::InsideTenure inside;
    if (signals.has_thread) wait_for_pass();
  } else if (signals.schedule.has_grown(private_bytes())) {
    const detail::InsideTenure inside;
    share_index->has_company() ? wait_for_pass() : share_index->ring();
  }
}

void share_if_filled(std::size_t bytes) noexcept {
  if (!signals.has_thread || signals.has_ended || !share_index->has_company() ||
      !signals.schedule.is_due_after_filling(bytes))
    return;
  const detail::InsideTenure inside;
  wait_for_pass();
}

bool may_be_shared(const void* block) noexcept {
  return shared_blocks.is_marked(detail::address_of(block));
}

void unshare_block(const void* block) noexcept {
  if (usable_size(block) < detail::SharedBlocks::kLeastBytes) return;  // the mark is a neighbour's
  shared_blocks.unmark(detail::address_of(block));
  unshare_tail(block, 0);
}

void unshare_tail(const void* block, std::size_t kept_bytes) noexcept {
  const std::size_t end = detail::align_down(usable_size(block), detail::kernel_page_bytes());
  const std::size_t first =
      detail::align_up(std::min(kept_bytes, end), detail::kernel_page_bytes());
  if (first == end) return;
  const detail::Uninterrupted uninterrupted;
  const Extent pages{detail::address_of(block) + first, end - first};
  signals.freed_bytes += pages.bytes;
  if (!has_frames()) detail::discard_frozen(pages, nullptr);
}

void share_in_child() noexcept {
  if (has_had_thread) start_sharing_if_allowed();
}

bool has_shared() noexcept { return has_mapped_copies; }

std::size_t shared_piece_bytes() noexcept { return mapped_bytes(); }

std::size_t saved_by_sharing() noexcept { return less(mapped_bytes(), signals.charged_bytes); }

void tell_obstacle_to_sharing() noexcept {
  const char* const reason = obstacle.exchange(nullptr);
  if (reason == nullptr || !share_index->claim_note()) return;
  const detail::InsideTenure inside;
  detail::complain("tenure: {} cannot share its memory, because {}", program_invocation_short_name,
                   reason);
}

void start_sharing_thread() noexcept {
  if (signals.has_thread || signals.has_ended) return;
  // A program that has used up its descriptors must still be able to free a block.
  detail::process_files.maps.keep_open();
  detail::dump_mapped_files_too();
  has_had_thread = true;
  signals.has_thread = sharing_thread.start();
  signals.has_ended = !signals.has_thread;
}

void stop_sharing_thread(bool even_if_holding) noexcept {
  if (!signals.has_thread || (!even_if_holding && signals.mapped_bytes != 0)) return;
  signals.is_stopping = true;
  share_index->ring();
  sharing_thread.stop();
  signals.has_thread = signals.is_stopping = false;
  signals.mapped_bytes = signals.charged_bytes = signals.freed_bytes = 0;
}

void forget_sharing_thread() noexcept {
  if (!is_sharing_on()) return;
  sharing_thread.forget();
  share_index->forget_member();
  new (&signals) Signals();
}

}  // namespace tenure::preload
