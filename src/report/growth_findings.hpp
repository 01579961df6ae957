#pragma once

#include <string_view>
#include <vector>

#include "report/account.hpp"
#include "report/analysis.hpp"

namespace tenure::detail {

struct Explanation {
  std::string_view where;  ///< completes "Memory keeps growing, by 1 MiB a cycle"
  std::string_view remedy;
};
[[nodiscard]] const Explanation& explanation_of(Cause leak);

/// One for each cause of a leak, the largest first, or else one that says there is none. There are
/// none if the trace has too few cycles to tell.
[[nodiscard]] std::vector<Finding> judge_growth(const Analysis& analysis);

}  // namespace tenure::detail
