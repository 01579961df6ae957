#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "os/maps_file.hpp"
#include "os/pagemap_file.hpp"
#include "remap/read_around.hpp"
#include "remap/remap_guard.hpp"
#include "remap/victim_queue.hpp"
#include "store/file_store.hpp"

namespace tenure::detail {

/// Writes dirty memory to a store and maps that in its place, whoever allocated it. From then on it
/// is the kernel that reads it back, and that drops it again while it is unchanged.
///
/// The caller holds the store's lock, and keeps mappings from being moved. Not thread-safe.
class Freezer {
 public:
  /// `takes_clean_pages` is for a limit that the kernel does not keep: clean pages of frozen memory
  /// and of libraries then take their turn with the dirty ones. Throws std::bad_alloc.
  Freezer(FileStore& store, RemapGuard& guard, bool takes_clean_pages);
  Freezer(const Freezer&) = delete;
  Freezer& operator=(const Freezer&) = delete;
  ~Freezer() { abandon(); }

  /// Runs `work` with the threads stopped, as the guard does, after reviewing the store.
  [[nodiscard]] ThreadStop::Outcome stop_threads(const std::function<void()>& work) noexcept;

  // These two are only for that work.

  /// Surveys, and freezes a page of its own. The first write to a file takes much the longest.
  void rehearse(VictimQueue::Turns now) noexcept;
  /// Takes the memory of the frame that is first in the queue. Returns how much went, or nothing if
  /// the queue is empty.
  [[nodiscard]] std::optional<std::size_t> page_out_next(VictimQueue::Turns now) noexcept;

  // The rest go by the guard's list of mappings.

  /// Queues frames that have got memory. The list of mappings must be no older than the last frame
  /// that was paged out. It goes on where it left off, for a few milliseconds at
  /// most, and returns whether it has come to the end.
  bool survey(VictimQueue::Turns now) noexcept;
  /// Whether no page of a frame of a mapped file shows that file any more.
  [[nodiscard]] bool has_replaced_file(Extent frame) noexcept;
  /// Has the kernel read around the frozen pages that it misses, or not.
  void set_read_around(bool is_on) noexcept;
  /// From a sample.
  [[nodiscard]] ReadAround::PartlyRead estimate_partly_read() noexcept;

  enum class FileKind {
    /// Libraries, and other files that are mapped privately and writable.
    Counted,
    /// The rest, which is the kernel's alone, and shared memory.
    Other,
  };
  /// The clean pages that are mapped in, other than frozen ones.
  [[nodiscard]] std::size_t count_clean_bytes(FileKind kind) noexcept;

  [[nodiscard]] const VictimQueue& queue() const noexcept { return queue_; }
  [[nodiscard]] std::size_t written_bytes() const noexcept { return written_bytes_; }
  /// The clean pages of the program's own files among what has gone. They stay in the page cache,
  /// and come back at so little cost that they never get hot.
  [[nodiscard]] std::size_t unmapped_data_bytes() const noexcept { return unmapped_data_bytes_; }
  /// From now on those pages are of the kind `Other`.
  void leave_data_to_kernel() noexcept { takes_data_ = false; }
  /// Why the last frame could not be written, as an errno, or 0.
  [[nodiscard]] int write_error() const noexcept { return write_error_; }

  /// In a forked child: lets go of the descriptors.
  void abandon() noexcept;

 private:
  [[nodiscard]] bool is_of_library(const Mapping& mapping) const noexcept;
  [[nodiscard]] bool may_freeze(const Mapping& mapping) const noexcept;
  [[nodiscard]] bool may_unmap_clean(const Mapping& mapping) const noexcept;
  [[nodiscard]] bool freeze(Mapping part, PageSet dirty) noexcept;

  FileStore& store_;
  RemapGuard& guard_;
  const RemapRules& rules_;
  const bool takes_clean_pages_;
  const std::uintptr_t main_stack_;
  PagemapFile pagemap_;
  VictimQueue queue_;

  std::uintptr_t surveyed_until_ = 0;
  bool takes_data_ = true;
  bool reads_around_ = true;
  std::size_t written_bytes_ = 0;
  std::size_t unmapped_data_bytes_ = 0;
  int write_error_ = 0;
};

}  // namespace tenure::detail
