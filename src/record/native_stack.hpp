#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tenure::detail::journal {

/// The return addresses of the calling thread, from the innermost on.
///
/// Unwinding takes some microseconds, so it also notes where on the stack each address lies. If
/// all are still there at a later call from the same depth, the stack is the same.
class NativeStack {
 public:
  static constexpr std::size_t kMostFrames = 48;

  /// It starts at `caller`. `depth` is an address in the frame of whoever asks. It may take the
  /// loader's lock.
  void unwind(const void* caller, const void* depth) noexcept;
  [[nodiscard]] bool is_current(const void* caller, const void* depth) const noexcept;

  [[nodiscard]] std::span<const std::uintptr_t> addresses() const noexcept {
    return {addresses_.data(), count_};
  }
  [[nodiscard]] std::uint64_t hash() const noexcept { return hash_; }

 private:
  const void* depth_ = nullptr;  // null if some address was not found on the stack
  std::size_t count_ = 0;
  std::uint64_t hash_ = 0;
  std::array<std::uintptr_t, kMostFrames> addresses_{};
  std::array<std::uint32_t, kMostFrames> heights_{};  // above the depth, in words
};

}  // namespace tenure::detail::journal
