#pragma once

#include <tenure/base/switch_variable.hpp>

namespace tenure::preload {

/// The variables that ask for a cap, or for sharing. Each is empty if it is unset.
struct CapSettings {
  const char* memory;
  const char* directory;
  const char* disk;
  const char* share;

  [[nodiscard]] bool wants_sharing() const noexcept { return detail::is_switched_on(share); }

  [[nodiscard]] static CapSettings from_environment() noexcept;

  /// Whether no ancestor of this process has had these settings, so that it is the one to say what
  /// is wrong with them. It leaves a mark in the environment, so call it once, at the start.
  [[nodiscard]] bool claim_first_use() const;
};

}  // namespace tenure::preload
