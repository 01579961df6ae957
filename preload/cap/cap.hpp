#pragma once

#include <tenure/base/duration.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "swap/container_share.hpp"
#include "swap/overdraft.hpp"
#include "swap/ranked_mutex.hpp"
#include "swap/swap_limit.hpp"

namespace tenure::preload {

/// The limit that the user has set: on this process, or on its whole container.
///
/// It counts private and shared memory, and the libraries' pages. Pages of other files are the
/// kernel's, and count only as far as the swapper reads them ahead. No file's pages ever make a cap
/// impossible. Call its functions with all signals blocked, except those that only return a value.
class Cap final : public detail::SwapLimit {
 public:
  struct Standing {
    std::ptrdiff_t spare_bytes;
    std::size_t unswappable_bytes;
    std::size_t library_bytes;  ///< that are counted against this process
  };

  /// Takes "auto" or a size. A size that the container has no room for acts as "auto". Throws
  /// std::invalid_argument.
  Cap(const std::string& setting, std::filesystem::path directory);

  /// 0 if there is no limit to read.
  [[nodiscard]] std::size_t bytes() const noexcept;
  /// 0 for "auto".
  [[nodiscard]] std::size_t asked_bytes() const noexcept { return bytes_; }
  [[nodiscard]] const std::filesystem::path& directory() const noexcept { return directory_; }
  /// Null unless the cap is the container's.
  [[nodiscard]] detail::ContainerShare* container() noexcept {
    return container_ ? &*container_ : nullptr;
  }

  /// Asks the kernel. `untouched_bytes` are counted as held by `use`, and are not resident yet.
  [[nodiscard]] Standing measure(const detail::SwapUse& use, std::size_t untouched_bytes) noexcept;

  /// The program has mapped so much, and may be about to fill it faster than room can be made.
  /// That counts as taken for a moment.
  void expect(std::size_t bytes) noexcept;
  /// The kernel has one figure for the pages of all files. From now on, at most so many of them are
  /// taken for the libraries'.
  void bound_library_bytes(std::size_t bytes) noexcept { most_library_bytes_ = bytes; }
  [[nodiscard]] bool has_library_bound() const noexcept { return most_library_bytes_ != SIZE_MAX; }
  /// In a container, the libraries get room only once it is being divided anyway.
  void note_handover() noexcept { has_handed_over_ = true; }

  /// Keeps the first reason why nothing can be paged out, in case that comes to matter. It follows
  /// "because", and may end with a semicolon and a remedy.
  void note_obstacle(std::string_view reason) noexcept;

  /// Whether no amount of paging could keep it.
  [[nodiscard]] bool is_impossible(const Standing& standing,
                                   const detail::SwapUse& use) const noexcept;
  /// Call after all that can be given up has been. It tells the user once if that was not enough.
  void judge(const Standing& standing, const detail::SwapUse& use, detail::Seconds now) noexcept;
  /// Call at exit, in case that note is still waiting.
  void tell_of_overdraft() noexcept;
  [[nodiscard]] bool is_overdrawn() const noexcept { return is_overdrawn_; }
  [[nodiscard]] bool was_overdrawn() const noexcept { return was_overdrawn_; }

  /// For `fork`.
  [[nodiscard]] detail::RankedMutex& mutex() noexcept { return judging_; }

  std::ptrdiff_t spare_bytes(const detail::SwapUse& use) noexcept override;
  bool may_page() noexcept override;
  void note_thrashing(const detail::SwapUse& use, std::size_t needed_bytes) noexcept override;
  void note_failing_disk(const char* directory, int error) noexcept override;

 private:
  [[nodiscard]] std::size_t headroom(std::size_t library_bytes) noexcept;
  [[nodiscard]] std::size_t still_expected(std::size_t other_bytes) noexcept;
  void tell(const detail::Overdraft::Needs& needs) noexcept;
  void advise(const char* outcome, std::string_view cause, std::size_t needed_bytes) const noexcept;

  std::size_t bytes_ = 0;
  std::size_t container_bytes_ = SIZE_MAX;  // the usable part of a limit that is above a size
  std::optional<detail::ContainerShare> container_;
  std::filesystem::path directory_;
  std::atomic<bool> has_handed_over_ = false;
  std::atomic<std::size_t> most_library_bytes_ = SIZE_MAX;
  std::atomic<std::size_t> peak_library_bytes_ = 0;

  std::atomic<std::size_t> newly_expected_bytes_ = 0;
  std::atomic<std::size_t> expected_other_bytes_ = 0;  // what the rest may grow to
  std::atomic<detail::Seconds> expected_until_{};

  std::atomic<bool> has_obstacle_ = false;
  std::array<char, 320> obstacle_{};
  std::atomic<std::size_t> obstacle_length_ = 0;  // set once the text is whole
  std::atomic<bool> has_told_of_thrashing_ = false;

  detail::RankedMutex judging_{detail::LockRank::Overdraft};  // guards the next
  detail::Overdraft overdraft_{false};
  std::atomic<bool> is_overdrawn_ = false;
  std::atomic<bool> was_overdrawn_ = false;
};

/// Null until the library has started, and in a process that has no cap.
inline constinit Cap* process_cap = nullptr;
[[nodiscard]] inline bool is_cap_on() noexcept { return process_cap != nullptr; }

}  // namespace tenure::preload
