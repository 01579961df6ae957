#pragma once

// The threads of a capped process: one that watches its memory, one that reads its cgroup if the
// cap is that, and after the handover those of the disk queue. The cap is kept without them too,
// but only where the program allocates or faults.

namespace tenure::preload {

struct Condition;

// Call these with no lock of Tenure's, and not in a fault. They keep errno.

/// Starts those that are due, unless they are paused.
void start_cap_threads() noexcept;
/// The same, unless the process is so small that it can be spared them.
void watch_if_needed(const Condition& now) noexcept;

/// The program has mapped something that can grow without a call, so it is worth watching.
void note_large_mapping() noexcept;

/// Ends them, until each pause has been resumed.
void pause_cap_threads() noexcept;
void resume_cap_threads() noexcept;
/// These two take the place of that in a forked child, with its other work between them.
void forget_cap_threads() noexcept;
void restart_cap_threads_in_child() noexcept;

}  // namespace tenure::preload
