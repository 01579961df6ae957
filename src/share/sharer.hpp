#pragma once

#include <tenure/base/duration.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "device/machine.hpp"
#include "device/mapped_allocator.hpp"
#include "os/maps_file.hpp"
#include "os/pagemap_file.hpp"
#include "remap/remap_guard.hpp"
#include "share/copy_files.hpp"
#include "share/piece_key.hpp"
#include "share/share_index.hpp"
#include "share/shared_blocks.hpp"

namespace tenure::detail {

/// What a sharer needs of the process that it runs in.
class SharingProcess {
 public:
  /// The live ones, in any order. Throws std::bad_alloc.
  [[nodiscard]] virtual std::vector<Extent> blocks() = 0;
  /// Whoever frees a marked block unmarks it, and puts fresh memory over its shared pieces.
  [[nodiscard]] virtual SharedBlocks& marks() noexcept = 0;
  /// Runs the work with the threads stopped. Returns null if it has, and otherwise why not.
  virtual const char* run_in_stop(const std::function<void(const RemapGuard&)>& work) noexcept = 0;
  /// Takes the sharer's two figures in each stop, so that a cap never counts a piece twice.
  virtual void note_copies(std::size_t mapped_bytes, std::size_t charged_bytes) noexcept = 0;
  /// How large the job's copies may be together.
  [[nodiscard]] virtual std::size_t most_copied_bytes() const noexcept = 0;

 protected:
  ~SharingProcess() = default;
};

/// Replaces the unchanging *pieces* of a process's blocks with private mappings of copies that
/// other processes map too. A piece is 2 MiB of a block, counted from its start, or the whole pages
/// that are left at its end. One that is partly filled, or differs beside one that is shared, is
/// split into small ones.
///
/// It is for the thread that is a member of the index, with all signals blocked.
class Sharer {
 public:
  struct Occasion {
    /// Otherwise it trusts the keys that have been steady, and that shared pieces are unchanged.
    bool is_thorough = false;
    /// What another process has too is then shared at once, since the peak cannot wait.
    bool is_loading = false;
    /// The process is larger than it has lately been, so pieces that are new are being loaded.
    bool has_grown = false;
    /// What it shares is soon freed, so every piece must settle first, even one that has a copy.
    bool is_churning = false;
  };

  struct Outcome {
    std::size_t gained_bytes = 0;  ///< that were private before
    bool has_loaded_more = false;  ///< pieces that were new at some growth have been filled
    bool expects_more = false;     ///< others are still to be
    bool has_unsettled = false;    ///< a later pass may well share more
    bool is_behind = false;        ///< the load is faster than the sharing
    Seconds looking_time{};        ///< of the processor, apart from the sharing itself
    const char* obstacle = nullptr;
  };

  Sharer(ShareIndex& index, SharingProcess& process) noexcept : index_(index), process_(process) {
    pagemap_.keep_open_in_own_table();
  }

  /// Throws std::bad_alloc.
  Outcome pass(Occasion occasion, Seconds now);

  /// The size of its shared pieces, and its part of the copies behind them.
  [[nodiscard]] std::size_t mapped_bytes() const noexcept { return mapped_bytes_; }
  [[nodiscard]] std::size_t charged_bytes() const noexcept { return charged_bytes_; }
  /// The most that it can still be mapping of the copies that it was forked with.
  [[nodiscard]] std::size_t inherited_bytes() const noexcept;

 private:
  struct Piece {
    Extent pages;
    std::uintptr_t block = 0;
    PieceKey key;
    Seconds keyed_at{};
    CopyPlace copy;  // that it is shared from
    Seconds shared_at{};
    std::uint16_t filled_pages = 0;  // while it has no key
    std::uint8_t strikes = 0;        // how often it has changed after it had seemed ready
    bool is_fully_keyed = false;     // its sample has led to other bytes
    bool is_steady = false;
    bool is_awaited = false;  // it was new at some growth, and has not been filled yet
    bool was_hurried = false;
    bool is_small = false;
    bool changes_size = false;  // it is to be split, or with its small neighbours to be one again
    bool was_rejoined = false;
    bool may_be_inherited = false;  // from a copy that the process mapped before this sharer began

    [[nodiscard]] bool is_shared() const noexcept { return copy.file != 0; }
  };

  /// A piece that is to be mapped from a copy.
  struct Move {
    enum class Result { Refused, Outdated, Different, Done };

    Piece* piece;
    CopyPlace copy;
    bool is_to_new_copy = false;
    Result result = Result::Refused;
  };

  // In sharer.cpp, which decides.
  void follow_blocks();
  void review_pieces();
  void end_piece(Piece& piece);
  void review_private(Piece& piece, bool must_look);
  [[nodiscard]] bool is_beside_shared(const Piece& piece) const noexcept;
  [[nodiscard]] bool should_rejoin(const Piece& first) noexcept;
  [[nodiscard]] bool has_mappings_for(const Piece& piece) const noexcept;
  void review_inherited(Piece& piece);
  void review_shared(Piece& piece);
  bool look_at(Piece& piece) noexcept;
  [[nodiscard]] bool has_been_written(const Piece& piece) noexcept;
  [[nodiscard]] Seconds time_to_settle(const Piece& piece) const noexcept;
  void set_key(Piece& piece, PieceKey key) noexcept;
  void strike(Piece& piece) noexcept;
  void set_copy(Piece& piece, CopyPlace copy) noexcept;

  // In sharer_moves.cpp, which acts.
  void carry_out();
  void plan_move(const Move& move);
  [[nodiscard]] std::size_t most_bytes_in_a_stop() const noexcept;
  void plan_copy(std::span<Piece*> pieces);
  void move_all(Seconds lingering = {});
  void move_in_stop(const RemapGuard& guard) noexcept;
  [[nodiscard]] Move::Result replace(const RemapGuard& guard, const Move& move) noexcept;
  void finish(const Move& move) noexcept;
  void thaw_abandoned() noexcept;
  void run_in_stop(const std::function<void(const RemapGuard&)>& work) noexcept;

  ShareIndex& index_;
  SharingProcess& process_;
  CopyFiles files_{index_};
  KeyReader keys_;
  PagemapFile pagemap_;
  MapsFile maps_;
  MappedVector<Piece> pieces_;     // in order of their addresses
  std::vector<Extent> abandoned_;  // shared pages that are to be private again
  bool has_passed_ = false;
  Seconds patience_{1};
  std::size_t most_mappings_ = max_mappings();
  std::size_t mapping_count_ = 0;  // as of the last stop, and the pieces that have come and gone
  std::size_t mapped_bytes_ = 0;
  std::size_t charged_bytes_ = 0;

  // Of the pass under way.
  Occasion occasion_;
  Outcome outcome_;
  Seconds now_{};
  bool has_wasted_ = false;
  bool has_news_ = true;  // at first, that it has joined
  std::vector<Piece*> ready_;
  std::vector<Piece*> unpublished_;
  std::vector<Move> followed_;     // of shared pieces, to later copies
  std::size_t awaited_bytes_ = 0;  // that other processes are copying

  // Of the next stop.
  std::vector<Move> moves_;
  std::vector<Extent> moved_pages_;  // one for each
  std::size_t moved_bytes_ = 0;
};

}  // namespace tenure::detail
