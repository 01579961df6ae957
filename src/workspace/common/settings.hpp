#pragma once

#include <tenure/workspace/configuration.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "device/region.hpp"

namespace tenure::detail {

class Recorder;

/// A workspace's name and its checked configuration, with the context and debug mode filled in.
struct Settings {
  /// Throws std::invalid_argument, before anything is created, if the settings cannot work.
  Settings(std::string workspace_name, const WorkspaceConfiguration& requested);

  /// Opens the configured memory or file.
  [[nodiscard]] std::unique_ptr<Backing> open_backing() const;

  /// Throws std::invalid_argument unless blocks can have this alignment.
  void check_alignment(std::size_t alignment) const;

  /// "workspace 'name': problem".
  [[nodiscard]] std::string describe(std::string_view problem) const;

  /// Throws HardLimit for a request that would pass limit_bytes. `detail` is added if not empty.
  [[noreturn]] void throw_over_limit(std::size_t bytes, std::size_t live_bytes,
                                     std::string_view detail) const;

  [[noreturn]] void throw_beyond_any_machine(std::size_t bytes) const;

  std::string name;
  WorkspaceConfiguration configuration;
  bool is_from_driver = false;         ///< a GPU's, and so outside the kernel's count
  bool is_in_private_ram = false;      ///< and so among what the kernel counts as anonymous
  std::shared_ptr<Recorder> recorder;  ///< null unless `record` is set
};

}  // namespace tenure::detail
