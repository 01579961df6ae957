#include <tenure/plan/check.hpp>
#include <tenure/plan/plan.hpp>

#include "plan/best_plan.hpp"
#include "plan/reduce.hpp"
#include "plan/worker.hpp"
#include "trace/block_rules.hpp"

#include <fmt/format.h>

#include <atomic>
#include <bit>
#include <future>
#include <stdexcept>
#include <system_error>

namespace tenure {
namespace {

using Clock = std::chrono::steady_clock;

void require_consistent_pins(std::span<const Block> blocks) {
  std::vector<Block> pinned;
  std::vector<std::size_t> offsets;
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (!blocks[index].offset) continue;
    pinned.push_back(blocks[index]);
    offsets.push_back(*blocks[index].offset);
    indices.push_back(index);
  }
  const auto violation = check_plan(pinned, offsets);
  if (!violation) return;
  const std::size_t first = indices[violation->block];
  const std::string subject = violation->other_block ? fmt::format("blocks {} and {}", first,
                                                                   indices[*violation->other_block])
                                                     : fmt::format("block {}", first);
  throw std::invalid_argument(
      fmt::format("the pinned {} {}; change or remove a pin", subject, violation->reason));
}

/// Threads that improve a plan beside the caller, until it is settled or they are dismissed.
class Helpers {
 public:
  Helpers() = default;
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers() { dismissed_ = true; }  // the futures then wait for their threads

  void add(const planner::Reduction& reduction, planner::BestPlan& best, std::uint64_t steps) {
    const auto seed = static_cast<unsigned>(steps_spent_.size() + 1);
    steps_spent_.push_back(std::async(std::launch::async, [&, steps, seed] {
      planner::Budget budget;
      budget.end_at(steps, [&] { return !dismissed_ && !best.is_settled(); });
      planner::Worker(reduction, best, budget, seed).improve();
      return budget.spent();
    }));
  }

  /// Returns the steps that they took, or throws what one of them threw.
  std::uint64_t dismiss() {
    dismissed_ = true;
    std::uint64_t total = 0;
    for (auto& steps : steps_spent_) total += steps.get();
    return total;
  }

 private:
  std::atomic<bool> dismissed_ = false;
  std::vector<std::future<std::uint64_t>> steps_spent_;
};

}  // namespace

Plan plan_offsets(std::span<const Block> blocks, const PlanOptions& options) {
  const Clock::time_point started = options.timeout ? Clock::now() : Clock::time_point();
  if (options.threads == 0) throw std::invalid_argument("threads is 0; give 1 or more");
  if (options.timeout && !(options.timeout->count() >= 0)) {
    throw std::invalid_argument(
        fmt::format("the timeout is {} s; give 0 or more", options.timeout->count()));
  }
  detail::require_well_formed(blocks);
  require_consistent_pins(blocks);

  const planner::Reduction reduction = planner::reduce(blocks);
  planner::BestPlan best(reduction, options.capacity);
  planner::Budget budget;
  budget.charge(blocks.size() * 14 * std::bit_width(blocks.size()));  // for the reduction
  planner::Worker worker(reduction, best, budget, 0);
  worker.start();

  const std::uint64_t steps = options.steps.value_or(options.timeout ? planner::Budget::kUnlimited
                                                                     : planner::Budget::kQuick);
  budget.end_at(steps, [&] {
    if (best.is_settled()) return false;
    if (options.timeout && Clock::now() - started >= *options.timeout) return false;
    return !options.on_progress || options.on_progress(best.bounds());
  });
  Helpers helpers;
  for (unsigned thread = 1; thread < options.threads && !budget.is_over(); ++thread) {
    try {
      helpers.add(reduction, best, steps);
    } catch (const std::system_error&) {
      break;  // the system has no more threads to give
    }
  }
  worker.improve();
  const std::uint64_t helped = helpers.dismiss();
  return {best.bounds(), best.offsets_of(blocks), budget.spent() + helped};
}

}  // namespace tenure
