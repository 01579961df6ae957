#include "swap/file_frame.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "device/host_region.hpp"
#include "swap/give_up.hpp"
#include "swap/staging.hpp"
#include "swap/swap_file.hpp"

namespace tenure::detail {
namespace {

void require_file(bool has_succeeded) noexcept {
  if (has_succeeded) return;
  give_up("tenure: cannot page in from a mapped file ({}); {}", std::strerror(errno),
          errno == EBADF ? remedy_for(EBADF) : "check vm.max_map_count and `ulimit -v`");
}

/// At any address, if that is null.
std::byte* map_privately(const PrivateFile& file, std::size_t offset, void* address,
                         std::size_t bytes) noexcept {
  void* const mapped =
      mmap(address, bytes, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_NORESERVE | (address != nullptr ? MAP_FIXED : 0),
           file.is_intact() ? file.disk_file.descriptor : -1, static_cast<off_t>(offset));
  require_file(mapped != MAP_FAILED);
  return static_cast<std::byte*>(mapped);
}

}  // namespace

bool FileFrame::is_all_changed() const noexcept {
  return changed.count() * kernel_page_bytes() == kFrameBytes;
}

void FileFrame::copy_changed(const std::byte* source, std::byte* target) const noexcept {
  const std::size_t page_bytes = kernel_page_bytes();
  for (std::size_t at = 0; at < bytes; at += page_bytes) {
    if (changed[at / page_bytes]) std::memcpy(target + at, source + at, page_bytes);
  }
}

void FileFrame::map_with_changes(const std::byte* source, std::uintptr_t address,
                                 Access access) const noexcept {
  std::byte* const view = map_privately(file, offset, nullptr, bytes);
  // A file that is shortened takes the changes beyond its end with it.
  struct stat status {};
  require_file(fstat(file.disk_file.descriptor, &status) == 0);
  FileFrame within_file = *this;
  within_file.bytes = std::clamp<std::size_t>(status.st_size, offset, offset + bytes) - offset;
  within_file.copy_changed(source, view);
  if (access != Access::Write) set_access({address_of(view), bytes}, access);
  require_file(move_pages(view, bytes, pointer_to(address), 0));
}

void FileFrame::revert(std::uintptr_t address, Extent pages) const noexcept {
  map_privately(file, offset + (pages.address - address), pointer_to(pages.address), pages.bytes);
}

void FileFrame::unmap_pages(std::uintptr_t address) const noexcept {
  madvise(pointer_to(address), bytes, MADV_COLD);
  madvise(pointer_to(address), bytes, MADV_DONTNEED);
}

}  // namespace tenure::detail
