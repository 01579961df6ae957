#pragma once

// The cap's part in a call that is replaced without a cap too.

#include <cstddef>
#include <optional>

namespace tenure::preload {

/// The result of `madvise`, or nothing if the advice is to be treated as without a cap.
[[nodiscard]] std::optional<int> advise_capped(void* first, std::size_t bytes, int advice) noexcept;

}  // namespace tenure::preload
