#pragma once

#include <tenure/device/context.hpp>

#include <cstddef>

#include "device/cuda/device.hpp"

// Weak, so that one build of the library serves programs with and without AddressSanitizer.
// NOLINTBEGIN(readability-identifier-naming): the sanitizer's names
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*,
                                                                           std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace tenure::detail {

/// Tells AddressSanitizer which bytes of a region are in no block. It does nothing in a program
/// without one, and for the driver's memory. Unpoison addresses before giving them up.
class Poisoner {
 public:
  explicit Poisoner(Context context)
      : is_on_(__asan_poison_memory_region != nullptr && !cuda::is_from_driver(context)) {}

  [[nodiscard]] bool is_on() const noexcept { return is_on_; }

  void poison(const void* first, std::size_t bytes) const noexcept {
    if (is_on_) [[unlikely]]
      __asan_poison_memory_region(first, bytes);
  }
  void unpoison(const void* first, std::size_t bytes) const noexcept {
    if (is_on_) [[unlikely]]
      __asan_unpoison_memory_region(first, bytes);
  }

 private:
  bool is_on_;
};

}  // namespace tenure::detail
