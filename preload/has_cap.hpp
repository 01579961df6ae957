#pragma once

namespace tenure::preload {

/// The files in this folder are compiled twice: without `cap/` for `tenure run`, and with it for
/// `tenure run --memory`. They call into it only under `if constexpr` on this.
inline constexpr bool kHasCap = TENURE_HAS_CAP;

}  // namespace tenure::preload
