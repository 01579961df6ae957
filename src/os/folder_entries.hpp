#pragma once

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>

namespace tenure::detail {

/// Calls `visit(name)` for each entry of an open folder, without the heap. Returns whether it has
/// seen all. The buffer is aligned for a word.
template <class Visit>
bool for_each_entry(int folder, std::span<char> buffer, Visit visit) noexcept {
  lseek(folder, 0, SEEK_SET);
  for (;;) {
    const long length = syscall(SYS_getdents64, folder, buffer.data(), buffer.size());
    if (length <= 0) return length == 0;
    for (long at = 0; at < length;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      visit(static_cast<const char*>(entry->d_name));
      at += entry->d_reclen;
    }
  }
}

}  // namespace tenure::detail
