#include "store/file_store.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/system_error.hpp"
#include "disk/page_file.hpp"
#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"

namespace tenure::detail {
namespace {

std::size_t place_of(std::size_t offset) noexcept {
  return offset % FileStore::kZoneBytes / kFrameBytes;
}

std::uintptr_t home_end_of(std::uintptr_t address) noexcept {
  return align_down(address, FileStore::kZoneBytes) + FileStore::kZoneBytes;
}

/// Leaves the disk's other users a twentieth of it, or a gibibyte if that is less.
bool has_room(int file, std::size_t bytes) noexcept {
  struct statvfs disk {};
  if (fstatvfs(file, &disk) != 0 || disk.f_blocks == 0) return true;
  const std::size_t kept_free = std::min(disk.f_blocks * disk.f_frsize / 20, std::size_t{1} << 30);
  return bytes + kept_free <= disk.f_bavail * disk.f_frsize;
}

}  // namespace

const char* remedy_for(int error) noexcept {
  return error == ENOSPC   ? "free some space there, or give --directory one on a larger disk"
         : error == EDQUOT ? "raise --disk, or the quota there"
         : error == EFBIG  ? "raise `ulimit -f`"
         : error == EBADF ? "the program has closed Tenure's descriptor, so run it without --memory"
                          : "check that disk, or give --directory one on another";
}

FileStore::FileStore(const std::filesystem::path& directory, DiskQuota& quota)
    : directory_(std::filesystem::absolute(PageFile::directory_for(directory))), quota_(quota) {
  const PageFile made(directory_);
  is_direct_ = made.disk_file().is_direct;
  file_ = PrivateFile::duplicate(made.disk_file().descriptor).value_or(PrivateFile());
  try {
    if (file_.descriptor < 0)
      throw SystemError(EMFILE, "cannot open a file to page to", "raise `ulimit -n`");
    zones_.reserve(kMostZones);  // nothing may be unmapped while a list of mappings is in use
    probe_mapping();
  } catch (...) {
    abandon();
    throw;
  }
}

/// One page of the probe stays mapped, so that no other file gets this one's number while a child
/// might take that for frozen memory.
void FileStore::probe_mapping() {
  const std::size_t page_bytes = kernel_page_bytes();
  const std::size_t bytes = std::min(8 * kFrameBytes, align_down(largest_file_bytes(), page_bytes));
  Extent probe{0, bytes};
  if (ftruncate(file_.descriptor, static_cast<off_t>(bytes)) == 0)
    probe.address = map_private(probe, PROT_READ, 0, file_.descriptor);
  if (probe.address == 0) {
    const int error = bytes == 0 ? EFBIG : errno;
    throw SystemError(error, fmt::format("cannot map a file in '{}'", directory_),
                      remedy_for(error));
  }
  (void)*reinterpret_cast<const volatile char*>(probe.address + bytes / 2);
  std::array<unsigned char, 8 * kFrameBytes / kPageBytes> is_cached{};
  mincore(pointer_to(probe.address), bytes, is_cached.data());
  read_around_bytes_ = page_bytes * std::ranges::count(is_cached, 1);
  process_files.maps.for_each_in(probe, [&](const Mapping& mapping) { id_ = mapping.file; });
  advise(probe, MADV_DONTNEED);
  unmap({probe.address + page_bytes, bytes - page_bytes});
  (void)map({probe.address, page_bytes}, PROT_NONE, kMostZones * kZoneBytes);
  drop_cache(0, 0);
  if (id_.inode == 0) throw SystemError(ENOENT, "cannot list its mappings", "mount Linux's /proc");
}

void FileStore::abandon() noexcept {
  if (file_.descriptor >= 0) file_.close();
}

FileStore::Place FileStore::home_of(std::uintptr_t address) noexcept {
  const auto home = std::ranges::find(zones_, home_end_of(address), &Zone::home_end);
  Place zone{.offset = (home - zones_.begin()) * kZoneBytes};
  if (home == zones_.end() || is_sealed(home - zones_.begin())) {
    if (home != zones_.end()) home->home_end = 0;
    zone = add_zone(home_end_of(address));
  }
  return {zone.error, zone.offset + address % kZoneBytes};
}

FileStore::Place FileStore::add_zone(std::uintptr_t home_end) noexcept {
  std::size_t index = 0;
  for (; index < zones_.size(); ++index) {
    const Zone& zone = zones_[index];
    if (zone.home_end == 0 && (zone.used | zone.held | zone.mapped).none() && !is_sealed(index))
      break;
  }
  if (index == zones_.size()) {
    const std::size_t end = (index + 1) * kZoneBytes;
    if (!file_.is_intact()) return {EBADF};
    if (index == kMostZones || end > largest_file_bytes()) return {EFBIG};
    if (ftruncate(file_.descriptor, static_cast<off_t>(end)) != 0) return {errno};
    zones_.push_back({.first_use = witnesses_.now()});
  }
  zones_[index].home_end = home_end;
  return {.offset = index * kZoneBytes};
}

bool FileStore::is_sealed(std::size_t zone) const noexcept {
  return witnesses_.has_child_since(zones_[zone].first_use);
}

bool FileStore::can_rewrite(const Mapping& mapping) noexcept {
  const std::size_t zone = mapping.offset / kZoneBytes;
  return mapping.file == id_ && zone < zones_.size() && !is_sealed(zone);
}

int FileStore::reserve(std::size_t offset, std::size_t bytes) noexcept {
  Zone& zone = zones_[offset / kZoneBytes];
  if (!file_.is_intact()) return EBADF;
  // The program may have lowered its limit since the zone was made.
  if (align_down(offset, kFrameBytes) + kFrameBytes > largest_file_bytes()) return EFBIG;
  if (!zone.whole[place_of(offset)]) {
    // The writes to the pager's places may be yet to come.
    std::size_t promised = bytes;
    for (const Zone& other : zones_) promised += (other.held & other.awaited).count() * kFrameBytes;
    if (!quota_.allows(stored_bytes(), promised)) return EDQUOT;
    if (!has_room(file_.descriptor, promised)) return ENOSPC;
    zone.awaited[place_of(offset)] = true;
  }
  zone.used[place_of(offset)] = zone.mapped[place_of(offset)] = true;
  return 0;
}

void FileStore::note_written(std::size_t offset, std::size_t bytes) noexcept {
  zones_[offset / kZoneBytes].awaited[place_of(offset)] = false;
  zones_[offset / kZoneBytes].whole[place_of(offset)] =
      bytes == kFrameBytes && offset % kFrameBytes == 0;
}

bool FileStore::is_used(std::size_t offset) const noexcept {
  return zones_[offset / kZoneBytes].used[place_of(offset)];
}

void FileStore::set_held(std::size_t offset, bool is_held) noexcept {
  zones_[offset / kZoneBytes].held[place_of(offset)] = is_held;
}

void FileStore::note_move(Extent pages) noexcept {
  for (Zone& zone : zones_) {
    if (pages.overlap({zone.home_end - kZoneBytes, kZoneBytes}).bytes != 0) zone.home_end = 0;
  }
}

void FileStore::review(std::span<const Mapping> mappings) noexcept {
  for (Zone& zone : zones_) zone.mapped.reset();
  for (const Mapping& mapping : mappings) {
    if (mapping.file != id_) continue;
    const Extent in_file = Extent{mapping.offset, mapping.pages.bytes};
    in_file.overlap({0, zones_.size() * kZoneBytes}).for_each_frame([&](std::size_t offset) {
      Zone& zone = zones_[offset / kZoneBytes];
      zone.mapped[place_of(offset)] = true;
      const std::uintptr_t address = mapping.pages.address - mapping.offset + offset;
      if (address != zone.home_end - kZoneBytes + offset % kZoneBytes) zone.home_end = 0;
    });
  }
}

std::size_t FileStore::dead_bytes() noexcept {
  std::size_t places = 0;
  for (std::size_t index = 0; index < zones_.size(); ++index) {
    if (zones_[index].dead().any() && !is_sealed(index)) places += zones_[index].dead().count();
  }
  return places * kFrameBytes;
}

void FileStore::collect(std::size_t most_bytes) noexcept {
  for (std::size_t index = 0; index < zones_.size() && most_bytes != 0; ++index) {
    Zone& zone = zones_[index];
    const Places dead = zone.dead();
    if (dead.none() || is_sealed(index)) continue;
    for (std::size_t first = 0, end = 0; first < dead.size(); first = ++end) {
      while (end < dead.size() && dead[end]) ++end;
      const std::size_t bytes = (end - first) * kFrameBytes;
      if (bytes == 0 || !erase(index * kZoneBytes + first * kFrameBytes, bytes)) continue;
      for (std::size_t place = first; place < end; ++place)
        zone.used[place] = zone.whole[place] = false;
      most_bytes -= std::min(most_bytes, bytes);
    }
  }
  (void)quota_.allows(stored_bytes(), 0);
}

bool FileStore::erase(std::size_t offset, std::size_t bytes) const noexcept {
  return file_.is_intact() &&
         fallocate(file_.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                   static_cast<off_t>(offset), static_cast<off_t>(bytes)) == 0;
}

bool FileStore::map(Extent pages, int protection, std::size_t offset) const noexcept {
  if (!file_.is_intact()) return errno = EBADF, false;
  return map_private(pages, protection, MAP_FIXED, file_.descriptor, offset) != 0;
}

void FileStore::drop_cache(std::size_t offset, std::size_t bytes) const noexcept {
  posix_fadvise(file_.descriptor, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                POSIX_FADV_DONTNEED);
}

DiskFile FileStore::disk_file() const noexcept {
  return file_.is_intact() ? DiskFile{file_.descriptor, is_direct_} : DiskFile();
}

std::size_t FileStore::stored_bytes() const noexcept {
  struct stat status {};
  return fstat(file_.descriptor, &status) == 0 ? 512 * static_cast<std::size_t>(status.st_blocks)
                                               : 0;
}

}  // namespace tenure::detail
