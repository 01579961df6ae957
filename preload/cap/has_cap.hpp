#pragma once

namespace tenure::preload {

/// The files beside this folder are compiled twice: alone for `tenure run`, and with this folder
/// for `tenure run --memory`. They call into it only under `if constexpr` on this.
inline constexpr bool kHasCap = TENURE_HAS_CAP;

}  // namespace tenure::preload
