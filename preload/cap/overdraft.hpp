#pragma once

// What happens when the memory that cannot be paged passes the cap.
//
// That is usually on the way up, while the program is still loading, so its size at that moment
// says little about the cap that it needs. It is therefore told at once, runs on for some seconds
// above the cap, and is then ended with a figure that is worth trying.

#include <tenure/base/duration.hpp>

#include "preload/cap/handover.hpp"

namespace tenure::preload {

/// Call with all signals blocked, after all that can be given up has been. It may end the process.
void judge_overdraft(const Condition& now, detail::Seconds time) noexcept;

[[nodiscard]] bool is_overdrawn() noexcept;
[[noreturn]] void end_overdraft() noexcept;

}  // namespace tenure::preload
