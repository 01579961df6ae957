#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <vector>

namespace tenure::detail {

/// Out of line, because code that is compiled without exceptions includes this file.
[[noreturn]] void throw_bad_alloc();

/// For bookkeeping that can grow large. A large array is a mapping of its own, so that freeing it
/// is sure to give the memory back, and does not change how the program's `malloc` tunes itself.
template <class T, std::size_t LeastMappedBytes = (32 << 10)>
struct MappedAllocator {
  using value_type = T;
  template <class Other>
  struct rebind {  // NOLINT(readability-identifier-naming): the standard's name
    using other = MappedAllocator<Other, LeastMappedBytes>;
  };

  MappedAllocator() = default;
  template <class Other>
  explicit MappedAllocator(const MappedAllocator<Other, LeastMappedBytes>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    if (!is_large(count)) return std::allocator<T>().allocate(count);
    void* const array = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (array == MAP_FAILED) throw_bad_alloc();
    return static_cast<T*>(array);
  }

  void deallocate(T* array, std::size_t count) noexcept {
    if (!is_large(count)) return std::allocator<T>().deallocate(array, count);
    munmap(static_cast<void*>(array), count * sizeof(T));
  }

  friend bool operator==(MappedAllocator /*one*/, MappedAllocator /*other*/) = default;

 private:
  static bool is_large(std::size_t count) noexcept { return count * sizeof(T) >= LeastMappedBytes; }
};

template <class T>
using MappedVector = std::vector<T, MappedAllocator<T>>;

}  // namespace tenure::detail
