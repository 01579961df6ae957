#pragma once

#include <link.h>

#include <cstdint>
#include <span>
#include <string_view>

namespace tenure::preload {

/// A library or program as the loader has mapped it. Nothing here allocates.
struct LoadedObject {
  using Segment = ElfW(Phdr);

  /// The one that has this code or data, or one without segments.
  template <class T>
  [[nodiscard]] static LoadedObject at(T* pointer) noexcept {
    return at(reinterpret_cast<std::uintptr_t>(pointer));
  }
  [[nodiscard]] static LoadedObject at(std::uintptr_t address) noexcept;
  /// The first whose file's name starts so, or one without segments.
  [[nodiscard]] static LoadedObject named(std::string_view prefix) noexcept;

  /// The mapped segment that has this address, or null.
  [[nodiscard]] const Segment* segment_at(std::uintptr_t address) const noexcept;

  template <class T>
  [[nodiscard]] bool contains(T* pointer) const noexcept {
    return segment_at(reinterpret_cast<std::uintptr_t>(pointer)) != nullptr;
  }

  /// Without its folder.
  std::string_view file_name;
  /// What the loader has added to the addresses in the file.
  std::uintptr_t bias = 0;
  std::span<const Segment> segments;
};

}  // namespace tenure::preload
