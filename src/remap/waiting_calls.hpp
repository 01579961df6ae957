#pragma once

// Stopping a thread cuts some system calls short, as a signal would: `epoll_wait` fails with EINTR,
// and a write to a full pipe returns early. So a thread announces such a call, and is then left in
// it. In return it says what memory the call may write, and waits for the stop's end on its way
// out.

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/extent.hpp"

namespace tenure::detail {

/// The memory that a call may write: its buffers, and what else it is given.
using Written = std::array<std::span<const Extent>, 2>;

struct WaitingCall {
  std::atomic<pid_t> thread = 0;
  std::uintptr_t frame = 0;  ///< the call's own frames lie just below
  Written written;
  std::uintptr_t errno_address = 0;
  std::uintptr_t thread_pointer = 0;
  std::uintptr_t control_block = 0;
};

/// Returns `call(context)`, which must be one system call through libc, and must write nothing but
/// `written`, its stack and errno. The thread may be cancelled in it, and a signal handler may call
/// this.
long make_waiting_call(const Written& written, long (*call)(void*), void* context);

/// In a forked child.
void forget_waiting_calls() noexcept;

// For whoever stops the threads.

/// While this lives, no thread enters such a call or returns from one.
class CallsHeld {
 public:
  CallsHeld() noexcept;
  CallsHeld(const CallsHeld&) = delete;
  CallsHeld& operator=(const CallsHeld&) = delete;
  ~CallsHeld();
};

[[nodiscard]] bool has_announced_a_call(pid_t thread) noexcept;
/// The one that a thread with this stack pointer is in. Null if it is running a signal handler.
[[nodiscard]] const WaitingCall* waiting_call_of(pid_t thread, std::uintptr_t stack) noexcept;
/// What a thread may write to in any such call.
[[nodiscard]] Extent table_of_waiting_calls() noexcept;

}  // namespace tenure::detail
