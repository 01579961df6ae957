// The calls that could replace the handler of SIGSEGV, or block that signal.

#include <csignal>

#include "preload/cap/calls/fault_mask.hpp"
#include "preload/cap/fault_handler.hpp"
#include "preload/cap/next_call.hpp"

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
  return call_next<Name>(how, how == SIG_UNBLOCK ? mask : MaskWithoutFaults(mask).get(), old_mask);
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

}  // namespace tenure::preload
