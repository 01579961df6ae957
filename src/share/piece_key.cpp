#include "share/piece_key.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <string_view>

namespace tenure::detail {
namespace {

/// Mixes the bytes of some parts, which fill the buffer, into a key.
class KeyMaker {
 public:
  KeyMaker(int file, Extent pages) noexcept : file_(file), hash_(pages.bytes) {}

  bool add(std::span<const Extent> parts, std::span<std::uint64_t> buffer) noexcept {
    static_assert(sizeof(Extent) == sizeof(iovec));
    const auto length = static_cast<long>(buffer.size_bytes());
    if (syscall(SYS_pwritev, file_, parts.data(), parts.size(), 0L, 0L) != length ||
        syscall(SYS_pread64, file_, buffer.data(), length, 0L) != length)
      return false;
    if (is_empty_) first_word_ = buffer[0], is_empty_ = false;
    is_uniform_ = is_uniform_ && std::ranges::count(buffer, first_word_) == std::ssize(buffer);
    constexpr std::uint64_t kOddMultiplier = 0x9e37'79b9'7f4a'7c15;
    const std::string_view bytes(reinterpret_cast<const char*>(buffer.data()), buffer.size_bytes());
    hash_ = hash_ * kOddMultiplier + std::hash<std::string_view>()(bytes);
    return true;
  }

  [[nodiscard]] PieceKey key() const noexcept {
    return {std::max<std::uint64_t>(hash_, 1), is_uniform_, is_uniform_ && first_word_ == 0};
  }

 private:
  int file_;
  std::uint64_t hash_;
  std::uint64_t first_word_ = 0;
  bool is_empty_ = true;
  bool is_uniform_ = true;
};

}  // namespace

/// A file that may not be written would raise SIGXFSZ, which this thread blocks.
KeyReader::KeyReader() noexcept
    : file_(static_cast<int>(syscall(SYS_memfd_create, "tenure-keys", MFD_CLOEXEC))) {}

KeyReader::~KeyReader() { syscall(SYS_close, file_); }

PieceKey KeyReader::sample_key(Extent pages) const noexcept {
  constexpr std::size_t kParts = 8;
  constexpr std::size_t kPartBytes = 128;
  std::array<Extent, kParts> parts;
  for (std::size_t index = 0; index < kParts; ++index) {
    const std::size_t offset = (pages.bytes - kPartBytes) * index / (kParts - 1);
    parts[index] = {pages.address + align_down(offset, kPartBytes), kPartBytes};
  }
  std::array<std::uint64_t, kParts * kPartBytes / sizeof(std::uint64_t)> buffer{};
  KeyMaker maker(file_, pages);
  return maker.add(parts, buffer) ? maker.key() : PieceKey();
}

PieceKey KeyReader::full_key(Extent pages) const noexcept {
  std::array<std::uint64_t, 8192> buffer{};
  KeyMaker maker(file_, pages);
  for (std::uintptr_t at = pages.address; at < pages.end(); at += sizeof buffer) {
    const Extent part = pages.overlap({at, sizeof buffer});
    if (!maker.add({&part, 1}, std::span(buffer).first(part.bytes / sizeof buffer[0]))) return {};
  }
  return maker.key();
}

}  // namespace tenure::detail
