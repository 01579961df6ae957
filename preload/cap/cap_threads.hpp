#pragma once

// The thread that polls the governor, those of its pager, and the one that shares. A process that
// stays small has none.

#include <cstddef>

namespace tenure::preload {

// Call these with no lock of Tenure's, and not in a fault. They keep errno.

/// Unless they are paused.
void start_cap_threads() noexcept;
/// The same, if the process is not small with so much more.
void watch_if_needed(std::size_t more_bytes) noexcept;
/// Unless they are paused. After a pause, it is the next large request that calls this again.
void start_sharing_if_allowed() noexcept;

/// The process would end with its last thread, so ours must end with the program's.
void note_end_of_main_thread() noexcept;

/// Ends them, until each pause has been resumed. A thread that holds copies open for other
/// processes goes on through a fork.
void pause_cap_threads(bool is_for_fork = false) noexcept;
void resume_cap_threads() noexcept;
/// In a forked child, before that: they do not exist, and only the fork has paused them.
void forget_cap_threads(bool is_paused) noexcept;

}  // namespace tenure::preload
