#include "trace/device_choice.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tenure::detail {

std::vector<std::string> choose_device(const DeviceRanking& ranking, std::string_view wanted,
                                       const InputFile& file) {
  std::vector<std::string> devices;
  devices.reserve(ranking.size());
  for (const auto& [bytes, device] : ranking) devices.push_back(device);
  if (wanted.empty()) return devices;
  const auto found = std::find_if(devices.begin(), devices.end(), [&](std::string_view device) {
    return device == wanted || device.substr(0, device.find(':')) == wanted;
  });
  if (found == devices.end()) {
    file.refuse(fmt::format("it has no memory events of the device '{}'; choose {}", wanted,
                            fmt::join(devices, " or ")));
  }
  std::rotate(devices.begin(), found, found + 1);
  return devices;
}

}  // namespace tenure::detail
