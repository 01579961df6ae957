#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workspace/pool/policy/pool_clock.hpp"
#include "workspace/pool/policy/scratch_evidence.hpp"

namespace tenure::detail {

/// How a new block gets its memory.
enum class Fill {
  Warm,  ///< idle frames are moved under it, rather than taking more from the system
  AsIs,  ///< it keeps the idle pages that lie under it, and the rest come when they are touched
  Lazy,  ///< even the idle frames under it are released, so it costs only what is touched
  /// As `Lazy`, but it borrows the idle frames under it that other blocks have just used.
  Scratch,
};

/// Whether the block is expected to be hardly touched, as the first of each size class is too.
constexpr bool is_sparse(Fill fill) noexcept { return fill == Fill::Lazy || fill == Fill::Scratch; }

/// Chooses a block's fill by how much was used of earlier ones of about its size.
class FillPolicy {
 public:
  FillPolicy(const PoolClock& clock, bool is_private_ram) noexcept
      : clock_(clock), is_private_ram_(is_private_ram) {}

  [[nodiscard]] Fill choose(std::size_t bytes, bool is_zeroed) const noexcept {
    if (!is_private_ram_ || bytes < kFrameBytes) return Fill::Warm;
    return size_classes_[is_zeroed ? 1 : 0][std::bit_width(bytes)].fill;
  }

  /// A block has just been freed, of which this share of the pages had been used.
  void note_density(std::size_t bytes, bool is_zeroed, double used_share,
                    bool was_brief = false) noexcept {
    SizeClass& known = size_classes_[is_zeroed ? 1 : 0][std::bit_width(bytes)];
    if (used_share >= pool_tuning::kFilledShare) {
      known.fill = Fill::Warm;
      known.last_filled = clock_.now();
    } else if (bytes < pool_tuning::kSmallestLazyBlock || clock_.is_recent(known.last_filled)) {
      known.fill = Fill::AsIs;  // fresh pages would cost more in faults than they save in memory
    } else {
      known.brief_run.note(was_brief);
      // A zeroed block would have to clear all that it borrows.
      known.fill = known.brief_run.convinces() && !is_zeroed ? Fill::Scratch : Fill::Lazy;
    }
  }

  /// A block that `is_sparse` has just been placed.
  void note_sparse_block(std::uintptr_t block, std::size_t busy_bytes) noexcept {
    latest_sparse_.emplace(block, clock_.now(), busy_bytes);
  }
  void forget_sparse_block() noexcept { latest_sparse_.reset(); }
  void note_busy(std::size_t bytes) noexcept {
    if (latest_sparse_) latest_sparse_->note_busy(bytes);
  }
  /// What the rest of the process holds.
  void note_other(std::ptrdiff_t bytes) noexcept {
    if (latest_sparse_) latest_sparse_->note_other(bytes);
  }

  /// Whether this is the latest sparse block, and has so far lived so briefly, beside so little
  /// growth, that nothing would have missed the idle pages under it.
  [[nodiscard]] bool is_brief(std::uintptr_t block) const noexcept {
    return latest_sparse_ && latest_sparse_->block() == block &&
           clock_.is_recent(latest_sparse_->start()) &&
           latest_sparse_->growth() < pool_tuning::kIdleWorthHaste;
  }

 private:
  /// What is known of the blocks whose sizes have the same number of bits.
  struct SizeClass {
    Fill fill = Fill::Lazy;
    std::optional<Seconds> last_filled;
    BriefRun brief_run;
  };

  const PoolClock& clock_;
  bool is_private_ram_;
  std::array<std::array<SizeClass, 64>, 2> size_classes_{};  // by zeroed or not, then by bits
  std::optional<SparseLife> latest_sparse_;
};

}  // namespace tenure::detail
