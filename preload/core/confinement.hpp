#pragma once

namespace tenure::preload {

/// Call before each system call that could install a seccomp filter, with its first arguments. If
/// it would, Tenure stops serving this process for good. It keeps errno.
void prepare_for_confinement(long number, long first, long second, long third) noexcept;

}  // namespace tenure::preload
