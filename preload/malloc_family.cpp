// malloc and its kin. Whatever is small, odd or refused goes to the next malloc unchanged, which
// therefore decides every error and errno.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/align.hpp"
#include "preload/core/glibc_heap.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/next_malloc.hpp"
#include "preload/core/small_blocks.hpp"
#include "preload/served_blocks.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

/// Has the next malloc make a block, in place of one of `old_bytes`.
template <class Call>
[[gnu::always_inline]] inline void* allocate_next(Call call_next,
                                                  std::ptrdiff_t old_bytes = 0) noexcept {
  void* block = call_next();
  // Under `ulimit -v` or `ulimit -d`, what it lacks may lie idle in the workspace.
  if (block == nullptr && trim_workspace()) [[unlikely]]
    block = call_next();
  if (block != nullptr) count_small_block(counted_size(block) - old_bytes, nullptr);
  return block;
}

[[gnu::always_inline]] inline void free_next(void* block, const void* caller) noexcept {
  const NextMalloc& functions = next_malloc();
  count_small_block(-counted_size(block), caller);
  functions.free(block);
}

template <class Call>
[[gnu::always_inline]] inline void* serve(std::size_t bytes, std::size_t alignment, bool is_zeroed,
                                          const void* caller, Call call_next) noexcept {
  if (is_large(bytes, alignment)) [[unlikely]] {
    if (void* const block = allocate_served({bytes, alignment, is_zeroed}, caller))
      return handed_out(block, bytes, caller);
  }
  note_unserved(bytes, caller);
  return handed_out(allocate_next(call_next), bytes, caller);
}

/// A block moves to the workspace when it grows large. One that is well past that stays, since
/// the next malloc may be able to grow it without a copy, which under a cap it cannot.
void* reallocate_foreign(void* block, std::size_t bytes, const void* caller) noexcept {
  if (is_large(bytes)) {
    const std::size_t old_bytes = block != nullptr ? next_malloc().malloc_usable_size(block) : 0;
    if (void* const grown =
            is_large(old_bytes / 2) && !kHasCap ? nullptr : allocate_served({bytes}, caller)) {
      std::copy_n(static_cast<char*>(block), std::min(old_bytes, bytes), static_cast<char*>(grown));
      free_next(block, caller);
      return grown;
    }
  }
  note_unserved(bytes, caller);
  const auto call_next = [&] {
    if (bytes == 0 || can_next_resize(block)) return next_malloc().realloc(block, bytes);
    void* const copy = next_malloc().malloc(bytes);
    if (copy == nullptr) return copy;
    std::memcpy(copy, block, std::min(next_malloc().malloc_usable_size(block), bytes));
    next_malloc().free(block);
    return copy;
  };
  if (bytes != 0 || block == nullptr) return allocate_next(call_next, counted_size(block));
  // For a size of 0, null means that the block has been freed.
  count_small_block(-counted_size(block), nullptr);
  return call_next();
}

void* reallocate_ours(void* block, std::size_t bytes, const void* caller) noexcept {
  if (bytes == 0) return free_served(block), nullptr;
  if (is_large(bytes)) {
    if (void* const resized = resize_served(block, bytes, caller)) return resized;
  }
  const std::size_t old_bytes = usable_size(block);
  if (old_bytes == 0) return errno = ENOMEM, nullptr;
  void* const copy = allocate_next([&] { return next_malloc().malloc(bytes); });
  if (copy == nullptr) return bytes <= old_bytes ? block : nullptr;  // shrinking never fails
  std::memcpy(copy, block, std::min(old_bytes, bytes));
  free_served(block);
  return copy;
}

void* reallocate_any(void* block, std::size_t bytes, const void* caller) noexcept {
  const Charge replaced = handed_back(block, /*is_resized=*/true);
  return handed_out(is_served(block) ? reallocate_ours(block, bytes, caller)
                                     : reallocate_foreign(block, bytes, caller),
                    bytes, caller, replaced);
}

[[gnu::always_inline]] inline void free_any(void* block) noexcept {
  handed_back(block);
  is_served(block) ? free_served(block) : free_next(block, __builtin_return_address(0));
}

}  // namespace

