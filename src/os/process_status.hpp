#pragma once

// What the kernel says of this process as a whole. Nothing here allocates or needs much of a stack.
// Call it with all signals blocked.

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <functional>
#include <string_view>

#include "os/kept_file.hpp"

namespace tenure::detail {

struct ProcessStatus {
  // What is resident.
  std::size_t anonymous_bytes = 0;
  std::size_t file_bytes = 0;
  std::size_t shared_bytes = 0;

  std::size_t address_bytes = 0;  ///< of all its mappings
  std::size_t data_bytes = 0;     ///< of those that are private and writable
  std::size_t pinned_bytes = 0;   ///< that are registered with io_uring or a device
  std::size_t locked_bytes = 0;
  std::size_t threads = 0;
  bool is_traced = false;
};

/// A reader that may run while all other threads are stopped needs one of these to itself, since
/// one of them may hold the lock of any other. The same goes for MapsFile and PagemapFile.
class StatusFile : public KeptFile {
 public:
  constexpr StatusFile() noexcept : KeptFile("/proc/thread-self/status") {}

  /// All 0 without /proc.
  [[nodiscard]] ProcessStatus read() noexcept;

 private:
  std::array<char, 16384> text_{};
};

/// Tells how much of the process's anonymous memory is shared with its forked relatives.
class RollupFile : public KeptFile {
 public:
  constexpr RollupFile() noexcept : KeptFile("/proc/thread-self/smaps_rollup") {}

  /// The bytes that others would have to count, if each counted its equal share of every page. It
  /// walks all page tables.
  [[nodiscard]] std::size_t others_share() noexcept;

 private:
  std::array<char, 2048> text_{};
};

/// On a thread that has a table of descriptors to itself, the folder that lists the program's.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local const char* programs_descriptors =
    nullptr;

class DescriptorFolder : public KeptFile {
 public:
  constexpr DescriptorFolder() noexcept : KeptFile("/proc/thread-self/fd") {}

  /// Visits the descriptors that have no file behind them, such as "anon_inode:[eventfd]", perhaps
  /// twice. Returns false if it could not read them all. Pass a `std::ref`, which does not
  /// allocate.
  [[nodiscard]] bool for_each_anonymous_file(
      const std::function<void(std::string_view name, ino_t inode)>& visit) noexcept;

 private:
  alignas(8) std::array<char, 4096> names_{};
};

/// Has a core dump include private mappings of files, which by default it leaves out.
void dump_mapped_files_too() noexcept;

/// A write that starts here or later raises SIGXFSZ.
[[nodiscard]] std::size_t largest_file_bytes() noexcept;

}  // namespace tenure::detail
