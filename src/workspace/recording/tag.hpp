#pragma once

#include <tenure/workspace/host_recording.hpp>

#include <string_view>

namespace tenure::detail {

/// What a recording workspace writes beside the blocks that a thread makes. A Label sets it.
struct BlockTag {
  std::string_view label;
  std::string_view array_type;
};

[[nodiscard]] const BlockTag& this_thread_tag() noexcept;
/// It has no file unless a host has said how to find it.
[[nodiscard]] SourceLine this_thread_line() noexcept;

}  // namespace tenure::detail
