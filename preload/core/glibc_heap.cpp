#include "preload/core/glibc_heap.hpp"

#include <array>
#include <atomic>
#include <bit>

#include "preload/core/next_functions.hpp"
#include "workspace/common/heap_trim.hpp"

namespace tenure::preload {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

/// glibc keeps twice as much free memory at the top of each heap as the largest block, of 128 KiB
/// to 32 MiB, that it has mapped and unmapped. If it saw none, it would give small blocks' pages
/// back and fault them in again on every step. So when the program frees a block of a new largest
/// size, glibc gets to map and unmap one too. Unlike `mallopt`, that respects the user's settings.
class SizesToShow {
 public:
  void watch(const void* block, std::size_t bytes) noexcept {
    const std::size_t power = std::bit_width(bytes / kLeastBytes) - 1;
    if (power < first_unshown_.load(kRelaxed) || power >= newest_.size()) return;
    newest_[power].bytes.store(bytes, kRelaxed);
    newest_[power].block.store(block, kRelaxed);
  }

  void show_if_watched(const void* block) noexcept {
    for (std::size_t power = first_unshown_.load(kRelaxed); power < newest_.size(); ++power) {
      if (newest_[power].block.load(kRelaxed) != block) continue;
      first_unshown_.store(power + 1, kRelaxed);
      next().free(next().malloc(newest_[power].bytes.load(kRelaxed)));
    }
  }

 private:
  static constexpr std::size_t kLeastBytes = 128 << 10;

  struct Watched {
    std::atomic<const void*> block = nullptr;
    std::atomic<std::size_t> bytes = 0;
  };
  std::array<Watched, 8> newest_;  // for each doubling of the least size
  std::atomic<std::size_t> first_unshown_ = 0;
};
constinit SizesToShow sizes_to_show;

}  // namespace

void tend_glibc_heap(const void* block, std::size_t bytes) noexcept {
  if (!next().is_glibc_malloc) return;
  sizes_to_show.watch(block, bytes);
  detail::trim_heap_if_workspaces_have_grown([] { next().malloc_trim(0); });
}

void tend_glibc_heap_at_free(const void* block) noexcept { sizes_to_show.show_if_watched(block); }

}  // namespace tenure::preload
