#pragma once

namespace tenure::preload {

/// The number of `close_range`, which older headers lack. It is the same on every processor.
inline constexpr long kCloseRange = 436;

/// As `close_range`, which libc has only from 2.34 on, but it spares the cap's descriptors.
int close_programs_descriptors(unsigned first, unsigned last, int flags);

}  // namespace tenure::preload
