#include "swap/own_process.hpp"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <charconv>
#include <cstdint>
#include <span>

#include "base/align.hpp"
#include "device/kernel_file.hpp"
#include "swap/kept_file.hpp"

namespace tenure::detail {
namespace {

// The bits of an entry in `pagemap`.
constexpr std::uint64_t kIsPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kIsSwappedOut = std::uint64_t{1} << 62;
constexpr std::uint64_t kIsOfFile = std::uint64_t{1} << 61;

constinit KeptFile status_file("/proc/thread-self/status");
constinit KeptFile pagemap_file("/proc/thread-self/pagemap");
constinit KeptFile maps_file("/proc/thread-self/maps");
constinit KeptFile descriptors_folder("/proc/thread-self/fd");

// A signal's stack may be small, so each file has a buffer, which its lock guards.
constinit std::array<char, 16384> status_text{};
constinit std::array<std::uint64_t, 2048> pagemap_entries{};
constinit std::array<char, 16384> maps_text{};
alignas(dirent64) constinit std::array<char, 4096> descriptor_names{};

/// Calls `visit(index, entry)` for each page, and returns whether the kernel told of all.
template <class Visit>
bool for_each_page(Extent pages, Visit visit) noexcept {
  const std::size_t first = pages.address / kernel_page_bytes();
  const std::size_t count =
      align_up(pages.end(), kernel_page_bytes()) / kernel_page_bytes() - first;
  for (std::size_t done = 0; done < count; done += pagemap_entries.size()) {
    const auto entries =
        std::span(pagemap_entries).first(std::min(pagemap_entries.size(), count - done));
    const bool is_told = pagemap_file.use([&](int file) {
      const auto offset = static_cast<off_t>((first + done) * sizeof(std::uint64_t));
      if (pread(file, entries.data(), entries.size_bytes(), offset) !=
          static_cast<ssize_t>(entries.size_bytes())) {
        return false;
      }
      for (std::size_t index = 0; index < entries.size(); ++index)
        visit(done + index, entries[index]);
      return true;
    });
    if (!is_told) return false;
  }
  return true;
}

/// A line reads "FIRST-END ACCESS OFFSET DEVICE INODE NAME".
Mapping parse_mapping(std::string_view line) noexcept {
  const auto take_field = [&](char separator) {
    const std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(line.find_first_not_of(separator, field.size()), line.size()));
    return field;
  };
  const auto take_number = [&](char separator, int base) {
    const std::string_view digits = take_field(separator);
    std::uint64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return number;
  };
  Mapping mapping;
  mapping.pages.address = take_number('-', 16);
  mapping.pages.bytes = take_number(' ', 16) - mapping.pages.address;
  mapping.is_writable = take_field(' ').find('w') != std::string_view::npos;
  take_field(' ');
  take_field(' ');
  mapping.inode = take_number(' ', 10);
  mapping.name = line;
  return mapping;
}

}  // namespace

OwnMemory measure_own_memory() noexcept {
  OwnMemory memory;
  status_file.use([&](int file) {
    const ssize_t length = pread(file, status_text.data(), status_text.size(), 0);
    const std::string_view text(status_text.data(), std::max<ssize_t>(length, 0));
    const auto bytes = [&](std::string_view key) { return 1024 * number_in(text, key, 0); };
    memory = {.anonymous_bytes = bytes("\nRssAnon:"),
              .file_bytes = bytes("\nRssFile:"),
              .shared_bytes = bytes("\nRssShmem:"),
              .address_bytes = bytes("\nVmSize:"),
              .data_bytes = bytes("\nVmData:"),
              .pinned_bytes = bytes("\nVmPin:"),
              .is_traced = number_in(text, "\nTracerPid:", 0) != 0};
    return memory.address_bytes != 0;  // a main thread that has ended lingers, and has no memory
  });
  rusage usage{};
  if (memory.address_bytes == 0 && getrusage(RUSAGE_SELF, &usage) == 0)
    memory.anonymous_bytes = 1024 * static_cast<std::size_t>(usage.ru_maxrss);
  return memory;
}

