#include "share/copy_files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iterator>
#include <utility>

#include "os/direct_mapping.hpp"
#include "os/maps_file.hpp"
#include "os/process_status.hpp"

namespace tenure::detail {
namespace {

constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

void close_file(int descriptor) noexcept { syscall(SYS_close, descriptor); }

bool is_whole_frame(Extent piece, std::size_t offset) noexcept {
  return piece.bytes == kFrameBytes && (piece.address | offset) % kFrameBytes == 0;
}

/// Only a mapping that starts on a frame can have a huge page.
Extent map_on_frame(int descriptor, std::size_t offset, std::size_t bytes) noexcept {
  const Extent room{map_private({0, bytes + kFrameBytes}, PROT_NONE, 0), bytes + kFrameBytes};
  if (room.address == 0) return {};
  const Extent pages{align_up(room.address, kFrameBytes), bytes};
  if (map_private(pages, kReadAndWrite, MAP_FIXED, descriptor, offset) == 0)
    return unmap(room), Extent();
  if (pages.address != room.address) unmap({room.address, pages.address - room.address});
  unmap({pages.end(), room.end() - pages.end()});
  return pages;
}

/// The kernel gives a file in memory a huge page only by collapsing small ones. Doing that with
/// the first of them spares making the others.
void make_huge_page(int descriptor, std::size_t offset) noexcept {
  const Extent frame = map_on_frame(descriptor, offset, kFrameBytes);
  if (frame.bytes == 0) return;
  if (syscall(SYS_pwrite64, descriptor, "", 1L, offset) == 1) advise(frame, kCollapse);
  unmap(frame);
}

/// The descriptor may be that of anything by now, and merely opening some files has an effect.
int open_held(const ShareIndex::Member& holder, std::size_t descriptor, std::uint64_t number,
              struct stat& status) noexcept {
  std::array<char, 80> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task/%d/fd/%zu", holder.process.load(),
                holder.thread.load(), descriptor);
  const auto is_wanted = [&] {
    return S_ISREG(status.st_mode) && status.st_ino == number && status.st_uid == geteuid();
  };
  if (stat(path.data(), &status) != 0 || !is_wanted()) return -1;
  const auto file = static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, path.data(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (file < 0) return -1;
  const long seals = syscall(SYS_fcntl, file, F_GET_SEALS);
  if (fstat(file, &status) == 0 && is_wanted() && seals >= 0 && (seals & kSeals) == kSeals)
    return file;
  return close_file(file), -1;
}

/// Some are left for the files that a stop reads.
std::size_t most_files() noexcept {
  constexpr rlim_t kSpare = 16;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur, kSpare + 1, ShareIndex::kMostDescriptors) - kSpare;
}

}  // namespace

CopyFiles::CopyFiles(ShareIndex& index) noexcept : index_(index), most_files_(most_files()) {}

CopyFiles::~CopyFiles() {
  for (auto& [number, file] : files_) file.used_bytes = 0;
  close_unused();
}

std::size_t CopyFiles::wanted_bytes() const noexcept {
  return kFrameBytes << std::min<std::size_t>(8 * files_.size() / most_files_, 7);
}

std::uint64_t CopyFiles::create(std::size_t bytes) {
  if (files_.size() >= most_files_ || bytes > largest_file_bytes()) return 0;
  const auto descriptor =
      static_cast<int>(syscall(SYS_memfd_create, kNameOfCopies, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (descriptor < 0) return 0;
  struct stat status {};
  if (fchmod(descriptor, S_IRUSR) != 0 || syscall(SYS_ftruncate, descriptor, bytes) != 0 ||

      fstat(descriptor, &status) != 0)
    return close_file(descriptor), 0;
  const File file{.descriptor = descriptor, .bytes = bytes, .is_own = true};
  return keep(status.st_ino, file) != nullptr ? status.st_ino : 0;
}

bool CopyFiles::fill(std::uint64_t number, std::span<const Extent> pieces) noexcept {
  const int descriptor = find(number)->descriptor;
  std::size_t offset = 0;
  for (const Extent piece : pieces) {
    if (is_whole_frame(piece, offset)) make_huge_page(descriptor, offset);
    if (syscall(SYS_pwrite64, descriptor, piece.address, piece.bytes, offset) !=
        static_cast<long>(piece.bytes))
      return false;
    offset += piece.bytes;
  }
  return syscall(SYS_fcntl, descriptor, F_ADD_SEALS, kSeals) == 0;
}

CopyFiles::File* CopyFiles::find(std::uint64_t number) noexcept {
  const auto found = files_.find(number);
  return found != files_.end() ? &found->second : nullptr;
}

CopyFiles::File* CopyFiles::open(std::uint64_t number) {
  if (File* const known = find(number)) return known;
  if (number == 0 || files_.size() >= most_files_ || std::ranges::count(missing_, number) != 0)
    return nullptr;
  for (const ShareIndex::Member* const holder : index_.others()) {
    const auto* const held = std::find(holder->files.begin(), holder->files.end(), number);
    if (held == holder->files.end()) continue;
    struct stat status {};
    const int descriptor = open_held(*holder, held - holder->files.begin(), number, status);
    if (descriptor >= 0)
      return keep(number, {descriptor, static_cast<std::size_t>(status.st_size)});
  }
  missing_.push_back(number);
  return nullptr;
}

CopyFiles::File* CopyFiles::keep(std::uint64_t number, File file) {
  if (std::cmp_greater_equal(file.descriptor, ShareIndex::kMostDescriptors) ||
      !files_.emplace(number, file).second)
    return close_file(file.descriptor), nullptr;
  index_.own().files[file.descriptor] = number;
  return find(number);
}

Extent CopyFiles::view(CopyPlace place, Extent piece) noexcept {
  const File* const file = find(place.file);
  if (file == nullptr || place.offset + piece.bytes > file->bytes) return {};
  const Extent pages = map_on_frame(file->descriptor, place.offset, piece.bytes);
  if (pages.bytes == 0) return {};
  if (is_whole_frame(piece, place.offset)) advise(pages, MADV_HUGEPAGE);
  // On an older kernel, comparing the bytes maps them in.
  advise(pages, kPopulateForReading);
  return pages;
}

bool CopyFiles::close_unused() noexcept {
  missing_.clear();
  return 0 != std::erase_if(files_, [&](const auto& item) {
           const File& file = item.second;
           if (file.used_bytes != 0) return false;
           index_.own().files[file.descriptor] = 0;
           return close_file(file.descriptor), true;
         });
}

std::size_t CopyFiles::charged_bytes() const {
  if (files_.empty()) return 0;
  std::vector<std::uint64_t> held;
  for (const ShareIndex::Member* const other : index_.others())
    std::ranges::copy_if(other->files, std::back_inserter(held),
                         [](auto& file) { return file != 0; });
  std::ranges::sort(held);
  std::size_t bytes = 0;
  for (const auto& [number, file] : files_) {
    const auto [first, end] = std::equal_range(held.begin(), held.end(), number);
    bytes += file.bytes / static_cast<std::size_t>(1 + (end - first));
  }
  return bytes;
}

}  // namespace tenure::detail
