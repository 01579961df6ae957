#include "preload/cap/fault_handler.hpp"

#include <ucontext.h>

#include <array>
#include <atomic>

#include "os/fault_context.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<bool> is_handler_installed = false;

/// Each change goes to the next entry, so that a handler can read the current one without a lock.
std::array<struct sigaction, 16> programs_actions;
constinit std::atomic<unsigned> action_changes = 0;
constinit std::atomic<const struct sigaction*> programs_action = programs_actions.data();

void pass_to_program(siginfo_t* info, ucontext_t& context) {
  const struct sigaction action = *programs_action;
  const bool was_sent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && was_sent) return;
  struct sigaction by_default {};
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // The instruction faults again, and the core dump then shows where.
    call_next<"sigaction">(SIGSEGV, &by_default, nullptr);
    if (was_sent || info->si_code == SI_KERNEL) raise(SIGSEGV);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) exchange_programs_action(&by_default, nullptr);
  sigset_t mask{};
  sigorset(&mask, &context.uc_sigmask, &action.sa_mask);
  sigdelset(&mask, SIGSEGV);
  detail::set_signal_mask(mask);
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(SIGSEGV, info, &context);
  action.sa_handler(SIGSEGV);
}

void on_fault(int /*signal*/, siginfo_t* info, void* raw_context) {
  ucontext_t& context = *static_cast<ucontext_t*>(raw_context);
  // A thread that can be cancelled at any instruction must not be while it holds the pager's
  // lock.
  int cancel_type = PTHREAD_CANCEL_DEFERRED;
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &cancel_type);
  const bool is_ours = info->si_code > 0 && frame_pager() != nullptr &&
                       frame_pager()->handle_fault(detail::address_of(info->si_addr),
                                                   detail::is_known_as_write(context));
  pthread_setcanceltype(cancel_type, nullptr);
  if (!is_ours) pass_to_program(info, context);
}

}  // namespace

void install_fault_handler() noexcept {
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  call_next<"sigaction">(SIGSEGV, &action, programs_actions.data());
  sigset_t inherited = detail::block_all_signals();
  sigdelset(&inherited, SIGSEGV);
  detail::set_signal_mask(inherited);
  is_handler_installed = true;
}

bool guards_fault_signal() noexcept { return is_handler_installed; }

void exchange_programs_action(const struct sigaction* action,
                              struct sigaction* old_action) noexcept {
  const struct sigaction previous = *programs_action;
  // A child of `vfork` resets its handlers, and `exec` is about to do that anyway.
  if (action != nullptr && is_own_process()) {
    struct sigaction& entry = programs_actions[++action_changes % programs_actions.size()];
    entry = *action;
    programs_action = &entry;
  }
  if (old_action != nullptr) *old_action = previous;
}

}  // namespace tenure::preload
