#pragma once

// The cap's part in giving advice on memory, for calls that are replaced elsewhere.

#include <sys/uio.h>

#include <cstddef>
#include <optional>

namespace tenure::preload {

/// The result of `madvise`, or nothing if the advice is to be treated as without a cap.
[[nodiscard]] std::optional<int> advise_capped(void* first, std::size_t bytes, int advice) noexcept;

inline constexpr long kProcessMadvise = 440;
/// Makes that system call.
[[nodiscard]] long advise_process(int process, const iovec* ranges, std::size_t count, int advice,
                                  unsigned flags) noexcept;

}  // namespace tenure::preload
