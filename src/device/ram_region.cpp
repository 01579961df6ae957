#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <vector>

#include "base/align.hpp"
#include "device/host_region.hpp"
#include "device/machine.hpp"

namespace tenure::detail {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// A page that was moved in is a *graft*: a mapping of its own, which also splits the one around
/// it. This counts them over the whole process, because the kernel's limit is per process.
constinit std::atomic<std::size_t> graft_count = 0;

bool is_mapped(void* page) noexcept {
  return msync(page, kPageBytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

[[noreturn]] void refuse(std::size_t bytes) {
  throw OutOfMemory(
      fmt::format("the kernel refused {} more memory; free some blocks, or check `ulimit -v`, "
                  "`ulimit -d` and vm.overcommit_memory",
                  format_bytes(bytes)));
}

class RamRegion final : public HostRegion {
 public:
  explicit RamRegion(std::size_t bytes)
      : HostRegion(bytes),
        // A larger huge page would make one touch commit far more than we count.
        advice_(huge_page_bytes() <= kPageBytes ? MADV_HUGEPAGE : MADV_NOHUGEPAGE),
        max_grafts_(max_mappings() / 4) {
    madvise(data(), size(), advice_);
  }

  ~RamRegion() override {
    graft_count -= static_cast<std::size_t>(std::count(grafts_.begin(), grafts_.end(), true));
  }

  /// The kernel supplies memory on the first touch. Access is granted only as far as it is needed,
  /// because that is what strict overcommit and `mlockall` charge for.
  void commit(std::size_t offset, std::size_t bytes) override {
    const std::size_t end = offset + bytes;
    check_machine_has(bytes);
    for (std::size_t at = offset; at < end; at += kPageBytes) {
      if (is_unmapped[at / kPageBytes] && !map_fresh_page(at, MAP_FIXED_NOREPLACE)) refuse(bytes);
    }
    if (end <= accessible_) return;
    grafts_.resize(align_up(end, kPageBytes) / kPageBytes);
    for_each_mapped(align_down(accessible_, kPageBytes), end, [&](void* start, std::size_t length) {
      if (mprotect(start, length, kReadWrite) != 0) refuse(bytes);
    });
    accessible_ = end;
  }

  void release(std::size_t offset, std::size_t bytes) noexcept override {
    madvise(data() + offset, bytes, MADV_DONTNEED);
    for (std::size_t at = offset; at < offset + bytes; at += kPageBytes) {
      // A fresh mapping merges with its neighbours again.
      if (grafts_[at / kPageBytes] && map_fresh_page(at, MAP_FIXED)) {
        grafts_[at / kPageBytes] = false;
        --graft_count;
      }
    }
  }

  bool move_page_from(Region& source, std::size_t source_offset, std::size_t offset) override {
    if (kernel_refuses_moves_) return false;
    commit(offset, kPageBytes);
    auto is_graft = grafts_[offset / kPageBytes];
    if (!is_graft && graft_count.load(std::memory_order_relaxed) >= max_grafts_) return false;

    if (mremap(source.data() + source_offset, kPageBytes, kPageBytes,
               MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, data() + offset) == MAP_FAILED) {
      kernel_refuses_moves_ = errno != ENOMEM;
      // It may have unmapped the target first. If that cannot be mended now, `commit` tries again.
      if (!map_fresh_page(offset, MAP_FIXED_NOREPLACE) && !is_mapped(data() + offset)) {
        is_unmapped[offset / kPageBytes] = true;
      }
      return false;
    }
    if (!is_graft) ++graft_count;
    is_graft = true;
    return true;
  }

 private:
  bool map_fresh_page(std::size_t offset, int placement) noexcept {
    std::byte* const page = data() + offset;
    void* const mapped = mmap(page, kPageBytes, kReadWrite, kAnonymous | placement, -1, 0);
    if (mapped != page) {
      // Before Linux 4.17, MAP_FIXED_NOREPLACE is taken for a hint.
      if (mapped != MAP_FAILED) munmap(mapped, kPageBytes);
      return false;
    }
    madvise(page, kPageBytes, advice_);
    is_unmapped[offset / kPageBytes] = false;
    return true;
  }

  int advice_;
  std::size_t max_grafts_;  // at two mappings each, half of what the process may have
  std::size_t accessible_ = 0;
  std::vector<bool> grafts_;  // by page
  bool kernel_refuses_moves_ = false;
};

class RamBacking final : public Backing {
 public:
  [[nodiscard]] std::unique_ptr<Backing> make_separate() const override { return ram_backing(); }

 private:
  void check_room(std::size_t bytes) const override { check_machine_has(bytes); }

  std::unique_ptr<Region> make_region(std::size_t bytes) override {
    return std::make_unique<RamRegion>(bytes);
  }
};

}  // namespace

std::unique_ptr<Backing> ram_backing() { return std::make_unique<RamBacking>(); }

}  // namespace tenure::detail
