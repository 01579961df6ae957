#include "trace/snapshot/pickle.hpp"

#include <algorithm>

namespace tenure::detail {

std::optional<std::int64_t> Pickle::integer(Id id) const {
  if (kind(id) != Kind::Integer) return std::nullopt;
  return static_cast<std::int64_t>(objects_[id].value);
}

std::string_view Pickle::text(Id id) const {
  if (kind(id) != Kind::Text) return {};
  return std::string_view(letters_).substr(objects_[id].value, objects_[id].size);
}

std::span<const Pickle::Id> Pickle::list(Id id) const {
  if (kind(id) != Kind::List) return {};
  return members_[objects_[id].value];
}

Pickle::Id Pickle::field(Id dictionary, std::string_view key) const {
  constexpr std::size_t kMostEntries = 256;
  if (kind(dictionary) != Kind::Dictionary) return kNothing;
  std::span<const Id> members = members_[objects_[dictionary].value];
  members = members.last(std::min(members.size(), 2 * kMostEntries));
  // Of two entries with one key, the later counts.
  for (std::size_t end = members.size(); end > 0; end -= 2) {
    if (text(members[end - 2]) == key) return members[end - 1];
  }
  return kNothing;
}

}  // namespace tenure::detail
