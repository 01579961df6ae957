#pragma once

#include <sys/types.h>
#include <tenure/base/duration.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/futex.hpp"
#include "os/shared_segment.hpp"

namespace tenure::detail {

/// Where the bytes of a piece lie in a copy.
struct CopyPlace {
  std::uint64_t file = 0;  ///< the copy's inode, or 0 for none
  std::size_t offset = 0;

  friend bool operator==(const CopyPlace&, const CopyPlace&) = default;
};

/// What the processes of one job and one user tell each other in order to share: who has bytes with
/// some key, where a copy of them is, and who holds that open.
///
/// It has no lock, so a process may be killed at any point. All that it says is a hint, and may be
/// forgotten. Its *members* are the threads that share, one for each process.
class ShareIndex {
 public:
  static constexpr std::size_t kMostDescriptors = 1024;

  struct Member {
    std::atomic<pid_t> thread;
    std::atomic<pid_t> process;
    FutexWord bell;
    std::atomic<std::size_t> mapped_bytes;
    std::atomic<std::size_t> charged_bytes;
    /// For each of the thread's descriptors, the copy that it holds, or 0.
    std::array<std::atomic<std::uint64_t>, kMostDescriptors> files;
  };

  enum class Partner { None, Own, Foreign };
  struct Meeting {
    Partner partner = Partner::None;  ///< another piece with the key, in this process or another
    CopyPlace copy;
  };

  /// Throws std::bad_alloc.
  explicit ShareIndex(std::uint64_t job);

  // Any thread may call these.

  /// Whether another process was a member at the last review, or has joined since.
  [[nodiscard]] bool has_company() const noexcept { return table_.member_count > 1; }
  /// Ends the member's wait, or its next one.
  void ring() noexcept;
  struct Saving {
    std::size_t lasting_bytes = 0;
    std::size_t loading_bytes = 0;  ///< which counts what a load holds only for a moment
  };
  /// The most that the job has saved at once, after a load and during one.
  [[nodiscard]] Saving most_saved() const noexcept;
  /// True for the first process that asks.
  [[nodiscard]] bool claim_note() noexcept { return !table_.has_spoken.exchange(true); }

  /// In a forked child.
  void forget_member() noexcept;

  // The rest is for the member.

  /// Returns false if there are too many.
  [[nodiscard]] bool join() noexcept;
  void leave() noexcept;
  [[nodiscard]] Member& own() noexcept { return *own_.load(); }

  /// Lists the other members, and strikes out those that have ended. Throws std::bad_alloc.
  void review();
  [[nodiscard]] std::span<Member* const> others() const noexcept { return others_; }
  void ring_others() noexcept;
  /// Returns whether the bell has rung since the last wait ended.
  bool wait(Seconds longest) noexcept;
  /// The same, but the next wait still hears of it. It may be used in a stop.
  void linger(Seconds longest) noexcept;

  /// Says that a piece of this process has a key. It must be said again now and then.
  [[nodiscard]] Meeting meet(std::uint64_t key, std::uintptr_t piece, Seconds now) noexcept;
  /// Whether there is a copy with a key, or another piece.
  [[nodiscard]] bool knows(std::uint64_t key) noexcept;
  void withdraw(std::uint64_t key, std::uintptr_t piece) noexcept;
  /// True for one member at a time, which then makes a copy, if `known` is still the latest.
  [[nodiscard]] bool claim(std::uint64_t key, CopyPlace known, Seconds now) noexcept;
  /// Ends that claim. With no place, it leaves the one that was there.
  void announce(std::uint64_t key, CopyPlace copy) noexcept;

  /// Takes this process's figures.
  void report(std::size_t mapped_bytes, std::size_t charged_bytes, bool is_loading) noexcept;
  /// The size of all the job's copies.
  [[nodiscard]] std::size_t copied_bytes() const noexcept;

 private:
  struct Entry {
    std::atomic<std::uint64_t> key;
    /// Two pieces that have the key, each as its member's thread and its page.
    std::array<std::atomic<std::uint64_t>, 2> seekers;
    std::atomic<std::uint64_t> copy;    // a file, and the page in it
    std::atomic<std::uint32_t> met_at;  // in seconds
    std::atomic<std::uint32_t> claimed_until;
  };
  /// A key's entry is in one bucket, and takes the place of the one that was met longest ago.
  using Bucket = std::array<Entry, 8>;

  struct Table {
    std::atomic<int> member_count;
    std::atomic<std::size_t> used_members;
    std::atomic<std::size_t> most_loading_bytes;
    std::atomic<std::size_t> most_lasting_bytes;
    std::atomic<bool> has_spoken;
    std::array<Member, 1024> members;
    std::array<Bucket, 16384> buckets;
  };

  [[nodiscard]] Entry* find(std::uint64_t key) noexcept;
  [[nodiscard]] std::uint64_t seeker_at(std::uintptr_t piece) const noexcept;
  [[nodiscard]] Partner partner_of(std::uint64_t seeker) noexcept;
  void strike_out(Member& member, pid_t thread) noexcept;

  SharedSegment segment_;
  Table& table_;
  std::atomic<Member*> own_ = nullptr;
  std::vector<Member*> others_;
  std::uint32_t rings_heard_ = 0;
};

}  // namespace tenure::detail
