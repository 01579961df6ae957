#pragma once

// What the writer and the reader of journals both need to know of files.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "journal/format.hpp"

namespace tenure::detail::journal {

/// A descriptor for a regular file, or none. A pipe or a device of that name is not waited for.
class RegularFile {
 public:
  explicit RegularFile(const char* path, int access = O_RDONLY) noexcept {
    struct stat status {};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return;
    descriptor_ = open(path, access | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bytes_ = static_cast<std::size_t>(status.st_size);
  }
  RegularFile(const RegularFile&) = delete;
  RegularFile& operator=(const RegularFile&) = delete;
  ~RegularFile() {
    if (is_open()) close(descriptor_);
  }

  [[nodiscard]] bool is_open() const noexcept { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// Empty at the end, and after an error.
  [[nodiscard]] std::string_view read(std::span<char> buffer, std::size_t offset) const noexcept {
    const ssize_t length =
        pread(descriptor_, buffer.data(), buffer.size(), static_cast<off_t>(offset));
    return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
  }

  /// A process locks its journal, and the kernel lets go when it ends. Unlike its number, that can
  /// be seen from outside its container.
  [[nodiscard]] bool is_being_written() const noexcept {
    return flock(descriptor_, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  }

  /// Tells builds of a binary apart, whose start has their headers and build ID. It is FNV-1a.
  [[nodiscard]] std::uint64_t fingerprint() const noexcept {
    std::array<char, 2048> start{};
    std::uint64_t hash = 0xcbf2'9ce4'8422'2325;
    for (const unsigned char byte : read(start, 0)) hash = (hash ^ byte) * 0x100'0000'01b3;
    return hash;
  }

  /// The start of a line, counted from 1, without its indentation.
  [[nodiscard]] std::string line(std::uint32_t number) const {
    constexpr std::size_t kMostLineBytes = 200;
    constexpr std::size_t kMostSearchedBytes = std::size_t{4} << 20;
    std::array<char, 2048> buffer{};
    std::string found;
    std::uint32_t current = 1;
    for (std::size_t at = 0; current <= number && at < std::min(bytes_, kMostSearchedBytes);
         at += buffer.size()) {
      for (const char letter : read(buffer, at)) {
        if (letter == '\n') {
          ++current;
        } else if (current == number && found.size() < kMostLineBytes && letter != '\r' &&
                   !(found.empty() && (letter == ' ' || letter == '\t'))) {
          found += letter;
        }
      }
    }
    return number == 1 && found.starts_with("\xEF\xBB\xBF") ? found.substr(3) : found;
  }

 private:
  int descriptor_ = -1;
  std::size_t bytes_ = 0;
};

}  // namespace tenure::detail::journal
