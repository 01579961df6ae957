// Any sequence of calls agrees with the model. A step is three bytes, and the first byte of all
// picks the configuration.

#include <array>
#include <vector>

#include "fuzz/input.hpp"
#include "support/model.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

Step take_step(std::string_view& input) {
  const int what = take<std::uint8_t>(input);
  const int size = take<std::uint8_t>(input);
  const int fine = take<std::uint8_t>(input);
  const int kind = what % 16 < Step::kKinds ? what % 16 : what % 2;  // mostly requests and frees
  return {static_cast<Step::Kind>(kind), what / 16,
          1 + ((std::size_t{256} + fine) << (size % 32 % 24) >> 8),
          std::size_t{1} << (size / 32 * 3), fine % 4 == 3};
}

/// The steps are the body of a loop, so that it is planned. One of them is left out of one cycle.
void run_loop(Model& model, const std::vector<Step>& steps, int cycles, std::size_t stray) {
  for (int cycle = 0; cycle < cycles; ++cycle) {
    if (cycles > 1) model.apply({Step::Kind::Enter});
    for (std::size_t index = 0; index < steps.size(); ++index) {
      if (cycle != 4 || index != stray) model.apply(steps[index]);
    }
    model.end_cycle();
  }
}

/// Arrays that are valid never overlap, and a bump workspace's are valid until their scope ends.
void run_bump(const WorkspaceConfiguration& configuration, const std::vector<Step>& steps) {
  const bool is_ring =
      std::get<BumpOptions>(configuration.placement).reset == ResetPolicy::EndOfBuffer;
  Workspace workspace("bump", configuration);
  Scope cycle = workspace.enter();
  std::array<Array, 16> arrays;
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::Allocate) {
      const Array made = Array::empty({static_cast<std::int64_t>(step.bytes)}, DataType::UInt8);
      auto* const first = made.data<std::uint8_t>();
      for (const Array& other : arrays) {
        REQUIRE(!other.is_valid() || first >= other.data<std::uint8_t>() + other.size() ||
                other.data<std::uint8_t>() >= first + made.size());
      }
      first[0] = first[made.size() - 1] = static_cast<std::uint8_t>(step.slot);
      arrays[step.slot] = made;
    } else if (step.kind == Step::Kind::Free) {
      arrays[step.slot] = {};
    } else {
      const bool was_valid = arrays[step.slot].is_valid();
      cycle.close();
      REQUIRE(arrays[step.slot].is_valid() == (was_valid && is_ring));
      if (step.kind == Step::Kind::Trim) workspace.trim();
      if (step.kind == Step::Kind::Fetch) workspace.initialize();
      cycle = workspace.enter();
    }
    for (std::size_t slot = 0; slot < arrays.size(); ++slot) {
      const Array& array = arrays[slot];
      REQUIRE(!array.is_valid() || (array.at<std::uint8_t>({0}) == slot &&
                                    array.at<std::uint8_t>({array.size() - 1}) == slot));
    }
  }
}

}  // namespace

void fuzz(std::string_view input) {
  disable_huge_pages();  // clearing them would take most of the time
  const int choice = take<std::uint8_t>(input);
  const int stray = take<std::uint8_t>(input);
  std::vector<Step> steps;
  while (!input.empty() && steps.size() < 100) steps.push_back(take_step(input));

  const std::array<WorkspaceConfiguration, 8> configurations = {{
      {},
      {.record = true},
      {.context = Context("cpu_shared")},
      {.ram_budget = 8 << 20, .directory = "/var/tmp"},
      {.debug = DebugMode::SpillEverything},
      {.debug = DebugMode::Guard},
      {.placement = BumpOptions{.spill = SpillPolicy::Reallocate}},
      {.placement = BumpOptions{.overallocation = 1,
                                .spill = SpillPolicy::Reallocate,
                                .reset = ResetPolicy::EndOfBuffer}},
  }};
  const WorkspaceConfiguration& configuration = configurations[choice % 8];
  if (std::holds_alternative<BumpOptions>(configuration.placement))
    return run_bump(configuration, steps);
  Model model(configuration,
              choice / 16 % 4 == 3 ? Model::Marks::InEachPage : Model::Marks::InEachFrame);
  run_loop(model, steps, choice / 8 % 2 == 0 ? 1 : 7, stray);
}

}  // namespace tenure::test
