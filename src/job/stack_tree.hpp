#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "job/symbols.hpp"

namespace tenure::detail::job {

/// The stacks of all processes, as one tree. The first node is its root, and the first place stands
/// for none.
class StackTree {
 public:
  struct Node {
    std::size_t caller = 0;
    std::size_t place = 0;
    /// What a report names for it: the innermost place of the user's code, or else `maker`.
    std::size_t line = 0;
    /// The innermost place that does more than pass a request for memory on.
    std::size_t maker = 0;
    bool is_in_import = false;  ///< that its line has started
    bool is_in_module = false;  ///< one of PyTorch's
  };

  /// Returns the node for each of the journal's.
  std::vector<std::size_t> add(const journal::Journal& journal, const Symbols& symbols);

  [[nodiscard]] const Node& node(std::size_t index) const { return nodes_[index]; }
  [[nodiscard]] std::size_t node_count() const noexcept { return nodes_.size(); }
  [[nodiscard]] const Place& place(std::size_t index) const { return places_[index]; }
  /// Such as "train.py:41", or a function where there is no line.
  [[nodiscard]] std::string name_of(std::size_t place) const;
  /// The same, with its code in backticks if that is known.
  [[nodiscard]] std::string quote(std::size_t place) const;
  [[nodiscard]] bool is_users(std::size_t place) const { return roles_[place] == Role::Users; }

 private:
  enum class Role { Plumbing, Library, Users };

  [[nodiscard]] std::size_t number_of(const Place& place);
  [[nodiscard]] std::size_t extended(std::size_t caller, std::size_t place);

  std::vector<Place> places_{1};
  std::vector<Role> roles_{Role::Plumbing};
  std::vector<Node> nodes_{1};
  std::map<Place, std::size_t> place_numbers_;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> node_numbers_;
};

}  // namespace tenure::detail::job
