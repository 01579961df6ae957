// The process's workspace has no cycles, and so never plans. This keeps the planner, and the
// layers below it, out of a library that every process maps.

#include <tenure/plan/plan.hpp>

#include <stdexcept>

tenure::Plan tenure::plan_offsets(std::span<const Block> /*blocks*/,
                                  const PlanOptions& /*options*/) {
  throw std::logic_error("the preloaded library has no planner");
}
