#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "workspace/recording/tag.hpp"

namespace tenure::detail {

/// Gives each tag and line a number, so that a block's record stays small.
class Origins {
 public:
  /// 0 stands for no label, array type or line.
  using Number = std::uint32_t;

  struct Description {
    std::string label;
    std::string array_type;
    std::string source_line;
    std::string source_text;
  };

  Origins();
  Origins(const Origins&) = delete;
  Origins& operator=(const Origins&) = delete;

  /// A program can make up labels without end, so past a limit the new ones get 0.
  [[nodiscard]] Number number_of(const BlockTag& tag, SourceLine line);

  /// One for each number.
  [[nodiscard]] std::vector<Description> descriptions() const;

 private:
  /// The line's number, the address of its file, the label and the array type.
  template <class Text>
  using Key = std::tuple<int, std::uintptr_t, Text, Text>;
  /// Compares a tag with the keys without copying it.
  struct ByViews {
    using is_transparent = void;
    bool operator()(const Key<std::string_view>& a, const Key<std::string_view>& b) const {
      return a < b;
    }
  };

  std::map<Key<std::string>, Number, ByViews> numbers_;
  /// Most blocks have the origin of the one before.
  const std::pair<const Key<std::string>, Number>* last_;
};

}  // namespace tenure::detail