std::size_t resident_bytes_of_frame(std::uintptr_t frame) noexcept {
  std::array<unsigned char, kFrameBytes / kPageBytes> pages{};
  if (mincore(pointer_to(frame), kFrameBytes, pages.data()) != 0) return 0;
  return kernel_page_bytes() *
         std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
}

std::size_t present_bytes(Extent pages) noexcept {
  std::size_t count = 0;
  for_each_page(pages, [&](std::size_t /*index*/, std::uint64_t entry) {
    count += (entry & kIsPresent) != 0 ? 1 : 0;
  });
  return count * kernel_page_bytes();
}

PageSet private_pages(Extent pages) noexcept {
  assert(pages.touched_frames().bytes == kFrameBytes);
  PageSet found;
  const bool is_told = for_each_page(pages, [&](std::size_t index, std::uint64_t entry) {
    found[index] = (entry & (kIsPresent | kIsSwappedOut)) != 0 && (entry & kIsOfFile) == 0;
  });
  return is_told ? found : ~PageSet() >> (found.size() - pages.bytes / kernel_page_bytes());
}

bool can_tell_private_pages() noexcept {
  return for_each_page({address_of(&pagemap_file), 1}, [](std::size_t, std::uint64_t) {});
}

bool for_each_mapping(const std::function<void(const Mapping&)>& visit) noexcept {
  return maps_file.use([&](int file) {
    std::size_t unfinished = 0;  // the start of a line, at the start of the buffer
    for (off_t offset = 0;;) {
      const ssize_t length =
          pread(file, maps_text.data() + unfinished, maps_text.size() - unfinished, offset);
      if (length <= 0) return length == 0 && offset != 0 && unfinished == 0;
      offset += length;
      std::string_view text(maps_text.data(), unfinished + static_cast<std::size_t>(length));
      for (std::size_t end = text.find('\n'); end != std::string_view::npos;
           end = text.find('\n')) {
        visit(parse_mapping(text.substr(0, end)));
        text.remove_prefix(end + 1);
      }
      unfinished = text.size();
      std::copy(text.begin(), text.end(), maps_text.begin());
    }
  });
}

bool for_each_anonymous_file(
    const std::function<void(std::string_view name, ino_t inode)>& visit) noexcept {
  const auto visit_one = [&](int folder, const char* number) {
    std::array<char, 32> target{};
    const ssize_t length = readlinkat(folder, number, target.data(), target.size());
    const std::string_view name(target.data(), std::max<ssize_t>(length, 0));
    struct stat status {};
    if (name.starts_with("anon_inode:") && fstatat(folder, number, &status, 0) == 0)
      visit(name, status.st_ino);
    return length > 0;
  };
  return descriptors_folder.use([&](int folder) {
    lseek(folder, 0, SEEK_SET);
    for (bool has_any = false;;) {
      const long length =
          syscall(SYS_getdents64, folder, descriptor_names.data(), descriptor_names.size());
      if (length <= 0) return length == 0 && has_any;
      for (long at = 0; at < length;) {
        const auto* const entry = reinterpret_cast<const dirent64*>(&descriptor_names[at]);
        has_any |= visit_one(folder, entry->d_name);
        at += entry->d_reclen;
      }
    }
  });
}

std::size_t largest_file_bytes() noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

void open_process_files() noexcept {
  for (KeptFile* const file : {&status_file, &pagemap_file, &maps_file})
    file->use([](int /*descriptor*/) { return true; });
}

void close_process_folder() noexcept { descriptors_folder.close_for_now(); }

void forget_process_files() noexcept {
  for (KeptFile* const file : {&status_file, &pagemap_file, &maps_file, &descriptors_folder})
    file->forget_in_child();
}

}  // namespace tenure::detail
