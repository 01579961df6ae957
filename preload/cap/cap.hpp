#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "swap/container_share.hpp"
#include "swap/swap_limit.hpp"

namespace tenure::preload {

/// The limit that the user has set: on this process, or on its whole container.
class Cap final : public detail::SwapLimit {
 public:
  struct Standing {
    std::ptrdiff_t spare_bytes;
    std::size_t unswappable_bytes;
    std::size_t mapped_bytes;  ///< of this process's resident ones, in files and shared memory
  };

  /// Takes "auto" or a size. Throws std::invalid_argument.
  Cap(const std::string& setting, std::filesystem::path directory);

  /// 0 if there is no limit to read.
  [[nodiscard]] std::size_t bytes() const noexcept;
  [[nodiscard]] const std::filesystem::path& directory() const noexcept { return directory_; }
  /// Null unless the cap is the container's.
  [[nodiscard]] detail::ContainerShare* container() noexcept {
    return container_ ? &*container_ : nullptr;
  }

  /// Asks the kernel. `untouched_bytes` are counted as held by `use`, and are not resident yet.
  [[nodiscard]] Standing measure(const detail::SwapUse& use, std::size_t untouched_bytes) noexcept;
  /// Whether no amount of paging could keep it.
  [[nodiscard]] bool is_impossible(const Standing& standing,
                                   const detail::SwapUse& use) const noexcept;

  /// The program has mapped so much, and may be about to fill it faster than room can be made.
  /// That counts as taken for a moment.
  void expect(std::size_t bytes) noexcept;

  /// From now on the swapper gets enough to work with, whatever the rest takes.
  void suspend() noexcept { is_suspended_ = true; }
  /// Ends the process, and names a cap that would leave `swappable_bytes` beside the rest.
  [[noreturn]] void give_up(const char* reason, std::size_t unswappable_bytes,
                            std::size_t swappable_bytes) const noexcept;

  std::ptrdiff_t spare_bytes(const detail::SwapUse& use) noexcept override;
  void note_thrashing(const detail::SwapUse& use, std::size_t needed_bytes) noexcept override;

 private:
  [[nodiscard]] std::size_t headroom(std::size_t mapped_bytes) noexcept;
  [[nodiscard]] std::size_t still_expected(std::size_t other_bytes) noexcept;

  std::size_t bytes_ = 0;
  std::optional<detail::ContainerShare> container_;
  std::filesystem::path directory_;
  std::atomic<bool> is_suspended_ = false;
  std::atomic<std::size_t> most_mapped_bytes_ = 0;

  std::atomic<std::size_t> newly_expected_bytes_ = 0;
  std::atomic<std::size_t> expected_other_bytes_ = 0;  // what the rest may grow to
  std::atomic<detail::Seconds> expected_until_{};
};

/// Null until the library has started, and in a process that has no cap.
inline constinit Cap* process_cap = nullptr;
[[nodiscard]] inline bool is_cap_on() noexcept { return process_cap != nullptr; }

}  // namespace tenure::preload
