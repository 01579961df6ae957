#pragma once

// The plain data in a pickle of Python's: numbers, texts, lists, tuples and dictionaries.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// All objects lie in flat tables, so that no nesting or cycle can make anything recurse.
class Pickle {
 public:
  /// An object's number. One that the file refers to twice has the same number in both places.
  using Id = std::uint32_t;
  /// Tuples and sets count as lists. `Other` is None, a truth value, a float, bytes, or an integer
  /// beyond 64 bits: their values are not kept.
  enum class Kind : std::uint8_t { Other, Integer, Text, List, Dictionary };

  /// The one object of the kind `Other`, which also stands for what is missing.
  static constexpr Id kNothing = 0;

  [[nodiscard]] Id root() const noexcept { return root_; }
  [[nodiscard]] std::size_t object_count() const noexcept { return objects_.size(); }
  [[nodiscard]] Kind kind(Id id) const { return objects_[id].kind; }

  /// One from 2^63 up wraps around.
  [[nodiscard]] std::optional<std::int64_t> integer(Id id) const;
  /// Empty for any other kind.
  [[nodiscard]] std::string_view text(Id id) const;
  [[nodiscard]] std::span<const Id> list(Id id) const;
  /// What a dictionary has under a text. Only its last 256 entries are searched, which bounds the
  /// time, and is many more than a record has.
  [[nodiscard]] Id field(Id dictionary, std::string_view key) const;

 private:
  friend class PickleMachine;

  struct Object {
    Kind kind = Kind::Other;
    std::uint32_t size = 0;   // of a text
    std::uint64_t value = 0;  // an integer, a text's start in letters_, or an index of members_
  };

  std::vector<Object> objects_{1};
  std::string letters_;
  std::vector<std::vector<Id>> members_;  // a dictionary's are keys and values in turn
  Id root_ = kNothing;
};

struct PickleLimits {
  /// Of the containers that are being filled at once.
  std::size_t depth = 100;
  std::size_t objects = 100'000'000;
  /// Of one text, or other run of bytes.
  std::size_t text_bytes = std::size_t{16} << 20;
  /// Of all that is kept. The tables may reserve up to twice that.
  std::size_t memory_bytes = std::size_t{4} << 30;
};

/// Whether a file that starts so is a pickle of protocol 2 or later.
[[nodiscard]] bool starts_as_pickle(std::string_view start);

/// Reads protocols 2 to 5. There is no code here to import, call or build an object: a file that
/// asks for that throws std::invalid_argument, as one does that is damaged or passes a limit.
[[nodiscard]] Pickle read_pickle(InputFile& file, const PickleLimits& limits = {});

}  // namespace tenure::detail
