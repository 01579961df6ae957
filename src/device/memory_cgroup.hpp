#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenure::detail {

/// The memory limits of this process's cgroup and of its ancestors, as they were when this was
/// made, in version 1 or 2. It keeps the innermost eight, and never allocates.
class MemoryCgroup {
 public:
  /// The paths under /proc and /sys are taken to start at `root`, which tests point at a fake tree.
  explicit MemoryCgroup(std::string_view root) noexcept;

  /// The kernel's caches of pages and of names count as free, because it drops them before it kills
  /// anything.
  struct Room {
    std::size_t least_bytes = SIZE_MAX;  ///< so much or more is free under every limit
    std::size_t shortage_bytes = 0;      ///< to be freed for every limit to have a tenth to spare
  };
  /// As it will be once so many more bytes have been touched.
  [[nodiscard]] Room room(std::size_t coming_bytes = 0) const noexcept;

  /// The cgroup with the lowest limit.
  struct Tightest {
    std::size_t limit_bytes;
    std::string_view folder;
    bool is_version_1;
  };
  /// Nothing if there is no limit.
  [[nodiscard]] std::optional<Tightest> tightest() const noexcept;

  /// Those caches, from the text of `memory.stat`. Version 1 has only the pages there.
  [[nodiscard]] static std::size_t caches_in(std::string_view stat, bool is_version_1) noexcept;

 private:
  /// A cgroup with a limit. Its folder is the start of `folder_`.
  struct Limit {
    std::size_t folder_length;
    std::size_t bytes;
  };

  [[nodiscard]] std::string_view read(std::size_t folder_length, std::string_view name,
                                      std::span<char> buffer) const noexcept;
  [[nodiscard]] std::size_t read_number(std::size_t folder_length, std::string_view name,
                                        std::size_t otherwise) const noexcept;
  [[nodiscard]] std::size_t usage_of(std::size_t folder_length) const noexcept;
  [[nodiscard]] std::size_t reclaimable_of(std::size_t folder_length) const noexcept;
  [[nodiscard]] std::size_t limit_of(std::size_t folder_length) const noexcept;
  [[nodiscard]] std::size_t limit_of_hidden_ancestors(std::size_t mount_length) const noexcept;

  bool is_version_1_ = false;
  std::array<char, 1024> folder_{};
  std::array<Limit, 8> limits_{};
  std::size_t limit_count_ = 0;
};

}  // namespace tenure::detail
