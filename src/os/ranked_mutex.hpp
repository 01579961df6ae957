#pragma once

#include <cassert>
#include <new>

#include "base/fork.hpp"

namespace tenure::detail {

/// A lock of the cap. With assertions on, it checks that a thread takes such locks in the order of
/// their ranks, and never two of one rank. Hold it with all signals blocked.
class RankedMutex {
 public:
  explicit constexpr RankedMutex(LockRank rank) noexcept : bit_(1U << static_cast<int>(rank)) {}

  void lock() noexcept {
    assert(held_ranks_ < bit_ && "a lock is taken out of order");
    mutex_.lock();
    held_ranks_ |= bit_;
  }
  /// It cannot wait, so it may be out of order.
  bool try_lock() noexcept {
    if (!mutex_.try_lock()) return false;
    held_ranks_ |= bit_;
    return true;
  }
  void unlock() noexcept {
    assert(is_held() && "a lock is let go that is not held");
    held_ranks_ &= ~bit_;
    mutex_.unlock();
  }

  /// Whether this thread holds a lock of this rank.
  [[nodiscard]] bool is_held() const noexcept { return (held_ranks_ & bit_) != 0; }

  /// In a forked child, where the thread that may have held it does not exist.
  void reset() noexcept { new (&mutex_) Mutex(); }

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local unsigned held_ranks_ = 0;

  Mutex mutex_;
  unsigned bit_;
};

}  // namespace tenure::detail
