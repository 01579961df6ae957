#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace tenure::detail {

/// Set while the thread is known to hold a lock of the loader's. Starting a thread could then wait
/// for another that is in `dlopen`, and is waiting for this one.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_inside_loader = false;

/// Gives this thread an empty table of descriptors. Those that it opens then never take a number
/// that the program expects, and are safe from a program that closes all of its own. Kernels before
/// 5.9 refuse.
inline bool use_own_descriptors() noexcept {
  constexpr long kCloseRange = 436;
  constexpr unsigned kUnshareFirst = 2;
  return syscall(kCloseRange, 0U, ~0U, kUnshareFirst) == 0;
}

/// For a thread that works for microseconds and then sleeps. From Linux 6.12 on, a short time slice
/// lets it run as soon as it wakes, though every core is computing. Its share of them is the same.
inline void ask_to_run_promptly() noexcept {
  struct {  // the kernel's sched_attr, which older libraries lack
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::uint32_t nice, priority;
    std::uint64_t slice_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.slice_ns = 100'000;
  if (attributes.policy == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace tenure::detail
