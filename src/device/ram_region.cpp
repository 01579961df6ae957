#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <vector>

#include "base/align.hpp"
#include "device/host_region.hpp"
#include "device/machine.hpp"

namespace tenure::detail {
namespace {

/// About how many mappings the regions have split into, over the whole process, because the
/// kernel's limit is per process.
constinit std::atomic<std::size_t> split_count = 0;

/// Not libc's wrapper, because that is a cancellation point and `malloc` must not be one.
bool is_mapped(void* frame) noexcept {
  return syscall(SYS_msync, frame, kFrameBytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

[[noreturn]] void refuse(std::size_t bytes) {
  throw OutOfMemory(
      fmt::format("the kernel refused {} more memory; free some blocks, or check `ulimit -v`, "
                  "`ulimit -d` and vm.overcommit_memory",
                  format_bytes(bytes)));
}

/// A frame is accessible only while it is committed, because that is what `ulimit -d`, strict
/// overcommit and `mlockall` charge for. The kernel supplies the memory on the first touch.
class RamRegion final : public HostRegion {
 public:
  explicit RamRegion(std::size_t bytes)
      : HostRegion(bytes), most_splits_(max_mappings() / 2), frames_(size() / kFrameBytes) {}

  ~RamRegion() override { split_count -= splits_around(0, frames_.size()); }

  void commit(std::size_t offset, std::size_t bytes) override {
    check_machine_has(bytes);
    std::size_t first = offset / kFrameBytes;
    const std::size_t end = align_up(offset + bytes, kFrameBytes) / kFrameBytes;
    for (std::size_t frame = first; frame < end; ++frame) {
      if (is_unmapped[frame] && !map_closed(frame, frame + 1, MAP_FIXED_NOREPLACE)) refuse(bytes);
    }
    while (!may_split() && first > 0 && is_closed(first - 1)) --first;
    while (first < end) {
      std::size_t last = first;
      while (last < end && is_closed(last)) ++last;
      if (last != first && !open(first, last)) refuse(bytes);
      first = last + 1;
    }
  }

  bool release(std::size_t offset, std::size_t bytes) noexcept override {
    const std::size_t first = offset / kFrameBytes;
    if (bytes < kFrameBytes) {
      // Otherwise the kernel would fill the hole again, or keep the huge page whole behind it.
      if (frames_[first].access == Access::Huge) {
        if (!advise(first, first + 1, Access::Small)) return false;
        madvise(data() + offset, kernel_page_bytes(), MADV_COLD);
      }
      return drop_pages(offset, bytes);
    }
    bool is_released = true;
    for_each_mapped(offset, offset + bytes, [&](std::byte* start, std::size_t length) {
      const auto at = static_cast<std::size_t>(start - data());
      is_released &= close(at / kFrameBytes, (at + length) / kFrameBytes) || drop_pages(at, length);
    });
    return is_released;
  }

  bool move_frame_from(Region& source, std::size_t source_offset, std::size_t offset) override {
    const std::size_t frame = offset / kFrameBytes;
    if (!can_move_ || is_unmapped[frame] || !may_split()) return false;
    std::byte* const origin = source.data() + source_offset;
    if (!move_pages(origin, kFrameBytes, data() + offset, MREMAP_DONTUNMAP)) {
      can_move_ = errno == ENOMEM || errno == EFAULT || errno == EAGAIN;
      mend(frame, frame + 1);
      return false;
    }
    // This tells a library that watches such calls, to keep track of what a network card has
    // pinned.
    madvise(origin, kFrameBytes, MADV_DONTNEED);
    const Access access =
        static_cast<RamRegion&>(source).frames_[source_offset / kFrameBytes].access;
    change(frame, frame + 1, [&](Mapping& mapping) { mapping = {access, true}; });
    return true;
  }

  bool advise_huge(std::size_t offset, std::size_t bytes, bool wants_huge) noexcept override {
    const std::size_t first = offset / kFrameBytes;
    const std::size_t end = (offset + bytes) / kFrameBytes;
    if (wants_huge) return may_split() && advise(first, end, Access::Huge);
    advise(first, end, Access::Small);
    return false;
  }

  [[nodiscard]] double touched_share(std::size_t offset,
                                     std::size_t bytes) const noexcept override {
    constexpr std::size_t kMostWindows = 4;
    const std::size_t page = kernel_page_bytes();
    const std::size_t window = std::min(bytes, kFrameBytes);
    const std::size_t windows = std::min(bytes / window, kMostWindows);
    std::array<unsigned char, kFrameBytes / kPageBytes> is_resident{};
    std::size_t touched = 0;
    for (std::size_t i = 0; i < windows; ++i) {
      const std::size_t start = offset + (bytes - window) * (2 * i + 1) / (2 * windows);
      if (mincore(data() + align_down(start, page), window, is_resident.data()) != 0) return 1;
      for (std::size_t at = 0; at < window / page; ++at) touched += is_resident[at] & 1U;
    }
    return static_cast<double>(touched * page) / static_cast<double>(windows * window);
  }

 private:
  enum class Access : unsigned char { Closed, Small, Huge };

  /// What decides whether the kernel can merge a frame's mapping with its neighbours'.
  struct Mapping {
    Access access = Access::Closed;
    bool was_moved_in = false;
  };

  [[nodiscard]] std::byte* address(std::size_t frame) const noexcept {
    return data() + frame * kFrameBytes;
  }
  [[nodiscard]] bool is_closed(std::size_t frame) const noexcept {
    return frames_[frame].access == Access::Closed && !is_unmapped[frame];
  }
  [[nodiscard]] bool may_split() const noexcept {
    return split_count.load(std::memory_order_relaxed) < most_splits_;
  }

  bool open(std::size_t first, std::size_t end) noexcept {
    const std::size_t bytes = (end - first) * kFrameBytes;
    // Only locked addresses refuse this. Under `mlockall`, granting access would bring in whole
    // frames, of which a workspace counts only the pages that it uses.
    if (madvise(address(first), bytes, MADV_DONTNEED) != 0 && errno == EINVAL) {
      mlock2(address(first), bytes, MLOCK_ONFAULT);
      can_move_ = false;  // a move would unlock the mapping that it leaves
    }
    madvise(address(first), bytes, MADV_NOHUGEPAGE);
    if (mprotect(address(first), bytes, PROT_READ | PROT_WRITE) != 0) return false;
    change(first, end, [](Mapping& mapping) { mapping = {Access::Small}; });
    return true;
  }

  /// As `munmap` would, a fresh mapping also ends any lock or advice that a block's user has left.
  bool close(std::size_t first, std::size_t end) noexcept {
    if (all_have(first, end, Access::Closed)) return true;
    const bool adds_splits = !frames_[first].was_moved_in && first > 0 && !is_closed(first - 1) &&
                             end < frames_.size() && !is_closed(end);
    if (adds_splits && !may_split()) return false;
    if (map_closed(first, end, MAP_FIXED)) return true;
    mend(first, end);
    return false;
  }

  bool advise(std::size_t first, std::size_t end, Access access) noexcept {
    if (all_have(first, end, access)) return true;
    const int advice = access == Access::Huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE;
    if (madvise(address(first), (end - first) * kFrameBytes, advice) != 0) return false;
    change(first, end, [&](Mapping& mapping) { mapping.access = access; });
    return true;
  }

  bool map_closed(std::size_t first, std::size_t end, int placement) noexcept {
    const std::size_t bytes = (end - first) * kFrameBytes;
    void* const mapped = mmap(address(first), bytes, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement, -1, 0);
    if (mapped != address(first)) {
      // Before Linux 4.17, MAP_FIXED_NOREPLACE is taken for a hint.
      if (mapped != MAP_FAILED) munmap(mapped, bytes);
      return false;
    }
    for (std::size_t frame = first; frame < end; ++frame) is_unmapped[frame] = false;
    change(first, end, [](Mapping& mapping) { mapping = {}; });
    return true;
  }

  /// A call that failed may have unmapped its target first. If that cannot be mended now, `commit`
  /// tries again.
  void mend(std::size_t first, std::size_t end) noexcept {
    for (std::size_t frame = first; frame < end; ++frame) {
      if (!is_mapped(address(frame)) && !map_closed(frame, frame + 1, MAP_FIXED_NOREPLACE)) {
        is_unmapped[frame] = true;
      }
    }
  }

  [[nodiscard]] bool all_have(std::size_t first, std::size_t end, Access access) const noexcept {
    return std::all_of(frames_.data() + first, frames_.data() + end,
                       [&](Mapping mapping) { return mapping.access == access; });
  }

  template <class Change>
  void change(std::size_t first, std::size_t end, Change change_one) noexcept {
    const std::size_t before = splits_around(first, end);
    std::for_each(frames_.data() + first, frames_.data() + end, change_one);
    split_count += splits_around(first, end) - before;
  }

  [[nodiscard]] std::size_t splits_around(std::size_t first, std::size_t end) const noexcept {
    std::size_t splits = 0;
    for (std::size_t frame = std::max<std::size_t>(first, 1);
         frame <= end && frame < frames_.size(); ++frame) {
      const Mapping below = frames_[frame - 1];
      const Mapping above = frames_[frame];
      if (below.access != above.access || below.was_moved_in || above.was_moved_in) ++splits;
    }
    return splits;
  }

  std::size_t most_splits_;  // half of the mappings that the process may have
  std::vector<Mapping> frames_;
  bool can_move_ = true;
};

class RamBacking final : public Backing {
 public:
  [[nodiscard]] MemoryTraits traits() const noexcept override {
    return {.is_private_ram = true,
            .release_bytes = kernel_page_bytes(),
            .is_zero_when_fresh = true,
            .huge_pages = huge_pages_};
  }

  [[nodiscard]] std::unique_ptr<Backing> make_separate() const override { return ram_backing(); }

 private:
  void check_room(std::size_t bytes) const override { check_machine_has(bytes); }

  std::unique_ptr<Region> make_region(std::size_t bytes) override {
    return std::make_unique<RamRegion>(bytes);
  }

  HugePages huge_pages_ = huge_page_setting();
};

}  // namespace

std::unique_ptr<Backing> ram_backing() { return std::make_unique<RamBacking>(); }

}  // namespace tenure::detail
