#include "base/fork.hpp"

#include <pthread.h>

#include <array>
#include <mutex>
#include <utility>

namespace tenure::detail {
namespace {

// Written only by a new child, before it can have a second thread.
std::uint64_t fork_count = 0;
std::thread::id forking_thread;

void relax_core() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void Mutex::wait_and_lock() noexcept {
  // Each look takes the lock's cache line from its holder, so they come ever more rarely.
  for (int pauses = 16; pauses <= 128; pauses *= 2) {
    for (int pause = 0; pause < pauses; ++pause) relax_core();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  while (state_.exchange(kAwaited, std::memory_order_acquire) != kFree) {
    futex_wait(state_, kAwaited);
  }
}

/// Every ForkSafeLock, in one list per rank.
struct LockRegistry {
  static inline constinit Mutex guard;
  static inline constinit std::array<ForkSafeLock*, static_cast<int>(LockRank::Leaf) + 1> lists{};

  static ForkSafeLock*& first_of(LockRank rank) noexcept {
    return lists[static_cast<std::size_t>(rank)];
  }

  static void lock_all() noexcept {
    if (may_hold_locks) return;
    guard.lock();
    for (ForkSafeLock* const first : lists) {
      for (ForkSafeLock* lock = first; lock != nullptr; lock = lock->next_) lock->lock();
    }
  }

  static void unlock_all() noexcept {
    if (may_hold_locks) return;
    for (ForkSafeLock* const first : lists) {
      for (ForkSafeLock* lock = first; lock != nullptr; lock = lock->next_) lock->unlock();
    }
    guard.unlock();
  }

  static void start_child() noexcept {
    ++fork_count;
    forking_thread = std::this_thread::get_id();
    unlock_all();
  }
};

void register_lock_handlers() noexcept {
  static constinit std::atomic<bool> is_registered = false;
  if (is_registered.exchange(true)) return;
  pthread_atfork(LockRegistry::lock_all, LockRegistry::unlock_all, LockRegistry::start_child);
}

/// Before other initialisers, so that `fork` takes our locks after any of the program's own, which
/// is the order in which a thread that allocates takes them.
[[gnu::constructor(101)]] static void register_lock_handlers_at_load() { register_lock_handlers(); }

ForkSafeLock::ForkSafeLock(LockRank rank) noexcept : rank_(rank) {
  const std::lock_guard guard(LockRegistry::guard);
  next_ = std::exchange(LockRegistry::first_of(rank), this);
  if (next_ != nullptr) next_->previous_ = this;
}

ForkSafeLock::~ForkSafeLock() {
  const std::lock_guard guard(LockRegistry::guard);
  (previous_ != nullptr ? previous_->next_ : LockRegistry::first_of(rank_)) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
}

ProcessStamp::ProcessStamp() noexcept : forks_(fork_count) {}

bool ProcessStamp::is_inherited() const noexcept { return forks_ != fork_count; }

bool ProcessStamp::lost(std::thread::id thread) const noexcept {
  return is_inherited() && thread != forking_thread;
}

}  // namespace tenure::detail
