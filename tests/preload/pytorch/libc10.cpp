// A stand-in for libc10 as PyTorch builds it for AArch64: its blocks do not come from `malloc`.

#include "libc10.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <stdexcept>

// NOLINTBEGIN(readability-identifier-naming): the names are PyTorch's
bool FLAGS_caffe2_cpu_allocator_do_zero_fill = false;
bool FLAGS_caffe2_cpu_allocator_do_junk_fill = false;
bool FLAGS_caffe2_cpu_numa_enabled = false;
// NOLINTEND(readability-identifier-naming)

namespace {

std::map<void*, std::size_t> sizes;

void unmap(void* block) {
  if (block == nullptr) return;
  const auto entry = sizes.extract(block);
  if (entry.empty()) std::abort();
  munmap(block, entry.mapped());
}

}  // namespace

namespace c10 {

void* alloc_cpu(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  void* const block =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::length_error("DefaultCPUAllocator: not enough memory");
  sizes[block] = bytes;
  return block;
}

void free_cpu(void* block) { unmap(block); }

}  // namespace c10

extern "C" const tenure::test::Libc10 stand_in{
    .allocate = [](std::size_t bytes) { return c10::alloc_cpu(bytes); },
#ifdef INLINES_FREE
    .free = unmap,
#else
    .free = [](void* block) { c10::free_cpu(block); },
#endif
    .own_blocks = [] { return sizes.size(); },
    .fills_with_zeros = &FLAGS_caffe2_cpu_allocator_do_zero_fill,
    .fills_with_junk = &FLAGS_caffe2_cpu_allocator_do_junk_fill,
    .moves_to_numa_node = &FLAGS_caffe2_cpu_numa_enabled};
