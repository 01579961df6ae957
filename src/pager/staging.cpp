#include "pager/staging.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "base/align.hpp"
#include "base/system_error.hpp"
#include "device/host_region.hpp"
#include "device/machine.hpp"
#include "os/direct_mapping.hpp"
#include "os/give_up.hpp"

namespace tenure::detail {
namespace {

void require(bool has_succeeded, const char* call) noexcept {
  if (has_succeeded) return;
  give_up(
      "tenure: cannot bring memory back, because the kernel refused {} ({}); check "
      "vm.max_map_count, `ulimit -v` and `ulimit -d`",
      call, std::strerror(errno));
}

/// The source stays mapped, or another thread's `mmap` could land in the hole.
bool move_frame(void* source, void* target) noexcept {
  return move_pages(source, kFrameBytes, target, MREMAP_DONTUNMAP);
}

}  // namespace

void set_access(Extent frames, Access access) noexcept {
  const int protection = access == Access::Write  ? PROT_READ | PROT_WRITE
                         : access == Access::Read ? PROT_READ
                                                  : PROT_NONE;
  require(protect(frames, protection), "mprotect");
}

void blank(Extent frames) noexcept {
  require(map_private(frames, PROT_NONE, MAP_FIXED) != 0, "mmap");
}

void renew(Extent frames) noexcept {
  require(map_private(frames, kReadAndWrite, MAP_FIXED) != 0, "mmap");
  advise(frames, MADV_NOHUGEPAGE);
}

Staging::Staging(std::size_t most_buffers)
    : has_huge_pages_(huge_page_setting_of_machine() != HugePages::Never) {
  vacancies_.reserve(most_buffers);
  area_ = reserve_frames(most_buffers * kFrameBytes);
  if (move_frame(pointer_to(area_.address), pointer_to(area_.address + kFrameBytes))) return;
  const int error = errno;
  unmap(area_);
  throw SystemError(
      error, "this kernel cannot move pages",
      "paging needs Linux 5.7 or later, and a sandbox such as gVisor does not allow it");
}

Staging::~Staging() { unmap(area_); }

std::byte* Staging::make_buffer() noexcept {
  std::byte* const buffer = take_vacancy();
  const Extent pages{address_of(buffer), kFrameBytes};
  require(map_private(pages, kReadAndWrite, MAP_FIXED) != 0, "mmap");
  // A huge page of many frames would keep its memory after some of those had been released.
  advise(pages, has_huge_pages_ ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // There is no telling which buffer comes by next, so each gets several turns.
  constexpr std::size_t kTurns = 16;
  if (has_huge_pages_ && is_denied_huge_pages()) collapses_due_ += kTurns;
  // All of it must be resident now, or the kernel's count would lag behind ours.
  if (!advise(pages, kPopulateForWriting)) std::memset(buffer, 0, kFrameBytes);
  return buffer;
}

void Staging::release(std::byte* buffer) noexcept {
  blank({address_of(buffer), kFrameBytes});
  vacancies_.push_back(buffer);
}

std::byte* Staging::move_out(std::uintptr_t frame) noexcept {
  std::byte* const buffer = take_vacancy();
  if (!move_frame(pointer_to(frame), buffer)) return release(buffer), nullptr;
  blank({frame, kFrameBytes});  // which lets the kernel merge it with its blank neighbours
  set_access({address_of(buffer), kFrameBytes}, Access::Write);
  if (collapses_due_ != 0 && !is_denied_huge_pages()) {
    --collapses_due_;
    advise({address_of(buffer), kFrameBytes}, kCollapse);
  }
  return buffer;
}

void Staging::move_in(std::byte* buffer, std::uintptr_t frame, Access access) noexcept {
  if (access != Access::Write) set_access({address_of(buffer), kFrameBytes}, access);
  require(move_frame(buffer, pointer_to(frame)), "mremap");
  vacancies_.push_back(buffer);
}

std::byte* Staging::take_vacancy() noexcept {
  if (vacancies_.empty()) {
    errno = ENOMEM;
    require(used_bytes_ < area_.bytes, "more mappings");
    return pointer_to(area_.address + std::exchange(used_bytes_, used_bytes_ + kFrameBytes));
  }
  std::byte* const vacancy = vacancies_.back();
  vacancies_.pop_back();
  return vacancy;
}

}  // namespace tenure::detail
