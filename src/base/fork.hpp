#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace tenure::detail {

/// Test and set, for short critical sections: half the cost of a std::mutex when nobody waits.
/// A waiter spins briefly and then sleeps, so a preempted holder gets its core back.
class SpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) wait_and_lock();
  }
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void wait_and_lock() noexcept;

  std::atomic<bool> held_ = false;
};

/// The order in which locks nest, outermost first. No two of one rank are held together.
enum class LockRank { Pager, Queue, Transfer, Placement, Lane, Pool, Leaf };

/// A lock that `fork` takes, so that the child finds it free and its data consistent.
/// Never construct or destroy one while holding another.
class ForkSafeLock : public SpinLock {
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
