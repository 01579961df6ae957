#pragma once

// SIGSEGV is how a touch of a closed frame reaches the pager. The kernel therefore keeps our
// handler, whatever the program sets, and never has that signal blocked. The program's own handler
// gets every fault that is not ours.

#include <csignal>

namespace tenure::preload {

void install_fault_handler() noexcept;

/// Whether the program's calls about signals must be adjusted now.
[[nodiscard]] bool guards_fault_signal() noexcept;

/// `sigaction` for SIGSEGV, as the program sees it. Either may be null.
void exchange_programs_action(const struct sigaction* action,
                              struct sigaction* old_action) noexcept;

}  // namespace tenure::preload
