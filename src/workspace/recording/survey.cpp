#include "workspace/recording/survey.hpp"

#include <algorithm>

namespace tenure::detail {

Holder holder_of(std::uintptr_t address, std::size_t bytes, std::span<const HeldArray> arrays) {
  using Container = HeldArray::Container;
  const auto first_at = [&](std::uintptr_t start) {
    return std::partition_point(arrays.begin(), arrays.end(),
                                [&](const HeldArray& array) { return array.address < start; });
  };
  const std::span inside(first_at(address), first_at(address + bytes));
  if (inside.empty()) return Holder::Unknown;

  std::size_t used_bytes = 0;
  bool has_graph = false;
  Container container = Container::GlobalVariable;
  for (const HeldArray& array : inside) {
    used_bytes += std::min(array.bytes, bytes);
    has_graph |= array.has_graph;
    container = std::max(container, array.container);
  }
  if (container == Container::GlobalVariable) return Holder::Variable;
  if (container == Container::Bounded) return Holder::Bounded;
  if (has_graph) return Holder::GraphOutput;
  if (used_bytes <= bytes / 2) return Holder::View;
  return container == Container::Mapping ? Holder::Mapping : Holder::Container;
}

}  // namespace tenure::detail
