#pragma once

// The cap's part in two calls that are replaced without a cap too.

#include <cstddef>
#include <optional>

namespace tenure::preload {

/// The result of `madvise`, or nothing if the advice is to be treated as without a cap.
[[nodiscard]] std::optional<int> advise_capped(void* first, std::size_t bytes, int advice) noexcept;

/// Says so if it does.
[[nodiscard]] bool refuses_to_lock_all() noexcept;

}  // namespace tenure::preload
