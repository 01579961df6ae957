// Any sequence of blocks, touches, forks and failing transfers agrees with the model. A step is
// three bytes. The first byte of all says how often they repeat, so that the forecast comes into
// play, and whether the pager has its threads.

#include <vector>

#include "fuzz/input.hpp"
#include "pager/pager_model.hpp"

namespace tenure::test {

void fuzz(std::string_view input) {
  const int choice = take<std::uint8_t>(input);
  std::vector<PagerStep> steps;
  while (!input.empty() && steps.size() < 40) {
    steps.push_back(
        {take<std::uint8_t>(input), take<std::uint8_t>(input), take<std::uint8_t>(input)});
  }

  PagerRig rig(12);
  if (choice % 2 == 0) rig.pager.stop_threads();
  PagerModel model(rig, /*may_fork=*/true);
  for (int round = 0; round <= choice / 2 % 4; ++round) {
    for (const PagerStep step : steps) model.apply(step);
  }
  model.check_all();
}

}  // namespace tenure::test
