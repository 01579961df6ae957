#pragma once

namespace tenure::preload {

/// The variables that ask for a cap. Each is empty if it is unset.
struct CapSettings {
  const char* memory;
  const char* directory;
  const char* disk;

  [[nodiscard]] static CapSettings from_environment() noexcept;

  /// Whether no ancestor of this process has had these settings, so that it is the one to say what
  /// is wrong with them. It leaves a mark in the environment, so call it once, at the start.
  [[nodiscard]] bool claim_first_use() const;
};

}  // namespace tenure::preload
