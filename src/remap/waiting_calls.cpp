#include "remap/waiting_calls.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/align.hpp"
#include "base/futex.hpp"
#include "os/cleanup.hpp"

namespace tenure::detail {
namespace {

/// A thread looks at so many entries, from the one that its number picks. If all are taken, its
/// call is not announced.
constexpr std::size_t kEntriesPerThread = 16;
constexpr pid_t kBeingFilled = -1;

constinit std::array<WaitingCall, 4096> waiting_calls{};
constinit FutexWord are_calls_held = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local pid_t own_thread = 0;

template <class Predicate>
WaitingCall* find_entry(pid_t thread, Predicate is_wanted) noexcept {
  for (std::size_t tried = 0; tried < kEntriesPerThread; ++tried) {
    WaitingCall& entry = waiting_calls[(thread + tried) % waiting_calls.size()];
    if (is_wanted(entry)) return &entry;
  }
  return nullptr;
}

void wait_while_held() noexcept {
  if (are_calls_held == 0) [[likely]]
    return;
  const int errno_before = errno;
  while (are_calls_held != 0) futex_wait(are_calls_held, 1);
  errno = errno_before;
}

void leave_call(void* entry) noexcept {
  static_cast<WaitingCall*>(entry)->thread = 0;
  wait_while_held();
}

}  // namespace

[[gnu::noinline]] long make_waiting_call(const Written& written, long (*call)(void*),
                                         void* context) {
  if (own_thread == 0) own_thread = static_cast<pid_t>(syscall(SYS_gettid));
  WaitingCall* const entry = find_entry(own_thread, [](WaitingCall& other) {
    pid_t none = 0;
    return other.thread.compare_exchange_strong(none, kBeingFilled);
  });
  if (entry == nullptr) return call(context);
  entry->frame = address_of(__builtin_frame_address(0));
  entry->written = written;
  entry->errno_address = address_of(&errno);
  entry->thread_pointer = address_of(__builtin_thread_pointer());
  entry->control_block = pthread_self();
  _pthread_cleanup_buffer cleanup{};
  _pthread_cleanup_push(&cleanup, leave_call, entry);
  entry->thread = own_thread;
  wait_while_held();
  const long result = call(context);
  _pthread_cleanup_pop(&cleanup, 1);
  return result;
}

void forget_waiting_calls() noexcept {
  for (WaitingCall& entry : waiting_calls) {
    if (entry.thread != 0) entry.thread = 0;
  }
  own_thread = 0;
  are_calls_held = 0;
}

CallsHeld::CallsHeld() noexcept { are_calls_held = 1; }

CallsHeld::~CallsHeld() {
  are_calls_held = 0;
  futex_wake_all(are_calls_held);
}

bool has_announced_a_call(pid_t thread) noexcept {
  return find_entry(thread, [&](const WaitingCall& entry) { return entry.thread == thread; });
}

const WaitingCall* waiting_call_of(pid_t thread, std::uintptr_t stack) noexcept {
  constexpr std::size_t kLeastSignalFrameBytes = 1024;
  return find_entry(thread, [&](const WaitingCall& entry) {
    return entry.thread == thread && entry.frame - stack < kLeastSignalFrameBytes;
  });
}

Extent table_of_waiting_calls() noexcept {
  return {address_of(&waiting_calls), sizeof waiting_calls};
}

}  // namespace tenure::detail
