#pragma once

#include "report/account.hpp"

#include "report/analysis.hpp"

namespace tenure::detail {

/// The main figures, and the sentences that say what matters most, warnings first.
[[nodiscard]] Account account_of(const Analysis& analysis);

}  // namespace tenure::detail
