#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Names such as `cuda:0`, under the bytes that each device allocates.
using DeviceRanking = std::multimap<double, std::string, std::greater<>>;

/// The wanted device, and then the others by rank. A type alone stands for the first of its kind,
/// and nothing for the first of all. Refuses the file if it has no such device.
[[nodiscard]] std::vector<std::string> choose_device(const DeviceRanking& ranking,
                                                     std::string_view wanted,
                                                     const InputFile& file);

}  // namespace tenure::detail
