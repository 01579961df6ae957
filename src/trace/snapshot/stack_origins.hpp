#pragma once

// What the stacks of a snapshot tell of its blocks.

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/source_owner.hpp"
#include "trace/snapshot/pickle.hpp"

namespace tenure::detail {

struct StackOrigin {
  /// Such as `train.py:41`: the innermost line of the user's own code. If the stack has none, it is
  /// that of an installed package other than PyTorch, as when such a package is the program.
  std::string source_line;
  /// The outermost operator, which only C++ frames tell.
  std::string label;
  std::string_view array_type;
  bool has_python = false;
};

class StackOrigins {
 public:
  explicit StackOrigins(const Pickle& pickle) : pickle_(pickle) {}

  /// Takes a list of frames, the innermost first. Anything else has an empty origin.
  [[nodiscard]] StackOrigin of(Pickle::Id frames);

 private:
  struct Frame {
    std::optional<SourceOwner> owner;  ///< if it is a frame of Python
    std::string source_line;
    std::string label;
    std::string_view array_type;
  };

  /// The frames that decide a stack's origin.
  struct Verdict {
    const Frame* line;
    const Frame* label;
    std::string_view array_type;
  };

  [[nodiscard]] const Frame& frame(Pickle::Id id);
  [[nodiscard]] Verdict judge(Pickle::Id frames);

  const Pickle& pickle_;
  // Stacks share their frames, and entries may share a stack, so each is looked at once.
  std::unordered_map<Pickle::Id, Frame> frames_;
  std::unordered_map<Pickle::Id, Verdict> stacks_;
};

}  // namespace tenure::detail
