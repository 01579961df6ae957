#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "base/futex.hpp"

namespace tenure::detail {

/// A lock whose waiters spin briefly, because most critical sections are short, and then sleep.
class Mutex {
 public:
  void lock() noexcept {
    if (!try_lock()) wait_and_lock();
  }
  bool try_lock() noexcept {
    std::uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire);
  }
  void unlock() noexcept {
    if (state_.exchange(kFree, std::memory_order_release) == kAwaited) futex_wake_one(state_);
  }

 private:
  static constexpr std::uint32_t kFree = 0;
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kAwaited = 2;  // held, and a waiter may be asleep

  void wait_and_lock() noexcept;

  FutexWord state_ = kFree;
};

/// The order in which locks nest, outermost first. Of two locks of one rank, the one that was
/// constructed later is taken first.
enum class LockRank {
  // Those of the cap, which are RankedMutexes.
  CapThreads,
  Remap,
  MappedFiles,
  LongPins,
  FramePager,
  Rings,
  Store,
  KernelFile,
  // Those of workspaces, which are ForkSafeLocks.
  Registry,
  Pager,
  Queue,
  Transfer,
  Placement,
  SmallHeap,
  LargeHeap,
  Leaf
};

/// A lock that `fork` takes, so that the child finds it free and its data consistent.
/// Never construct or destroy one while holding another.
class ForkSafeLock : public Mutex {
 public:
  explicit ForkSafeLock(LockRank rank) noexcept;
  ForkSafeLock(const ForkSafeLock&) = delete;
  ForkSafeLock& operator=(const ForkSafeLock&) = delete;
  ~ForkSafeLock();

 private:
  friend struct LockRegistry;

  LockRank rank_;
  ForkSafeLock* previous_ = nullptr;
  ForkSafeLock* next_ = nullptr;
};

/// The preloaded library sets this while it runs Tenure's own code, whose calls it then leaves
/// alone. A signal handler that interrupts that code may fork, and `fork` must then not wait for
/// what its own thread holds.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool may_hold_locks = false;

/// Has `fork` take every ForkSafeLock. Loading the library does that, and only the first call
/// counts.
void register_lock_handlers() noexcept;

/// Lets go of a held lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<ForkSafeLock>& guard) noexcept : lock_(*guard.mutex()) {
    lock_.unlock();
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  ForkSafeLock& lock_;
};

/// Remembers the process that made it.
class ProcessStamp {
 public:
  ProcessStamp() noexcept;

  /// Whether this is a forked descendant of that process.
  [[nodiscard]] bool is_inherited() const noexcept;

  /// Whether `thread`, which ran when the stamp was made, was left behind by a fork.
  [[nodiscard]] bool lost(std::thread::id thread) const noexcept;

 private:
  std::uint64_t forks_;
};

/// The one T of the process. It is never destroyed, so it outlives every static that uses it, and
/// unlike a function's static it has no guard that a fork could leave locked.
template <class T>
T& process_wide() {
  static constinit std::atomic<T*> instance = nullptr;
  T* existing = instance.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  T* const made = new T();
  if (instance.compare_exchange_strong(existing, made)) return *made;
  delete made;
  return *existing;
}

}  // namespace tenure::detail
