#pragma once

#include <vector>

#include "report/account.hpp"
#include "report/analysis.hpp"

namespace tenure::detail {

/// One for each cause of a leak, the largest first, or else one that says there is none. There are
/// none if the trace has too few cycles to tell.
[[nodiscard]] std::vector<Finding> judge_growth(const Analysis& analysis);

}  // namespace tenure::detail
