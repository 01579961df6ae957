#pragma once

#include "report/analysis.hpp"

namespace tenure::detail {

/// Fills in what outlives its cycle, which of that grows, and why. The origins must be known.
void find_survivors(Analysis& analysis);

}  // namespace tenure::detail
