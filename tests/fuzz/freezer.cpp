// Any sequence of writes, discards, moves, forks, failing writes and freezes agrees with the model.
// A step is three bytes.

#include "fuzz/input.hpp"
#include "remap/freeze_model.hpp"

namespace tenure::test {

void fuzz(std::string_view input) {
  FreezeRig rig;
  FreezeModel model(rig, 0, /*may_fork=*/true);
  for (std::uint8_t slot = 0; slot < 8; ++slot)
    model.apply({static_cast<std::uint8_t>(16 * slot), 90, slot});
  for (int step = 0; step < 60 && !input.empty(); ++step)
    model.apply({take<std::uint8_t>(input), take<std::uint8_t>(input), take<std::uint8_t>(input)});
  model.check_all();
}

}  // namespace tenure::test
