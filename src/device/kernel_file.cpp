#include "device/kernel_file.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

namespace tenure::detail {

std::string_view read_kernel_file(const char* path, std::span<char> buffer) noexcept {
  // Not libc's wrappers: they are cancellation points, and the sanitizers that intercept them do
  // not know that the releaser thread has descriptors of its own.
  const long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const long length = syscall(SYS_read, file, buffer.data(), buffer.size());
  syscall(SYS_close, file);
  return {buffer.data(), length > 0 ? static_cast<std::size_t>(length) : 0};
}

std::size_t number_in(std::string_view text, std::string_view key, std::size_t otherwise) noexcept {
  const std::size_t found = text.find(key);
  if (found == std::string_view::npos) return otherwise;
  const std::size_t start =
      std::min(text.find_first_not_of(" \t", found + key.size()), text.size());
  std::from_chars(text.data() + start, text.data() + text.size(), otherwise);
  return otherwise;
}

}  // namespace tenure::detail
