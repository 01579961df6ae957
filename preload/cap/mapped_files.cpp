#include "preload/cap/mapped_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "os/private_file.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/shared_list.hpp"

namespace tenure::preload {
namespace {

using detail::Extent;

/// Each takes a descriptor, which is not worth it for less.
constexpr std::size_t kLeastFileBytes = 4 * detail::kFrameBytes;
/// The other descriptors are for the store, and for the kernel's files.
constexpr std::size_t kMostMappedFiles = detail::PrivateFile::kMostFiles - 32;

/// The parts of a mapping that has been cut share one descriptor.
struct MappedFile {
  Extent pages;
  detail::PrivateFile file;
  std::size_t offset = 0;
  bool may_have_frames = true;

  [[nodiscard]] MappedFile from(std::uintptr_t address, Extent place) const noexcept {
    return {place, file, offset + (address - pages.address), false};
  }
};
using MappedFiles = detail::OwnVector<MappedFile>;

constinit SharedList<MappedFile> mapped_files(detail::LockRank::MappedFiles);

/// Closing any descriptor of a file drops the locks that the process has on it.
bool is_locked(int descriptor) noexcept {
  struct flock lock {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/// It adds one entry at most. `spared` is a descriptor that is about to be listed again.
void cut_out(MappedFiles& files, Extent pages, int spared) noexcept {
  for (std::size_t index = files.size(); index-- != 0;) {
    const MappedFile cut = files[index];
    const Extent gone = cut.pages.overlap(pages);
    if (gone.bytes == 0) continue;
    files.erase(files.begin() + static_cast<std::ptrdiff_t>(index));
    for (const Extent rest : {Extent{cut.pages.address, gone.address - cut.pages.address},
                              Extent{gone.end(), cut.pages.end() - gone.end()}}) {
      if (rest.bytes != 0) files.push_back(cut.from(rest.address, rest));
    }
    gone.whole_frames().for_each_frame([](std::uintptr_t frame) {
      if (detail::FrameGate* const gate = detail::FrameGate::find(frame))
        gate->set_candidate(false);
    });
    const int descriptor = cut.file.descriptor;
    const auto shares = [&](const MappedFile& other) {
      return other.file.descriptor == descriptor;
    };
    if (descriptor != spared && std::ranges::none_of(files, shares) && !is_locked(descriptor))
      cut.file.close();
  }
}

}  // namespace

void list_mapped_file(Extent pages, int descriptor, std::size_t offset) noexcept {
  if (pages.bytes < kLeastFileBytes || mapped_files.size() >= kMostMappedFiles) return;
  const detail::Uninterrupted uninterrupted;
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || is_locked(descriptor)) return;
  const std::optional<detail::PrivateFile> file = detail::PrivateFile::duplicate(descriptor);
  if (!file) return;
  MappedFile mapping{pages, *file, offset};
  pages.for_each_frame([&](std::uintptr_t frame) {
    detail::FrameGate* const gate = detail::FrameGate::make(frame);
    gate != nullptr ? gate->set_candidate(true) : (void)(mapping.may_have_frames = false);
  });
  if (!mapped_files.add(mapping)) file->close();
}

void withdraw_mapped_frames(Extent pages) noexcept {
  mapped_files.for_each([&](MappedFile& mapping) {
    if (mapping.pages.overlap(pages).bytes == 0 || !std::exchange(mapping.may_have_frames, false))
      return;
    if (has_frames()) frame_pager()->give_back(mapping.pages.whole_frames());
  });
}

void unlist_mapped_files(Extent pages) noexcept {
  if (mapped_files.size() != 0)
    mapped_files.edit(1, [&](MappedFiles& files) { cut_out(files, pages, -1); });
}

void move_mapped_file(Extent source, Extent target, bool keeps_source) noexcept {
  if (mapped_files.size() == 0) return;
  mapped_files.edit(3, [&](MappedFiles& files) {
    const auto found = std::ranges::find_if(
        files, [&](const MappedFile& mapping) { return mapping.pages.contains(source.address); });
    const std::optional<MappedFile> moved =
        found != files.end() ? std::optional(found->from(source.address, target)) : std::nullopt;
    const int spared = moved ? moved->file.descriptor : -1;
    if (!keeps_source) cut_out(files, source, spared);
    cut_out(files, target, spared);
    if (moved) files.push_back(*moved);
  });
}

detail::Origin origin_in_mapped_files(std::uintptr_t address) noexcept {
  detail::Origin origin;
  mapped_files.for_each([&](const MappedFile& mapping) {
    if (mapping.pages.contains(address)) {
      origin = {mapping.file.descriptor, mapping.offset + (address - mapping.pages.address),
                mapping.pages.end() - address};
    } else if (mapping.pages.address > address) {
      origin.bytes = std::min(origin.bytes, mapping.pages.address - address);
    }
  });
  return origin;
}

void for_each_mapped_frame(const std::function<void(Extent)>& visit) noexcept {
  mapped_files.for_each([&](const MappedFile& mapping) {
    if (!mapping.may_have_frames) return;
    mapping.pages.whole_frames().for_each_frame([&](std::uintptr_t frame) {
      if (!frame_pager()->has_frame(frame)) visit({frame, detail::kFrameBytes});
    });
  });
}

bool is_of_listed_file(Extent pages) noexcept {
  return std::ranges::any_of(mapped_files.items(), [&](const MappedFile& mapping) {
    return mapping.pages.overlap(pages).bytes == pages.bytes;
  });
}

detail::RankedMutex& mapped_files_mutex() noexcept { return mapped_files.mutex(); }

}  // namespace tenure::preload
