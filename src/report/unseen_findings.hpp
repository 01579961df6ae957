#pragma once

// What a trace has no blocks for, and what it is too short to show.

#include <optional>
#include <string>

#include "report/account.hpp"
#include "report/analysis.hpp"

namespace tenure::detail {

// Each is nothing unless there is something to say.
[[nodiscard]] std::optional<Finding> judge_recorded_heap(const Analysis& analysis);
[[nodiscard]] std::optional<Finding> judge_shared_memory(const Analysis& analysis);
[[nodiscard]] std::optional<Finding> judge_children(const Analysis& analysis);
[[nodiscard]] std::optional<Finding> judge_cycle_count(const Analysis& analysis);

/// Sentences for an all-clear, on what it does not cover. Each starts with a space.
[[nodiscard]] std::string limits_of_all_clear(const Analysis& analysis);

}  // namespace tenure::detail