TENURE_INTERPOSE void* malloc(std::size_t bytes) noexcept {
  return serve(bytes, 1, false, __builtin_return_address(0),
               [=] { return next_malloc().malloc(bytes); });
}

TENURE_INTERPOSE void* calloc(std::size_t count, std::size_t size) noexcept {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) return next_malloc().calloc(count, size);
  return serve(bytes, 1, true, __builtin_return_address(0),
               [=] { return next_malloc().calloc(count, size); });
}

TENURE_INTERPOSE void* realloc(void* block, std::size_t bytes) noexcept {
  return reallocate_any(block, bytes, __builtin_return_address(0));
}

TENURE_INTERPOSE void* reallocarray(void* block, std::size_t count, std::size_t size) noexcept {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes)) return errno = ENOMEM, nullptr;
  return reallocate_any(block, bytes, __builtin_return_address(0));
}

TENURE_INTERPOSE void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return serve(bytes, alignment, false, __builtin_return_address(0),
               [=] { return next_malloc().memalign(alignment, bytes); });
}

TENURE_INTERPOSE void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return serve(bytes, alignment, false, __builtin_return_address(0),
               [=] { return next_malloc().aligned_alloc(alignment, bytes); });
}

TENURE_INTERPOSE int posix_memalign(void** result, std::size_t alignment,
                                    std::size_t bytes) noexcept {
  if (is_large(bytes, alignment) && alignment >= sizeof(void*)) {
    if (void* const block = allocate_served({bytes, alignment}, __builtin_return_address(0))) {
      *result = handed_out(block, bytes, __builtin_return_address(0));
      return 0;
    }
  }
  note_unserved(bytes, __builtin_return_address(0));
  int error = next_malloc().posix_memalign(result, alignment, bytes);
  if (error == ENOMEM && trim_workspace())
    error = next_malloc().posix_memalign(result, alignment, bytes);
  if (error != 0) return error;
  count_small_block(counted_size(*result), nullptr);
  handed_out(*result, bytes, __builtin_return_address(0));
  return 0;
}

TENURE_INTERPOSE void* valloc(std::size_t bytes) noexcept {
  return serve(bytes, tenure::detail::kernel_page_bytes(), false, __builtin_return_address(0),
               [=] { return next_malloc().valloc(bytes); });
}

TENURE_INTERPOSE void* pvalloc(std::size_t bytes) noexcept {
  // A size that overflows becomes 0, and is thus left to the next.
  return serve(detail::align_up(bytes, tenure::detail::kernel_page_bytes()),
               tenure::detail::kernel_page_bytes(), false, __builtin_return_address(0),
               [=] { return next_malloc().pvalloc(bytes); });
}

TENURE_INTERPOSE void free(void* block) noexcept { free_any(block); }

/// For programs that were built against glibc 2.25 or older.
TENURE_INTERPOSE void cfree(void* block) noexcept { free_any(block); }

TENURE_INTERPOSE void free_sized(void* block, std::size_t /*bytes*/) noexcept { free_any(block); }

TENURE_INTERPOSE void free_aligned_sized(void* block, std::size_t /*alignment*/,
                                         std::size_t /*bytes*/) noexcept {
  free_any(block);
}

TENURE_INTERPOSE std::size_t malloc_usable_size(void* block) noexcept {
  return is_served(block) ? usable_size(block) : next_malloc().malloc_usable_size(block);
}

TENURE_INTERPOSE int mallopt(int option, int value) noexcept {
  note_glibc_option(option);
  return call_next<"mallopt">(option, value);
}

TENURE_INTERPOSE int malloc_trim(std::size_t kept_bytes) noexcept {
  const std::size_t resident_before = detail::resident_bytes_in_workspaces();
  const bool has_trimmed =
      trim_workspace() && detail::resident_bytes_in_workspaces() < resident_before;
  return next_malloc().malloc_trim(kept_bytes) != 0 || has_trimmed ? 1 : 0;
}

}  // namespace tenure::preload
