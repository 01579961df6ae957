#pragma once

// Linux makes one read or write of a regular file a unit: no other call comes between its parts at
// the file's end, or at a position that several share. That must hold for one that is cut into
// windows too.

#include <sys/types.h>

#include <optional>

#include "preload/cap/calls/windows.hpp"

namespace tenure::preload {

/// Does what `preadv2` or `pwritev2` would. Nothing if the windows can be separate calls anyway.
[[nodiscard]] std::optional<ssize_t> move_as_one_record(Parts parts, const Stream& file,
                                                        off_t offset, int flags);

}  // namespace tenure::preload
