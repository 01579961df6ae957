#pragma once

// A freezer that may touch one stretch of addresses, and nothing else of the test's process.

#include <functional>
#include <mutex>
#include <vector>

#include "device/host_region.hpp"
#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "pager/store_rig.hpp"
#include "remap/freezer.hpp"
#include "store/scattered_writer.hpp"

namespace tenure::test {

class FreezeRig final : detail::RemapRules {
 public:
  FreezeRig() = default;
  FreezeRig(const FreezeRig&) = delete;
  FreezeRig& operator=(const FreezeRig&) = delete;
  ~FreezeRig() { detail::unmap(addresses); }

  /// Maps zeros at an offset into its addresses.
  std::byte* map(std::size_t offset, std::size_t bytes) const {
    return detail::pointer_to(
        detail::map_private({addresses.address + offset, bytes}, detail::kReadAndWrite, MAP_FIXED));
  }

  /// Pages out so many frames, or all, in one stop. Returns the bytes that went.
  std::size_t freeze(std::size_t most_frames = SIZE_MAX) {
    std::size_t bytes = 0;
    in_stop([&] {
      // A frame of which compaction is moving a page is left for the next survey.
      for (std::size_t before = SIZE_MAX; most_frames != 0 && bytes != before;) {
        before = bytes;
        while (!freezer.survey(0)) {
        }
        for (std::optional<std::size_t> freed;
             most_frames != 0 && (freed = freezer.page_out_next(0)); --most_frames)
          bytes += *freed;
      }
    });
    return bytes;
  }

  void collect() {
    in_stop([&] { disk.store.collect(SIZE_MAX); });
  }

  void in_stop(const std::function<void()>& work) {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(remapping);
    const std::lock_guard store_guard(disk.store.mutex());
    REQUIRE(freezer.stop_threads(work) == detail::ThreadStop::Outcome::Done);
  }

  /// As `madvise` does under the preloaded library.
  static void discard(detail::Extent pages) {
    REQUIRE(detail::advise(pages, MADV_DONTNEED));
    const detail::Uninterrupted uninterrupted;
    REQUIRE(!detail::may_be_frozen(pages) || detail::discard_frozen(pages, nullptr));
  }

  /// And `mremap`, which leaves no gap in the addresses here.
  void move(detail::Extent pages, std::size_t new_bytes, std::uintptr_t target) {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(remapping);
    REQUIRE(detail::remap_in_pieces(pages, pages.bytes,
                                    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, target,
                                    nullptr) == target);
    if (new_bytes > pages.bytes)
      map(target + pages.bytes - addresses.address, new_bytes - pages.bytes);
    const std::lock_guard store_guard(disk.store.mutex());
    disk.store.note_move(pages);
  }

  pid_t fork() {
    const std::lock_guard guard(remapping);
    const pid_t child = ::fork();
    if (child == 0) detail::process_files.forget_in_child();
    return child;
  }

  const detail::Extent addresses = detail::reserve_frames(512 * kFrame);
  std::vector<detail::Extent> held;
  std::mutex remapping;
  StoreRig disk;
  detail::RemapGuard remap_guard{*this};
  detail::Freezer freezer{disk.store, remap_guard, /*takes_clean_pages=*/true};

 private:
  [[nodiscard]] bool is_off_limits(std::uintptr_t frame) const noexcept override {
    return !addresses.contains(frame);
  }
  void list_held(detail::OwnVector<detail::Extent>& list) const override {
    list.insert(list.end(), held.begin(), held.end());
  }
  [[nodiscard]] bool may_freeze_file(const detail::Mapping& /*mapping*/) const noexcept override {
    return true;
  }
};

}  // namespace tenure::test
