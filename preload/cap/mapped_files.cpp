#include "preload/cap/mapped_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <exception>
#include <optional>

#include "base/align.hpp"
#include "device/host_region.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/shared_list.hpp"
#include "swap/own_process.hpp"

namespace tenure::preload {
namespace {

/// Each takes a descriptor and whole frames, which is not worth it for less.
constexpr std::size_t kLeastFileBytes = 4 * detail::kFrameBytes;

/// The other descriptors are for the swap files.
constexpr std::size_t kMostMappedFiles = detail::PrivateFile::kMostFiles - 32;

constinit SharedList<detail::MappedFile> mappings(detail::LockRank::MappedFiles);
constinit std::atomic<std::size_t> file_promises = 0;

/// Closing any descriptor of a file drops the locks that the process has on it.
bool is_locked(int descriptor) noexcept {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/// Nothing unless the pages all lie within a regular file that we can open.
std::optional<detail::MappedFile> open_mapped_file(std::size_t bytes, int descriptor,
                                                   std::size_t offset) noexcept {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const auto file_bytes = static_cast<std::size_t>(status.st_size);
  if (offset > file_bytes || bytes > detail::align_up(file_bytes - offset, page_bytes) ||
      is_locked(descriptor)) {
    return std::nullopt;
  }
  const std::optional<detail::PrivateFile> file = detail::PrivateFile::duplicate({descriptor});
  if (!file) return std::nullopt;
  return detail::MappedFile{{0, detail::align_up(bytes, page_bytes)}, *file, offset};
}

void disown_frames(detail::Extent frames) noexcept {
  std::byte* const first = detail::pointer_to(frames.address);
  if (detail::owner_of(first) != nullptr) detail::set_frame_owner(first, frames.bytes, nullptr);
}

/// Call within a visit, once it has left the list. It leaves the mapping's own pages mapped.
void end_mapping(const detail::MappedFile& mapping, bool keeps_contents) noexcept {
  const detail::Extent frames = mapping.pages.touched_frames();
  if (detail::FrameGate::is_swapped(frames.address)) {
    keeps_contents ? swapper()->restore_file(mapping) : swapper()->release_file(mapping);
  }
  forget_holds(frames);
  disown_frames(frames);
  if (frames.end() != mapping.pages.end())
    munmap(detail::pointer_to(mapping.pages.end()), frames.end() - mapping.pages.end());
  assert(file_promises >= mapping.pages.bytes);
  file_promises -= mapping.pages.bytes;
  if (!is_locked(mapping.file.disk_file.descriptor)) mapping.file.close();
}

/// Call within a visit.
bool place_mapping(detail::MappedFile& file) noexcept try {
  const detail::Extent frames =
      detail::reserve_frames(detail::align_up(file.pages.bytes, detail::kFrameBytes));
  file.pages.address = frames.address;
  std::byte* const first = detail::pointer_to(frames.address);
  detail::set_frame_owner(first, frames.bytes, &detail::scoped_owner());
  // A swapper does not need the kernel to promise memory for every page.
  if (mmap(first, file.pages.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
           file.file.disk_file.descriptor, static_cast<off_t>(file.offset)) == MAP_FAILED) {
    return false;
  }
  if (swapper() != nullptr && !swapper()->adopt_file(file, /*is_new=*/true)) return false;
  if (mappings.add(file)) return file_promises += file.pages.bytes, true;
  if (swapper() != nullptr) swapper()->release_file(file);
  return false;
} catch (const std::exception&) {
  return false;
}

}  // namespace

void* map_file_if_pageable(std::size_t bytes, int protection, int flags, int descriptor,
                           off_t offset) noexcept {
  const bool is_plain = (flags & ~(MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK)) == MAP_PRIVATE &&
                        protection == (PROT_READ | PROT_WRITE);
  if (!is_plain || bytes < kLeastFileBytes || offset < 0 || mappings.size() >= kMostMappedFiles)
    return nullptr;
  std::optional<detail::MappedFile> file;
  {
    const WorkspaceVisit visit;
    const detail::Uninterrupted uninterrupted;
    if (!detail::can_tell_private_pages()) return nullptr;
    file = open_mapped_file(bytes, descriptor, static_cast<std::size_t>(offset));
    if (!file) return nullptr;
    if (!place_mapping(*file)) {
      if (const detail::Extent frames = file->pages.touched_frames(); frames.address != 0) {
        disown_frames(frames);
        munmap(detail::pointer_to(frames.address), frames.bytes);
      }
      file->file.close();
      return nullptr;
    }
  }
  if (swapper() == nullptr) note_promises();
  return detail::pointer_to(file->pages.address);
}

std::optional<detail::MappedFile> mapped_file_at(std::uintptr_t address) noexcept {
  std::optional<detail::MappedFile> found;
  if (!may_be_swapped(detail::pointer_to(address))) return found;
  mappings.for_each([&](const detail::MappedFile& mapping) {
    if (mapping.pages.contains(address)) found = mapping;
  });
  return found;
}

void leave_mapped_files(detail::Extent pages, Fate fate) noexcept {
  if (mappings.size() == 0) return;
  const WorkspaceVisit visit;
  const detail::Uninterrupted uninterrupted;
  mappings.remove_if([&](const detail::MappedFile& mapping) {
    if (mapping.pages.touched_frames().overlap(pages).bytes == 0) return false;
    const bool is_whole = mapping.pages.overlap(pages).bytes == mapping.pages.bytes;
    end_mapping(mapping, /*keeps_contents=*/fate == Fate::Kept || !is_whole);
    return true;
  });
}

void review_mapped_files_in_child() noexcept {
  const detail::Uninterrupted uninterrupted;
  if (mappings.size() != 0 && !detail::can_tell_private_pages())
    leave_mapped_files({0, UINTPTR_MAX}, Fate::Kept);
}

std::size_t promised_file_bytes() noexcept { return file_promises; }

void hand_over_mapped_files(detail::Swapper& swapper) noexcept {
  mappings.remove_if([&](const detail::MappedFile& mapping) {
    if (swapper.adopt_file(mapping, /*is_new=*/false)) return false;
    end_mapping(mapping, /*keeps_contents=*/true);
    return true;
  });
}

detail::RankedMutex& mapped_files_mutex() noexcept { return mappings.mutex(); }

}  // namespace tenure::preload
