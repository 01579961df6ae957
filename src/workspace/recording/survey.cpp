#include "workspace/recording/survey.hpp"

#include <algorithm>

namespace tenure::detail {

Holder holder_of(std::uintptr_t address, std::size_t bytes, std::span<const HeldArray> arrays,
                 Holder unseen) {
  using Container = HeldArray::Container;
  const auto first_at = [&](std::uintptr_t start) {
    return std::partition_point(arrays.begin(), arrays.end(),
                                [&](const HeldArray& array) { return array.address < start; });
  };
  const std::span inside(first_at(address), first_at(address + bytes));
  if (inside.empty()) return unseen;

  const Container container = std::max_element(inside.begin(), inside.end(), [](auto& a, auto& b) {
                                return a.container < b.container;
                              })->container;
  std::size_t used_bytes = 0;
  bool has_graph = false;
  for (const HeldArray& array : inside) {
    // PyTorch keeps the base of a view, which is not what the program holds.
    if (array.container == Container::None && container != Container::None) continue;
    used_bytes += std::min(array.bytes, bytes);
    has_graph |= array.has_graph;
  }
  if (container == Container::None) return has_graph ? Holder::Graph : Holder::Unknown;
  if (container == Container::Variable) return has_graph ? Holder::GraphVariable : Holder::Variable;
  if (container == Container::Bounded) return Holder::Bounded;
  if (has_graph) return Holder::GraphOutput;
  if (used_bytes <= bytes / 2) return Holder::View;
  return container == Container::Mapping ? Holder::Mapping : Holder::Container;
}

}  // namespace tenure::detail
