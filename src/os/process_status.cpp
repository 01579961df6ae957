#include "os/process_status.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "device/kernel_file.hpp"
#include "os/folder_entries.hpp"

namespace tenure::detail {

ProcessStatus StatusFile::read() noexcept {
  ProcessStatus status;
  parse(text_, [&](std::string_view text) {
    const auto bytes = [&](std::string_view key) { return 1024 * number_in(text, key, 0); };
    status = {.anonymous_bytes = bytes("\nRssAnon:"),
              .file_bytes = bytes("\nRssFile:"),
              .shared_bytes = bytes("\nRssShmem:"),
              .address_bytes = bytes("\nVmSize:"),
              .data_bytes = bytes("\nVmData:"),
              .pinned_bytes = bytes("\nVmPin:"),
              .locked_bytes = bytes("\nVmLck:"),
              .threads = number_in(text, "\nThreads:", 0),
              .is_traced = number_in(text, "\nTracerPid:", 0) != 0};
    return status.address_bytes != 0;  // a main thread that has ended lingers, and has no memory
  });
  return status;
}

std::size_t RollupFile::others_share() noexcept {
  std::size_t share = 0;
  parse(text_, [&](std::string_view text) {
    const std::size_t all = number_in(text, "\nAnonymous:", 0);
    share = 1024 * (all - std::min(all, number_in(text, "\nPss_Anon:", all)));
    return true;
  });
  return share;
}

bool DescriptorFolder::for_each_anonymous_file(
    const std::function<void(std::string_view name, ino_t inode)>& visit) noexcept {
  const auto search = [&](int folder) {
    bool has_any = false;
    const bool has_seen_all = for_each_entry(folder, names_, [&](const char* number) {
      std::array<char, 32> target{};
      const ssize_t length = readlinkat(folder, number, target.data(), target.size());
      const std::string_view name(target.data(), std::max<ssize_t>(length, 0));
      struct stat status {};
      if (name.starts_with("anon_inode:") && fstatat(folder, number, &status, 0) == 0)
        visit(name, status.st_ino);
      has_any |= length > 0;
    });
    return has_seen_all && has_any;
  };
  if (programs_descriptors == nullptr) return use(search);
  return KeptFile(programs_descriptors).use(search);
}

void dump_mapped_files_too() noexcept {
  constexpr unsigned long kPrivateFiles = 1 << 2;
  const std::optional<PrivateFile> file = PrivateFile::open("/proc/self/coredump_filter", O_RDWR);
  if (!file) return;
  std::array<char, 32> text{};
  if (pread(file->descriptor, text.data(), text.size() - 1, 0) > 0) {
    const unsigned long kinds = std::strtoul(text.data(), nullptr, 16);
    const int length = std::snprintf(text.data(), text.size(), "%#lx", kinds | kPrivateFiles);
    // A filter that leaves anonymous memory out is meant to keep the program's data out.
    if (kinds % 2 != 0) syscall(SYS_write, file->descriptor, text.data(), length);
  }
  file->close();
}

std::size_t largest_file_bytes() noexcept {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace tenure::detail
