// Whatever is read and written as a trace is read back alike, reported on, and planned validly.

#include "fuzz/input.hpp"
#include "support/scratch_folder.hpp"

void tenure::test::fuzz(std::string_view input) {
  static const ScratchFolder folder;
  Trace trace;
  try {
    trace = read_trace(as_file(input));
    write_trace(trace, folder.path("copy.csv"));
  } catch (const std::invalid_argument&) {
    return;
  }
  REQUIRE(read_trace(folder.path("copy.csv")) == trace);

  try {
    const Plan plan = plan_offsets(trace.blocks, {.steps = 20'000});
    REQUIRE(!check_plan(trace.blocks, plan.offsets, plan.height));
    REQUIRE(plan.floor <= plan.lower_bound && plan.lower_bound <= plan.height);
  } catch (const std::invalid_argument&) {
    return;  // pins that contradict each other, or sizes that add up to too much
  }
  REQUIRE(!report_json(trace).empty());
}
