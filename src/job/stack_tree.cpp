#include "job/stack_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/source_owner.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail::job {
namespace {

std::string_view file_name_of(const Place& place) {
  return std::string_view(place.file).substr(place.file.rfind('/') + 1);
}

bool is_plumbing(const Place& place) {
  if (!place.is_native) return place.file.starts_with("<frozen ");
  constexpr auto kFunctions = std::to_array<std::string_view>(
      {"operator new", "std::", "__gnu_cxx::", "alloc::", "core::", "__rust", "_start"});
  constexpr auto kBinaries =
      std::to_array<std::string_view>({"libc.so", "libc-2.", "libstdc++", "libc++", "libtenure_"});
  return std::ranges::any_of(kFunctions,
                             [&](auto start) { return place.function.starts_with(start); }) ||
         std::ranges::any_of(kBinaries,
                             [&](auto start) { return file_name_of(place).starts_with(start); });
}

}  // namespace

std::size_t StackTree::number_of(const Place& place) {
  const auto [entry, is_new] = place_numbers_.try_emplace(place, places_.size());
  if (!is_new) return entry->second;
  places_.push_back(place);
  // The system's libraries have lines too if their debug files are installed, under relative paths.
  const bool is_own = place.line != 0 && is_users_source(place.file) &&
                      (!place.is_native || place.file.starts_with('/'));
  roles_.push_back(is_plumbing(place) ? Role::Plumbing : is_own ? Role::Users : Role::Library);
  return entry->second;
}

std::size_t StackTree::extended(std::size_t caller, std::size_t place) {
  const auto [entry, is_new] = node_numbers_.try_emplace({caller, place}, nodes_.size());
  if (!is_new) return entry->second;
  Node node = nodes_[caller];
  node.caller = caller, node.place = place;
  if (roles_[place] != Role::Plumbing || roles_[node.maker] == Role::Plumbing) node.maker = place;
  // A line of Python says more than a function of the library that it has called.
  const bool is_from_python =
      places_[place].is_native && node.line != 0 && !places_[node.line].is_native;
  const bool is_start_of_python = places_[node.line].function == "Py_InitializeFromConfig";
  if (is_users(place) || (!is_users(node.line) && !is_from_python && !is_start_of_python))
    node.line = node.maker;
  const std::string& file = places_[place].file;
  node.is_in_import =
      !is_users(place) && (node.is_in_import || file.starts_with("<frozen importlib"));
  node.is_in_module |= file.ends_with("torch/nn/modules/module.py") &&
                       places_[place].function.ends_with("_call_impl");
  nodes_.push_back(node);
  return entry->second;
}

std::vector<std::size_t> StackTree::add(const journal::Journal& journal, const Symbols& symbols) {
  std::vector<std::vector<std::size_t>> frames(journal.frames.size());
  for (std::size_t index = 1; index < frames.size(); ++index) {
    for (const Place& place : symbols.places_of(journal.frames[index]))
      frames[index].push_back(number_of(place));
  }
  std::vector<std::size_t> numbers(journal.nodes.size());
  for (std::size_t index = 1; index < numbers.size(); ++index) {
    numbers[index] = numbers[journal.nodes[index].caller];
    for (const std::size_t place : frames[journal.nodes[index].frame])
      numbers[index] = extended(numbers[index], place);
  }
  return numbers;
}

/// A library's file keeps its package, since there are many of one name.
std::string StackTree::name_of(std::size_t index) const {
  constexpr std::string_view kPackages = "-packages/";
  const Place& named = places_[index];
  if (index == 0) return "(no stack)";
  if (named.line == 0) return as_one_short_line(named.function);
  const std::size_t packages = named.file.rfind(kPackages);
  const std::string_view file =
      packages != std::string::npos
          ? std::string_view(named.file).substr(packages + kPackages.size())
          : file_name_of(named);
  return fmt::format("{}:{}", as_one_short_line(file), named.line);
}

std::string StackTree::quote(std::size_t index) const {
  std::string code = as_one_short_line(places_[index].code);
  std::ranges::replace(code, '`', '\'');
  return code.empty() ? name_of(index) : fmt::format("{} `{}`", name_of(index), code);
}

}  // namespace tenure::detail::job
