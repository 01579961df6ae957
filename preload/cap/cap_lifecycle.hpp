#pragma once

// What the cap does when a process starts, forks and ends.

#include <fmt/format.h>

#include <exception>
#include <string>

#include "preload/core/loaded_object.hpp"

namespace tenure::preload {

/// Reads the settings. If they are bad, it ends the process as for a mistake in the options.
void start_cap(bool is_served, bool (*pin_buffers_of_stdio)(const LoadedObject&)) noexcept;

void register_cap_fork_handlers() noexcept;

/// A process that has passed its cap fails, whether or not it got to its end first.
void fail_if_cap_was_passed(bool may_flush) noexcept;

/// Adds to the summary. It does not allocate.
void describe_paging(fmt::memory_buffer& line);

/// False in a child of `vfork`, which shares our variables with its parent.
[[nodiscard]] bool is_own_process() noexcept;
[[nodiscard]] bool is_in_libc(const void* code) noexcept;
/// Whether it is that of a next malloc other than glibc's.
[[nodiscard]] bool is_in_another_malloc(const void* code) noexcept;

/// The message of an error, with the command's option in place of a workspace's.
[[nodiscard]] std::string in_words_of_command(const std::exception& error);

}  // namespace tenure::preload
