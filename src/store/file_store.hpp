#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "disk/disk_file.hpp"
#include "os/maps_file.hpp"
#include "os/private_file.hpp"
#include "os/ranked_mutex.hpp"
#include "os/storage.hpp"
#include "store/fork_witnesses.hpp"

namespace tenure::detail {

/// What the user can do about an errno of the store. EDQUOT also stands for `--disk`.
[[nodiscard]] const char* remedy_for(int error) noexcept;

/// Bounds the disk space that the stores of a job take together.
class DiskQuota {
 public:
  /// Takes what this store has now, and returns whether it may have `more_bytes`.
  [[nodiscard]] virtual bool allows(std::size_t stored_bytes, std::size_t more_bytes) noexcept = 0;

 protected:
  ~DiskQuota() = default;
};

/// The nameless file in which a process's pages are while they are out of RAM.
///
/// The file is sparse, and divided into *zones*. A zone is the *home* of one stretch of addresses,
/// so neighbours in memory are neighbours in the file, and the kernel merges their mappings. A
/// zone's *places* each have the size of a frame. What is mapped where is the kernel's record, so
/// `munmap` need not tell the store.
///
/// A zone stops being a home when a mapping of it has moved elsewhere. It is *sealed*, and never
/// changes, while a forked child may be reading it.
///
/// The caller holds `mutex`, with all signals blocked, except as noted. Only the constructor calls
/// `malloc`.
class FileStore {
 public:
  static constexpr std::size_t kZoneBytes = 32 * kFrameBytes;

  struct Place {
    int error = 0;  ///< an errno
    std::size_t offset = 0;
  };

  /// Throws as PageFile does.
  FileStore(const std::filesystem::path& directory, DiskQuota& quota);
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;
  ~FileStore() { abandon(); }

  [[nodiscard]] RankedMutex& mutex() noexcept { return lock_; }

  /// Where an address is stored from now on. What its place held before may still be there.
  [[nodiscard]] Place home_of(std::uintptr_t address) noexcept;
  /// Whether the pages of a mapping can be stored in the place that it shows.
  [[nodiscard]] bool can_rewrite(const Mapping& mapping) noexcept;
  /// Call before writing so much to a place. Returns 0, or why there is no room as an errno.
  [[nodiscard]] int reserve(std::size_t offset, std::size_t bytes) noexcept;
  void note_written(std::size_t offset, std::size_t bytes) noexcept;
  /// Whether anything has been written to the place.
  [[nodiscard]] bool is_used(std::size_t offset) const noexcept;

  /// A place that is held stays as it is, though nothing maps it.
  void set_held(std::size_t offset, bool is_held) noexcept;
  /// The frozen pages of this range have moved to other addresses.
  void note_move(Extent pages) noexcept;

  /// Takes all mappings of the process, none of which may have moved since they were listed, and
  /// finds out which places are in use.
  void review(std::span<const Mapping> mappings) noexcept;
  /// The size of the places that were not in use then, and that `collect` would free.
  [[nodiscard]] std::size_t dead_bytes() noexcept;
  /// Frees up to so much of them. It must follow `review` under one hold of the lock.
  void collect(std::size_t most_bytes) noexcept;

  /// It needs no lock.
  void note_fork() noexcept { witnesses_.note_fork(); }
  /// In a forked child: lets go of its descriptors. Its mappings keep what it has inherited.
  void abandon() noexcept;

  // The rest needs no lock, and changes nothing in memory but the caller's stack.

  /// Has a range read as zeros, and take no room. Returns false if the file system cannot.
  [[nodiscard]] bool erase(std::size_t offset, std::size_t bytes) const noexcept;
  /// Maps a range privately in place of whatever is at these pages.
  [[nodiscard]] bool map(Extent pages, int protection, std::size_t offset) const noexcept;
  /// Frees the page cache of a range, as far as that is not mapped. A size of 0 means all.
  void drop_cache(std::size_t offset, std::size_t bytes) const noexcept;

  /// For transfers past the page cache. They fail if the program has closed the descriptor.
  [[nodiscard]] DiskFile disk_file() const noexcept;
  [[nodiscard]] const char* directory() const noexcept { return directory_.c_str(); }
  [[nodiscard]] FileId id() const noexcept { return id_; }
  /// What the kernel reads around a page that it misses.
  [[nodiscard]] std::size_t read_around_bytes() const noexcept { return read_around_bytes_; }
  /// The disk space that it takes.
  [[nodiscard]] std::size_t stored_bytes() const noexcept;

 private:
  static constexpr std::size_t kMostZones = std::size_t{1} << 14;
  using Places = std::bitset<kZoneBytes / kFrameBytes>;

  struct Zone {
    std::uintptr_t home_end = 0;  ///< of the addresses whose home it is, or 0
    ForkWitnesses::Moment first_use;
    Places used;
    Places whole;    ///< written in full, so that writing again takes no more room
    Places awaited;  ///< reserved, and not written yet
    Places held;
    Places mapped;

    [[nodiscard]] Places dead() const noexcept { return used & ~held & ~mapped; }
  };

  void probe_mapping();
  [[nodiscard]] Place add_zone(std::uintptr_t home_end) noexcept;
  [[nodiscard]] bool is_sealed(std::size_t zone) const noexcept;

  std::string directory_;
  DiskQuota& quota_;
  PrivateFile file_;
  bool is_direct_ = false;
  FileId id_;
  std::size_t read_around_bytes_ = 0;

  RankedMutex lock_{LockRank::Store};  // guards the rest
  ForkWitnesses witnesses_;
  OwnVector<Zone> zones_;
};

}  // namespace tenure::detail
