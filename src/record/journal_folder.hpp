#pragma once

// What a process does to the journals of others.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace tenure::detail::journal {

/// Of the journals of processes that have ended, a folder keeps so many, and so many bytes.
inline constexpr std::size_t kMostEndedJournals = 256;
inline constexpr std::size_t kMostEndedBytes = std::size_t{256} << 20;

/// Deletes the oldest beyond that. Those of the largest processes, and of killed ones, go last.
/// Throws std::bad_alloc.
void prune_journals(const std::string& folder);

/// Notes in a child's journal that a signal has just ended it. A signal handler may call it.
void note_fatal_signal(const std::string& folder, std::uint64_t run, pid_t child,
                       int signal) noexcept;

}  // namespace tenure::detail::journal
