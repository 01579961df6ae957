#pragma once

// Whose code a source file is. A recording may be read on another machine, so it goes by the usual
// names of folders.

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace tenure::detail {

[[nodiscard]] inline bool contains_any(std::string_view text,
                                       std::initializer_list<std::string_view> parts) noexcept {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != text.npos; });
}

/// Later ones are the better to name in a report.
enum class SourceOwner {
  System,  ///< also code that a library has generated
  Package,
  /// A command's script, or a string, which is how both `python -c` and data classes run their
  /// code.
  Unsure,
  User,
};

[[nodiscard]] inline SourceOwner owner_of_source(std::string_view path) noexcept {
  if (path == "<string>") return SourceOwner::Unsure;
  if (path.empty() || path.starts_with('<')) {
    const bool is_typed =
        contains_any(path, {"<stdin", "<python-input-", "<ipython-input-", "<timed ", "<command-"});
    return is_typed ? SourceOwner::User : SourceOwner::System;
  }
  if (contains_any(path, {"/site-packages/", "/dist-packages/", "/.cargo/"}))
    return SourceOwner::Package;
  const bool is_of_windows = path.find(':') == 1 && contains_any(path, {"/Lib/"});
  if (is_of_windows ||
      contains_any(path, {"/lib/python3", "/lib64/python3", "/torchinductor_", "/usr/include/",
                          "/include/c++/", "/rustc/", "/sysdeps/"}))
    return SourceOwner::System;
  const std::size_t name = path.rfind('/') + 1;
  const bool is_command =
      path.substr(0, name).ends_with("/bin/") && path.find('.', name) == path.npos;
  return is_command ? SourceOwner::Unsure : SourceOwner::User;
}

[[nodiscard]] inline bool is_users_source(std::string_view path) noexcept {
  return owner_of_source(path) == SourceOwner::User;
}

}  // namespace tenure::detail
