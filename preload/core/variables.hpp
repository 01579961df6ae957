#pragma once

// The environment. Change it only at the start, while the process has one thread.

namespace tenure::preload {

/// Empty if it is unset.
[[nodiscard]] const char* variable_or_empty(const char* name) noexcept;
void set_variable(const char* name, const char* value) noexcept;

/// Whether `tenure run` has become this process, with `--memory` or `--record`.
[[nodiscard]] bool is_command_of_tenure_run() noexcept;

/// Sets the variables that have libraries take their memory from `malloc`, unless the user has.
void direct_libraries_to_malloc() noexcept;
/// The same for those that keep MPI from reading one rank's memory from another.
void direct_mpi_to_copy() noexcept;

}  // namespace tenure::preload
