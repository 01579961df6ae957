#pragma once

// A frame of a private file mapping. Only the pages that the program has changed are ever copied.
// The others stay the kernel's, so they come from its page cache and follow the file.

#include <cstddef>
#include <cstdint>

#include "swap/frame_gate.hpp"
#include "swap/own_process.hpp"
#include "swap/private_file.hpp"

namespace tenure::detail {

struct FileFrame {
  PrivateFile file;
  std::size_t offset = 0;
  std::size_t bytes = 0;  ///< whole pages; 0 for a frame that is of no file
  /// While the frame is staged or saved, the pages that its buffer or its copy has.
  PageSet changed;

  /// Whether nothing of the file shows any more, so that the frame can move like any other.
  [[nodiscard]] bool is_all_changed() const noexcept;
  void copy_changed(const std::byte* source, std::byte* target) const noexcept;

  /// Maps the file at `address`, with the changed pages of `source`, in one step.
  void map_with_changes(const std::byte* source, std::uintptr_t address,
                        Access access) const noexcept;
  /// Has some pages of the frame at `address`, which is open for writing, show the file again.
  void revert(std::uintptr_t address, Extent pages) const noexcept;
  /// Unmaps the pages of a closed frame that has no changes, and lets the kernel take them first.
  void unmap_pages(std::uintptr_t address) const noexcept;
};

}  // namespace tenure::detail
