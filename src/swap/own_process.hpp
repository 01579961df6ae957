#pragma once

// What the kernel says of this process. Nothing here allocates or needs much of a stack. Call it
// with all signals blocked.

#include <sys/types.h>

#include <bitset>
#include <cstddef>
#include <functional>
#include <string_view>

#include "device/extent.hpp"

namespace tenure::detail {

struct OwnMemory {
  // What is resident.
  std::size_t anonymous_bytes = 0;
  std::size_t file_bytes = 0;
  std::size_t shared_bytes = 0;

  std::size_t address_bytes = 0;  ///< of all its mappings
  std::size_t data_bytes = 0;     ///< of those that are private and writable
  std::size_t pinned_bytes = 0;   ///< that are registered with io_uring or a device
  bool is_traced = false;
};
/// Without /proc it has only the peak, as `anonymous_bytes`.
[[nodiscard]] OwnMemory measure_own_memory() noexcept;

/// Of one frame of anonymous memory. Unlike the next two, it also works after `setuid`.
[[nodiscard]] std::size_t resident_bytes_of_frame(std::uintptr_t frame) noexcept;

/// The pages that the process has mapped in now. 0 if the kernel does not tell.
[[nodiscard]] std::size_t present_bytes(Extent pages) noexcept;

/// A bit for each of the kernel's pages in a frame.
using PageSet = std::bitset<kFrameBytes / kPageBytes>;
/// Those of some pages in one frame whose contents no file has, counted from the first. If the
/// kernel does not tell, the answer is the safe one: all of them.
[[nodiscard]] PageSet private_pages(Extent pages) noexcept;

/// False in a process that has changed its user or its root, unless it asked before that.
[[nodiscard]] bool can_tell_private_pages() noexcept;

/// A write that starts here or later raises SIGXFSZ.
[[nodiscard]] std::size_t largest_file_bytes() noexcept;

struct Mapping {
  Extent pages;
  bool is_writable = false;
  ino_t inode = 0;  ///< 0 unless it is of a file
  std::string_view name;
};

// These two return false if the list could not be read whole. They may visit something twice. Pass
// a `std::ref`, which does not allocate.

[[nodiscard]] bool for_each_mapping(const std::function<void(const Mapping&)>& visit) noexcept;
/// Visits the descriptors that have no file behind them, such as "anon_inode:[eventfd]".
[[nodiscard]] bool for_each_anonymous_file(
    const std::function<void(std::string_view name, ino_t inode)>& visit) noexcept;

/// Opens the files for all this now, rather than when they are first needed.
void open_process_files() noexcept;
/// Call before `chroot`, since an open folder would lead out of the new root.
void close_process_folder() noexcept;
/// Call in a forked child.
void forget_process_files() noexcept;

}  // namespace tenure::detail
