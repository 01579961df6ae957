// Any sequence of blocks, touches, forks and failing transfers agrees with the model. A step is
// three bytes. The first byte of all says how often they repeat, so that the forecast comes into
// play, and whether the swapper has its threads.

#include <vector>

#include "fuzz/input.hpp"
#include "swap/swap_model.hpp"

namespace tenure::test {

void fuzz(std::string_view input) {
  const int choice = take<std::uint8_t>(input);
  std::vector<SwapStep> steps;
  while (!input.empty() && steps.size() < 40) {
    steps.push_back(
        {take<std::uint8_t>(input), take<std::uint8_t>(input), take<std::uint8_t>(input)});
  }

  SwapRig rig(12);
  if (choice % 2 == 0) rig.swapper.stop_threads();
  SwapModel model(rig, /*may_fork=*/true);
  for (int round = 0; round <= choice / 2 % 4; ++round) {
    for (const SwapStep step : steps) model.apply(step);
  }
  model.check_all();
}

}  // namespace tenure::test
