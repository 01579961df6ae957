#pragma once

namespace tenure::preload {

/// `fread`, `fwrite`, `printf` and their many kin hand a large buffer straight to the kernel, by
/// calls inside libc that preloading does not reach. They all go through two entries in the tables
/// of a stream's methods, so this points those at functions that pin. Returns false if it cannot.
bool pin_buffers_of_stdio() noexcept;

}  // namespace tenure::preload
