#pragma once

#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "base/fork.hpp"
#include "disk/disk_queue.hpp"
#include "disk/page_file.hpp"
#include "workspace/common/block_source.hpp"
#include "workspace/common/settings.hpp"
#include "workspace/paging/file_space.hpp"
#include "workspace/paging/timetable.hpp"
#include "workspace/pool/pool.hpp"

namespace tenure::detail {

struct PagerEntry;

/// Stashed blocks in one state, by when they are needed.
struct Shelf {
  using Entries = std::multimap<Timetable::Due, PagerEntry*>;
  Entries entries;
  std::size_t bytes = 0;
};

/// What a pager knows of one block.
struct PagerEntry {
  std::byte* data = nullptr;  ///< null while it is not in RAM
  SavedBlock saved;
  std::size_t users = 1;  ///< 0 while it is stashed
  bool was_fetched = false;
  Timetable::Ticket ticket;
  Transfer transfer;  ///< its offset is 0 while it has no place in the file

  Shelf* shelf = nullptr;  ///< null while it has users, and once a fork has lost it
  Shelf::Entries::iterator place;
  // Kept while it is in neither container, so that adding it to one cannot fail.
  Shelf::Entries::node_type shelf_node;
  std::set<const void*>::node_type address_node;
};

/// Keeps a pool under its budget by moving stashed blocks to disk and back. Thread-safe.
///
/// A block loses its memory only at the moment when a request does not fit, and it is the one that
/// is needed last. Predictions merely start its write early and its read in time, so a wrong one
/// costs time and never data, and no decision depends on how fast the disk is.
///
/// It lets go of its lock whenever it waits for the disk, and then looks at everything afresh.
class Pager final : public SourceWrapper {
 public:
  /// `below` is the pool or a wrapper of it. All three must outlive the pager.
  Pager(BlockSource& below, Pool& pool, const Settings& settings);

  /// Makes room first, and throws HardLimit rather than return null.
  void* allocate(const Request& request) override;
  /// The same for a large block.
  void* resize(void* block, std::size_t bytes, Resizing resizing) override;
  // A block that has been taken over is not live for these two.
  FreeResult free(void* block) noexcept override;
  std::size_t size_of(const void* block) noexcept override;

  /// For a thread that enters the workspace when no other is in it.
  void begin_cycle() noexcept;
  /// Gives back the disk space that no block is using.
  void trim() noexcept;
  /// Trims, and from now on gives disk space back as blocks go.
  void close() noexcept;
  /// Closes the file, once no block has been or can be taken over.
  void abandon() noexcept;
  [[nodiscard]] PagingStats stats() noexcept;

  // PagedBlock's side.
  /// Null if no live block starts there.
  std::unique_ptr<PagerEntry> take_over(void* block);
  void stash(PagerEntry& entry) noexcept;
  void* fetch(PagerEntry& entry);
  void free(PagerEntry& entry) noexcept;

 private:
  using Guard = std::unique_lock<ForkSafeLock>;

  [[nodiscard]] Guard lock() noexcept;
  [[nodiscard]] std::size_t live_bytes() const noexcept { return pool_.large_heap().live_bytes(); }
  [[nodiscard]] std::size_t room_bytes() const noexcept;

  /// `attempt(is_last_resort)` returns whether it has succeeded.
  template <class Attempt>
  void with_room_for(std::size_t bytes, Guard& guard, Attempt attempt);
  bool page_out_last_needed(bool& has_retried, Guard& guard);
  bool is_complete(Transfer& transfer, bool& has_retried, Guard& guard);
  bool is_cancelled(Transfer& transfer, Guard& guard) noexcept;
  void wait_for(const Transfer& transfer, Guard& guard) noexcept;
  [[noreturn]] void throw_over_budget(std::size_t bytes) const;

  void work_ahead() noexcept;
  [[nodiscard]] bool has_room_to_read(const PagerEntry& entry) const noexcept;
  void start(Transfer& transfer);
  void start_write(PagerEntry& entry);
  bool start_read(PagerEntry& entry, bool is_last_resort);
  void evict_memory(PagerEntry& entry) noexcept;
  void leave_disk(PagerEntry& entry) noexcept;
  void discard_stale_space(Guard& guard) noexcept;

  Pool& pool_;
  const Settings& settings_;
  /// Kept free, or ready to be freed at once, while the future is unknown.
  std::size_t headroom_;

  ForkSafeLock lock_{LockRank::Pager};  // guards the rest
  ProcessStamp process_;
  std::optional<PageFile> file_;  // opened at once, so that a bad directory is reported then
  DiskQueue disk_{1};
  FileSpace file_space_;
  Timetable timetable_;
  std::set<const void*> taken_over_;  // the addresses of those that are in RAM
  bool was_surprised_ = false;  // this pass had to page out a block that it had not begun to write
  bool has_disk_failed_ = false;
  bool is_closed_ = false;
  std::size_t cycles_since_write_ = 0;
  Shelf in_ram_;
  Shelf in_both_;  // or on its way from one to the other
  Shelf on_disk_;
};

}  // namespace tenure::detail
