#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace tenure::detail {

/// What keeps a block alive; docs/reports.md explains each.
enum class Holder : std::uint8_t {
  Unknown,
  Graph,
  GraphOutput,
  View,
  Mapping,
  Container,
  Bounded,
  Variable,
  GraphVariable,
};

/// Those of the column `held_by`, in the same order. Stored traces have them, so they never change.
inline constexpr auto kHolderNames =
    std::to_array<std::string_view>({"", "graph", "graph output", "view", "mapping", "container",
                                     "bounded container", "variable", "graph variable"});

[[nodiscard]] constexpr std::string_view name_of(Holder holder) {
  return kHolderNames[static_cast<std::size_t>(holder)];
}

[[nodiscard]] constexpr Holder holder_named(std::string_view name) {
  const auto* const found = std::find(kHolderNames.begin(), kHolderNames.end(), name);
  return found == kHolderNames.end() ? Holder::Unknown
                                     : static_cast<Holder>(found - kHolderNames.begin());
}

}  // namespace tenure::detail
