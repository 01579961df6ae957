#pragma once

#include <string>

namespace tenure::cli {

/// What starting a program does with LD_PRELOAD.
enum class Loading {
  Preloads,
  /// It has no loader.
  Static,
  /// Its loader ignores the variable.
  Privileged,
  /// Its loader would try, and fail: it is musl's, or for another processor.
  Foreign,
};

/// Of the program that `execvp` would start, or of a script's interpreter. Whatever cannot be found
/// or read counts as `Preloads`.
[[nodiscard]] Loading loading_of(const std::string& command);

}  // namespace tenure::cli
