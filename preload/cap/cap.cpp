#include "preload/cap/cap.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>

#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/bare_calls.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/loaded_object.hpp"
#include "remap/frozen_memory.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {

using detail::Extent;

namespace {

Extent own_image() noexcept {
  const LoadedObject self = LoadedObject::self();
  std::size_t bytes = 0;
  for (const LoadedObject::Segment& segment : self.segments)
    bytes = std::max<std::size_t>(bytes, segment.p_vaddr + segment.p_memsz);
  return {self.bias, bytes};
}

}  // namespace

Cap::Cap(const detail::MemoryLimit::Settings& settings, std::filesystem::path directory,
         bool is_quiet)
    : limit_(settings),
      directory_(std::move(directory)),
      is_quiet_(is_quiet),
      program_(LoadedObject::at(getauxval(AT_ENTRY))),
      governor_(limit_, *this, directory_, is_quiet) {}

void Cap::rule_out_frames() noexcept {
  if (are_frames_ruled_out_.exchange(true)) return;
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(governor_.mutex());
  if (has_frames()) governor_.pager()->withdraw();
}

/// What the old governor has mapped must stay, since it tells the parent that this child lives.
void Cap::start_child() noexcept {
  governor_.abandon();
  new (&governor_) detail::Governor(limit_, *this, directory_, is_quiet_);
  governor_.start_child();
}

bool Cap::has_frames() const noexcept {
  const detail::FramePager* const pager = governor_.pager();
  return pager != nullptr && pager->is_active();
}

std::array<Extent, 2> Cap::attach(Extent block, bool is_zeroed) noexcept {
  return governor_.pager()->attach(block, is_zeroed, site_of_request);
}

void Cap::resize(Extent block) noexcept { governor_.pager()->resize(block, site_of_request); }

void Cap::detach(Extent block) noexcept { governor_.pager()->detach(block.address); }

void Cap::give_back(Extent frames) noexcept {
  if (has_frames()) governor_.pager()->give_back(frames);
  if (!detail::may_be_frozen(frames)) return;
  const detail::Uninterrupted uninterrupted;
  detail::note_not_frozen(frames);
  if (!detail::discard_frozen(frames, nullptr)) (void)detail::note_frozen(frames);
}

bool Cap::may_be_frozen(Extent memory) const noexcept { return detail::may_be_frozen(memory); }

/// The store finds out for itself, before it next writes.
void Cap::note_move(std::uintptr_t source, std::uintptr_t target) noexcept {
  if (may_be_frozen({source, detail::kFrameBytes}))
    (void)detail::note_frozen({target, detail::kFrameBytes});
}

/// Frozen pages that are discarded unseen show their old bytes again, where Go expects zeros. A
/// runtime does that to mappings of its own, and not to what it has from `malloc`.
bool Cap::is_off_limits(std::uintptr_t frame) const noexcept {
  if (discards_unseen_ == true && detail::frame_owners.at(frame) == nullptr) return true;
  const detail::FramePager* const pager = governor_.pager();
  return pager != nullptr &&
         (detail::FrameGate::is_attached(frame) || pager->staging_area().contains(frame));
}

/// With what the next poll needs, so that it does not wait for the disk while the program grows.
void Cap::list_held(detail::OwnVector<Extent>& held) const {
  list_long_pins(held);
  held.insert(held.end(), {{detail::address_of(this), sizeof *this}, own_image()});
}

bool Cap::may_freeze_file(const detail::Mapping& mapping) const noexcept {
  return is_of_listed_file(mapping.pages);
}

void Cap::prepare_for_pressure() noexcept {
  if (!discards_unseen_) discards_unseen_ = makes_bare_system_call(program_, SYS_madvise);
  if (*discards_unseen_)
    governor_.notices().explain_unpageable(" in a program that discards memory without libc");
  detail::process_files.keep_open(/*with_folder=*/false);
  keep_files_for_searches(/*with_folder=*/true);
  // The kernel would otherwise drop our code too when a container is full, just as it is needed.
  if (limit_.is_kept_by_kernel())
    syscall(SYS_mlock2, own_image().address, own_image().bytes, MLOCK_ONFAULT);
}

std::size_t Cap::promised_bytes() const noexcept { return detail::resident_bytes_in_workspaces(); }

/// The pool's own records may be frozen, and the program would grow while they are read back. Only
/// a free can have made pages idle, and that has just used them.
void Cap::release_idle_memory() noexcept {
  if (has_freed_.exchange(false)) release_idle_pages();
}

void Cap::with_rules_locked(const std::function<void()>& work) noexcept {
  const std::lock_guard files(mapped_files_mutex());
  const std::lock_guard pins(long_pins_mutex());
  const std::lock_guard rings(rings_mutex());
  work();
  renew_advice();
}

const char* Cap::find_obstacle() noexcept {
  const char* reason = nullptr;
  const bool has_searched =
      thorough_searches_.run_if_due([&] { reason = find_unseen_access(Search::Thorough); });
  return has_searched ? reason : find_unseen_access(Search::IfMappingsHaveChanged);
}

bool Cap::may_have_frames(bool is_thorough) noexcept {
  const std::lock_guard guard(rings_mutex());
  return !are_frames_ruled_out_ && !has_shared() &&
         find_unseen_access(is_thorough ? Search::Thorough : Search::IfMappingsHaveChanged) ==
             nullptr;
}

/// The kernel cannot deliver a signal, ours included, on a stack that is closed.
void Cap::note_stack(std::uintptr_t address) noexcept {
  if (detail::frame_owners.at(address) != nullptr) are_frames_ruled_out_ = true;
}

void Cap::offer_blocks(const std::function<void(std::span<const Extent>)>& start) {
  start_frames_in_workspace(start);
}

void Cap::offer_mapped_frames(const std::function<void(Extent)>& take) noexcept {
  for_each_mapped_frame(take);
}

void stop_paging(const char* reason) noexcept {
  if (!is_cap_on() || detail::may_hold_locks) return;
  const detail::Uninterrupted uninterrupted;
  process_cap->governor().give_up(reason);
}

}  // namespace tenure::preload
