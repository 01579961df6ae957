#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>

#include "os/maps_file.hpp"
#include "remap/thread_stop.hpp"

namespace tenure::detail {

inline constexpr Extent kAllAddresses{0, std::size_t{1} << 48};

/// Why a stop did not come about, if that is not worth telling.
inline constexpr char kPassingObstacle[] = "it is busy";

/// What must be known of a process to replace its pages. It may be asked while all threads are
/// stopped.
class RemapRules {
 public:
  /// Whether a frame is another's to page.
  [[nodiscard]] virtual bool is_off_limits(std::uintptr_t frame) const noexcept = 0;
  /// Appends the memory that must keep its pages, such as what a device or the kernel holds.
  virtual void list_held(OwnVector<Extent>& held) const = 0;
  /// Whether the changed pages of this private mapping of a file may be frozen, which is so only if
  /// a discard could bring the file back, or is not to be expected.
  [[nodiscard]] virtual bool may_freeze_file(const Mapping& mapping) const noexcept = 0;

 protected:
  ~RemapRules() = default;
};

/// False for pages that must not be replaced, though the list of mappings does not show it.
[[nodiscard]] bool is_ordinary(Extent pages) noexcept;

/// What freezing and sharing both need in order to put another mapping in the place of some pages:
/// that no thread can write, the list of mappings, and the memory that must not be touched.
///
/// The caller keeps mappings from being moved. Not thread-safe.
class RemapGuard {
 public:
  /// Throws std::bad_alloc.
  explicit RemapGuard(const RemapRules& rules);
  RemapGuard(const RemapGuard&) = delete;
  RemapGuard& operator=(const RemapGuard&) = delete;
  ~RemapGuard() { abandon(); }

  /// Runs `work` with the threads stopped, as ThreadStop does, after listing the mappings. The work
  /// may write to `written`, which is then not to be touched either.
  [[nodiscard]] ThreadStop::Outcome stop_threads(
      const std::function<void()>& work, std::initializer_list<Extent> written = {}) noexcept;

  // These three are only for that work.

  /// Calls `visit(part)` for each stretch of a mapping that is neither held nor in use.
  template <class Visit>
  void for_each_touchable_part(const Mapping& mapping, Visit visit) const {
    std::uintptr_t at = mapping.pages.address;
    auto next =
        std::ranges::partition_point(untouchable_, [&](Extent pages) { return pages.end() <= at; });
    for (; at < mapping.pages.end(); at = next++->end()) {
      const std::uintptr_t end = next != untouchable_.end() ? next->address : mapping.pages.end();
      if (end > at) visit(mapping.within({at, end - at}));
      if (next == untouchable_.end()) return;
    }
  }

  /// Whether all of a range is plain, writable memory, over which a copy may be mapped.
  [[nodiscard]] bool may_replace(Extent pages) const noexcept;
  /// Makes the replaced pages of a range anonymous again, except those that are held or in use. Its
  /// frames must be open. Returns false if it cannot.
  [[nodiscard]] bool thaw(Extent pages, bool only_copies = false) const noexcept;

  /// It may also be called while the threads run. Returns false if it cannot.
  bool list_mappings() noexcept;
  [[nodiscard]] std::span<const Mapping> mappings() const noexcept { return listed_; }
  /// Those that overlap a range.
  [[nodiscard]] std::span<const Mapping> mappings_in(Extent range) const noexcept;

  [[nodiscard]] const RemapRules& rules() const noexcept { return rules_; }
  [[nodiscard]] const ThreadStop& last_stop() const noexcept { return stop_; }

  /// As KeptFile's.
  void keep_open() noexcept { maps_.keep_open(); }
  /// In a forked child: lets go of the descriptor.
  void abandon() noexcept { maps_.forget_in_child(); }

 private:
  void gather_untouchable(std::initializer_list<Extent> written);

  const RemapRules& rules_;
  MapsFile maps_;
  ThreadStop stop_;
  OwnVector<Mapping> mapping_buffer_;
  std::span<const Mapping> listed_;
  OwnVector<Extent> untouchable_;  // whole pages, in order, and apart
};

}  // namespace tenure::detail
