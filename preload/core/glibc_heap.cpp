#include "preload/core/glibc_heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <string_view>

#include "base/align.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/next_malloc.hpp"
#include "preload/core/variables.hpp"
#include "workspace/common/heap_trim.hpp"

namespace tenure::preload {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

constinit std::atomic<bool> has_option_from_program = false;
/// What we have set glibc's threshold for mapping to, or 0.
constinit std::atomic<int> glibc_threshold = 0;

/// Any of these settings stops glibc from adapting its thresholds, and so it stops us too.
bool are_thresholds_the_users() noexcept {
  constexpr std::array kVariables{"MALLOC_TRIM_THRESHOLD_", "MALLOC_TOP_PAD_",
                                  "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_"};
  constexpr std::array kTunables{"malloc.trim_threshold", "malloc.top_pad", "malloc.mmap_"};
  const std::string_view tunables = variable_or_empty("GLIBC_TUNABLES");
  return has_option_from_program ||
         std::ranges::any_of(kVariables,
                             [](const char* name) { return std::getenv(name) != nullptr; }) ||
         std::ranges::any_of(
             kTunables, [&](const char* name) { return tunables.find(name) != tunables.npos; });
}

/// glibc keeps twice as much free memory at the top of each heap as the largest block, of 128 KiB
/// to 32 MiB, that it has mapped and unmapped. If it saw none, it would give small blocks' pages
/// back and fault them in again on every step. So when the program frees a block of a new largest
/// size, glibc gets the thresholds that it would have chosen.
class LargestFreed {
 public:
  void watch(const void* block, std::size_t bytes) noexcept {
    const std::size_t power = std::bit_width(bytes / kLeastBytes) - 1;
    if (power < first_unfreed_.load(kRelaxed) || power >= newest_.size()) return;
    newest_[power].bytes.store(static_cast<int>(bytes), kRelaxed);
    newest_[power].block.store(block, kRelaxed);
  }

  void note_free(const void* block) noexcept {
    for (std::size_t power = first_unfreed_.load(kRelaxed); power < newest_.size(); ++power) {
      if (newest_[power].block.load(kRelaxed) != block) continue;
      first_unfreed_.store(power + 1, kRelaxed);
      raise_thresholds(newest_[power].bytes.load(kRelaxed));
    }
  }

 private:
  static constexpr std::size_t kLeastBytes = 128 << 10;

  [[gnu::cold]] static void raise_thresholds(int bytes) noexcept {
    if (are_thresholds_the_users()) return;
    glibc_threshold = bytes;
    call_next<"mallopt">(M_MMAP_THRESHOLD, bytes);
    call_next<"mallopt">(M_TRIM_THRESHOLD, 2 * bytes);
  }

  struct Watched {
    std::atomic<const void*> block = nullptr;
    std::atomic<int> bytes = 0;
  };
  std::array<Watched, 8> newest_;  // for each doubling of the least size
  std::atomic<std::size_t> first_unfreed_ = 0;
};
constinit LargestFreed largest_freed;

/// `malloc_trim` leaves the top of every arena but the first. Only a free of 64 KiB or more in that
/// arena shrinks it, and its own threads may be asleep. `realloc` works in the arena of its block,
/// so any thread can cause such a free with a block that is kept there for the purpose.
class ArenaHandles {
 public:
  void add_for_this_thread() noexcept {
    void* const handle = next_malloc().malloc(kHandleBytes);
    const auto is_beside = [&](const void* other) {
      return detail::address_of(other) / kHeapBytes == detail::address_of(handle) / kHeapBytes;
    };
    std::ranges::any_of(handles_, is_beside) ? next_malloc().free(handle) : keep(handle);
  }

  void free_in_each() noexcept {
    for (std::atomic<void*>& place : handles_) {
      void* handle = place.exchange(nullptr);
      if (handle == nullptr) continue;
      for (const std::size_t bytes : {kHandleBytes + (64 << 10) + 64, kHandleBytes}) {
        if (void* const resized = next_malloc().realloc(handle, bytes)) handle = resized;
      }
      keep(handle);
    }
  }

 private:
  /// A smaller block could come from the thread's cache, and so from any arena.
  static constexpr std::size_t kHandleBytes = 2048;
  /// An arena consists of heaps of this size and alignment.
  static constexpr std::size_t kHeapBytes = std::size_t{64} << 20;

  void keep(void* handle) noexcept {
    for (std::atomic<void*>& place : handles_) {
      if (void* none = nullptr; place.compare_exchange_strong(none, handle)) return;
    }
    next_malloc().free(handle);
  }

  std::array<std::atomic<void*>, 512> handles_{};
};
constinit ArenaHandles arena_handles;

}  // namespace

void tend_glibc_heap(const void* block, std::size_t bytes) noexcept {
  if (!next_malloc().is_glibcs) return;
  largest_freed.watch(block, bytes);
  detail::trim_heap_if_workspaces_have_grown([] { next_malloc().malloc_trim(0); });
}

void tend_glibc_heap_at_free(const void* block) noexcept { largest_freed.note_free(block); }

void note_glibc_option(int option) noexcept {
  if (option == M_TRIM_THRESHOLD || option == M_TOP_PAD || option == M_MMAP_THRESHOLD ||
      option == M_MMAP_MAX) {
    has_option_from_program = true;
  }
}

void note_glibc_arena() noexcept { arena_handles.add_for_this_thread(); }

void trim_glibc_heap() noexcept {
  if (glibc_threshold != 0 && !has_option_from_program) {
    call_next<"mallopt">(M_TRIM_THRESHOLD, 0);
    arena_handles.free_in_each();
    call_next<"mallopt">(M_TRIM_THRESHOLD, 2 * glibc_threshold);
  }
  next_malloc().malloc_trim(0);
}

}  // namespace tenure::preload
