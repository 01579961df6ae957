// Random programs against an adaptive workspace and a simple model of it.

#include <rapidcheck.h>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/model.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

int pick(int count) { return *rc::gen::resize(100, rc::gen::inRange(0, count)); }

Step random_step(int kinds) {
  const int kind = pick(kinds + 2) - 2;  // more requests than anything else
  const int bits = pick(2) == 0 ? 24 : 1 + pick(20);
  return {static_cast<Step::Kind>(std::max(kind, 0)), pick(12),
          static_cast<std::size_t>(1 + pick(1 << bits)),
          std::size_t{1} << (pick(4) == 0 ? pick(22) : 6), pick(4) == 0};
}

Model::Marks random_marks() {
  return pick(4) == 0 ? Model::Marks::InEachPage : Model::Marks::InEachFrame;
}

template <class Property>
void check_seeded(int programs, Property property) {
  rc::detail::TestParams parameters;
  parameters.seed = 2026;
  parameters.maxSuccess = programs;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream text;
  rc::detail::printResultMessage(result, text);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << text.str();
}

void run_random_calls() {
  WorkspaceConfiguration configuration;
  if (pick(4) == 0) configuration.keep_warm = std::chrono::milliseconds(pick(2));
  Model model(configuration, random_marks());
  for (int steps = pick(300); steps > 0; --steps) {
    Step step = random_step(6);
    if (pick(5) == 0) step.kind = Step::Kind::Resize;
    model.apply(step);
  }
}

TEST(Property, AnySequenceOfCallsAgreesWithTheModel) { check_seeded(40, run_random_calls); }

TEST(Property, SoDoesOneThatKeepsGivingAddressesBack) {
  SKIP_IF_SANITIZED();
  in_child([] {
    set_limit(RLIMIT_AS, mapped_bytes() + 3 * Model::kLimit);
    check_seeded(20, run_random_calls);
  });
}

/// The step `at` is skipped, made later, or has another put before it.
std::vector<Step> disturbed(std::vector<Step> body) {
  const auto at = body.begin() + pick(static_cast<int>(body.size()));
  switch (pick(4)) {
    case 0:
      body.erase(at);
      break;
    case 1:
      std::rotate(at, at + 1, at + 1 + pick(static_cast<int>(body.end() - at)));
      break;
    case 2:
      body.insert(at, {Step::Kind::Resize, pick(12), random_step(2).bytes});
      break;
    default:
      body.insert(at, random_step(6));
  }
  return body;
}

TEST(Property, ALoopThatStraysFromItsPlanAgreesWithTheModel) {
  PlanStats seen;
  check_seeded(60, [&] {
    Model model({.location = pick(8) == 0 ? LocationPolicy::Mmap : LocationPolicy::Ram},
                random_marks());
    std::vector<Step> body(10 + pick(50));
    for (Step& step : body) step = random_step(2);
    const std::size_t first_free = body.size();
    for (int slot = pick(2) * 6; slot < 12; ++slot) body.push_back({Step::Kind::Free, slot});

    for (int cycle = 0; cycle < 16; ++cycle) {
      std::vector<Step> steps = cycle > 3 && pick(4) == 0 ? disturbed(body) : body;
      if (cycle > 3 && pick(6) == 0) steps.resize(first_free);  // the frees come a cycle late
      model.apply({Step::Kind::Enter});
      for (const Step& step : steps) model.apply(step);
      model.end_cycle();
    }
    const PlanStats plans = model.stats().planning;
    seen.hits += plans.hits;
    seen.misses_unexpected += plans.misses_unexpected;
    seen.misses_unavailable += plans.misses_unavailable;
  });
  // The programs reached what they are meant to test.
  EXPECT_GT(seen.hits, 500);
  EXPECT_GT(seen.misses_unexpected, 2);
  EXPECT_GT(seen.misses_unavailable, 2);
}

}  // namespace
}  // namespace tenure::test
