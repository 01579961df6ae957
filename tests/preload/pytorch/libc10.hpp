#pragma once

#include <cstddef>

namespace tenure::test {

/// What a stand-in for PyTorch's libc10 exports under the name `stand_in`.
struct Libc10 {
  /// These reach `c10::alloc_cpu` and `c10::free_cpu` as PyTorch's allocator does.
  void* (*allocate)(std::size_t bytes);
  void (*free)(void* block);
  /// How many blocks the library's own `alloc_cpu` has made, and its `free_cpu` not yet taken.
  std::size_t (*own_blocks)();
  bool* fills_with_zeros;
  bool* fills_with_junk;
  bool* moves_to_numa_node;
};

}  // namespace tenure::test
