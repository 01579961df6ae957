// The calls that could replace the handler of SIGSEGV, or block that signal.

#include <ucontext.h>

#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>

#include "preload/cap/calls/fault_mask.hpp"
#include "preload/cap/fault_handler.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

template <CallName Name>
sighandler_t set_handler(int signal, sighandler_t handler, int flags) {
  if (signal != SIGSEGV || !guards_fault_signal())
    return call_next<Name, sighandler_t>(signal, handler);
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  struct sigaction old_action {};
  exchange_programs_action(handler != SIG_HOLD ? &action : nullptr, &old_action);
  return old_action.sa_handler;
}

template <CallName Name>
int change_mask(int how, const sigset_t* mask, sigset_t* old_mask) {
  sigset_t previous{};  // the program's may lie in a frame that is closed
  const int result = call_next<Name>(how, MaskWithoutFaults(mask).get(), &previous);
  if (result == 0 && old_mask != nullptr) *old_mask = previous;
  return result;
}

/// In the masks of BSD's calls, each signal is a bit.
constexpr int kBitOfFaults = 1 << (SIGSEGV - 1);

struct TimerCallback {
  void (*function)(sigval);
  sigval argument;
};

/// glibc starts the thread of a timer's callback with all signals blocked.
void run_timer_callback(sigval callback) {
  sigset_t faults{};
  sigaddset(&faults, SIGSEGV);
  call_next<"pthread_sigmask">(SIG_UNBLOCK, &faults, nullptr);
  const auto [function, argument] = *static_cast<const TimerCallback*>(callback.sival_ptr);
  function(argument);
}

}  // namespace

TENURE_REPLACE(int, sigaction,
               (int signal, const struct sigaction* action, struct sigaction* old_action)) {
  if (signal == SIGSEGV && guards_fault_signal())
    return exchange_programs_action(action, old_action), 0;
  if (action == nullptr) return call_next<"sigaction">(signal, action, old_action);
  struct sigaction allowing_faults = *action;
  sigdelset(&allowing_faults.sa_mask, SIGSEGV);
  return call_next<"sigaction">(signal, &allowing_faults, old_action);
}

TENURE_REPLACE(int, __sigaction,
               (int signal, const struct sigaction* action, struct sigaction* old_action)) {
  return tenure_sigaction(signal, action, old_action);
}

TENURE_REPLACE(sighandler_t, signal, (int signal, sighandler_t handler)) {
  return set_handler<"signal">(signal, handler, SA_RESTART);
}

TENURE_REPLACE(sighandler_t, bsd_signal, (int signal, sighandler_t handler)) {
  return set_handler<"bsd_signal">(signal, handler, SA_RESTART);
}

TENURE_REPLACE(sighandler_t, sysv_signal, (int signal, sighandler_t handler)) {
  return set_handler<"sysv_signal">(signal, handler, static_cast<int>(SA_RESETHAND | SA_NODEFER));
}

/// This is `signal` in a program that was compiled as strict C.
TENURE_REPLACE(sighandler_t, __sysv_signal, (int signal, sighandler_t handler)) {
  return tenure_sysv_signal(signal, handler);
}

TENURE_REPLACE(sighandler_t, sigset, (int signal, sighandler_t handler)) {
  return set_handler<"sigset">(signal, handler, 0);
}

TENURE_REPLACE(int, sigprocmask, (int how, const sigset_t* mask, sigset_t* old_mask)) {
  return change_mask<"sigprocmask">(how, mask, old_mask);
}

TENURE_REPLACE(int, pthread_sigmask, (int how, const sigset_t* mask, sigset_t* old_mask)) {
  return change_mask<"pthread_sigmask">(how, mask, old_mask);
}

TENURE_REPLACE(int, pthread_attr_setsigmask_np,
               (pthread_attr_t * attributes, const sigset_t* mask)) {
  return call_next<"pthread_attr_setsigmask_np">(attributes, MaskWithoutFaults(mask).get());
}

TENURE_REPLACE(int, sigsuspend, (const sigset_t* mask)) {
  return call_next<"sigsuspend">(MaskWithoutFaults(mask).get());
}

TENURE_REPLACE(int, sigsetmask, (int mask)) {
  return call_next<"sigsetmask">(mask & ~kBitOfFaults);
}
TENURE_REPLACE(int, sigblock, (int mask)) { return call_next<"sigblock">(mask & ~kBitOfFaults); }
TENURE_REPLACE(int, sighold, (int signal)) {
  return signal != SIGSEGV ? call_next<"sighold">(signal) : 0;
}

TENURE_REPLACE(int, setcontext, (ucontext_t * target)) {
  sigdelset(&target->uc_sigmask, SIGSEGV);
  return call_next<"setcontext">(target);
}

TENURE_REPLACE(int, swapcontext, (ucontext_t * saved, ucontext_t* target)) {
  for (const ucontext_t* const context : {saved, target})
    pin_for_long({detail::address_of(context), sizeof *context}, LongPinKind::Open);
  sigdelset(&target->uc_sigmask, SIGSEGV);
  return call_next<"swapcontext">(saved, target);
}

/// The record of the callback is never freed, since one can still start after `timer_delete`.
TENURE_REPLACE(int, timer_create, (clockid_t clock, sigevent* notice, timer_t* timer)) {
  if (notice == nullptr || notice->sigev_notify != SIGEV_THREAD) {
    return call_next<"timer_create">(clock, notice, timer);
  }
  void* const record = std::malloc(sizeof(TimerCallback));
  if (record == nullptr) return -1;
  sigevent ours = *notice;
  ours.sigev_notify_function = run_timer_callback;
  ours.sigev_value.sival_ptr =
      new (record) TimerCallback{notice->sigev_notify_function, notice->sigev_value};
  return call_next<"timer_create">(clock, &ours, timer);
}

}  // namespace tenure::preload
