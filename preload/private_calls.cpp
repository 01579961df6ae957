#include "preload/private_calls.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "preload/core/libc_symbols.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/next_malloc.hpp"
#include "preload/served_blocks.hpp"

namespace tenure::preload {
namespace {

/// What one of those calls does with a block of ours. The arguments that it lacks are garbage.
using PrivateCall = void* (*)(void* block, std::size_t second, std::size_t third,
                              std::size_t fourth);

void* free_privately(void* block, std::size_t /*unused*/, std::size_t /*unused*/,
                     std::size_t /*unused*/) {
  return std::free(block), nullptr;
}

/// It also stands for `xallocx`, which returns the old size if it cannot resize in place.
void* measure_privately(void* block, std::size_t /*unused*/, std::size_t /*unused*/,
                        std::size_t /*unused*/) {
  return detail::pointer_to(usable_size(block));
}

void* reallocate_privately(void* block, std::size_t bytes, std::size_t /*unused*/,
                           std::size_t /*unused*/) {
  return std::realloc(block, bytes);
}

void* reallocate_with_flags(void* block, std::size_t bytes, std::size_t flags,
                            std::size_t /*unused*/) {
  constexpr std::size_t kLogOfAlignment = 0x3F;  // as MALLOCX_LG_ALIGN
  constexpr std::size_t kWantsZeros = 0x40;      // MALLOCX_ZERO
  const std::size_t alignment =
      std::max(std::size_t{1} << (flags & kLogOfAlignment), sizeof(void*));
  void* moved = nullptr;
  if (posix_memalign(&moved, alignment, bytes) != 0) return nullptr;
  const std::size_t kept = std::min(bytes, usable_size(block));
  std::memcpy(moved, block, kept);
  if ((flags & kWantsZeros) != 0) std::memset(static_cast<char*>(moved) + kept, 0, bytes - kept);
  std::free(block);
  return moved;
}

constexpr auto kPrivateCalls =
    std::to_array<std::pair<const char*, PrivateCall>>({{"dallocx", free_privately},
                                                        {"sdallocx", free_privately},
                                                        {"sallocx", measure_privately},
                                                        {"xallocx", measure_privately},
                                                        {"rallocx", reallocate_with_flags},
                                                        {"tc_free", free_privately},
                                                        {"tc_free_sized", free_privately},
                                                        {"tc_malloc_size", measure_privately},
                                                        {"tc_realloc", reallocate_privately},
                                                        {"mi_free", free_privately},
                                                        {"mi_free_size", free_privately},
                                                        {"mi_usable_size", measure_privately},
                                                        {"mi_realloc", reallocate_privately}});

constinit std::array<PrivateCall, kPrivateCalls.size()> original_calls{};

template <std::size_t Index>
void* dispatch_private_call(void* block, std::size_t second, std::size_t third,
                            std::size_t fourth) {
  return (is_served(block) ? kPrivateCalls[Index].second : original_calls[Index])(block, second,
                                                                                  third, fourth);
}

template <std::size_t... Indices>
void redirect_private_calls(std::index_sequence<Indices...> /*all*/) noexcept {
  const LoadedObject allocator = LoadedObject::at(next_malloc().malloc);
  original_calls = {reinterpret_cast<PrivateCall>(
      redirect_function(allocator, kPrivateCalls[Indices].first,
                        reinterpret_cast<void*>(dispatch_private_call<Indices>)))...};
}

}  // namespace

void take_over_private_calls() noexcept {
  if (!next_malloc().is_glibcs)
    redirect_private_calls(std::make_index_sequence<kPrivateCalls.size()>());
}

// glibc's own two are always there.
// NOLINTBEGIN(readability-identifier-naming)

TENURE_INTERPOSE void __libc_free(void* block) noexcept {
  handed_back(block);
  is_served(block) ? free_served(block) : next_malloc().libc_free(block);
}

TENURE_INTERPOSE void* __libc_realloc(void* block, std::size_t bytes) noexcept {
  return is_served(block) || !can_next_resize(block) ? std::realloc(block, bytes)
                                                     : next_malloc().libc_realloc(block, bytes);
}

// NOLINTEND(readability-identifier-naming)

}  // namespace tenure::preload
