#pragma once

#include <link.h>

#include <cstdint>
#include <span>

namespace tenure::preload {

/// A library or program as the loader has mapped it. Nothing here allocates.
struct LoadedObject {
  using Segment = ElfW(Phdr);
  using Header = ElfW(Ehdr);

  LoadedObject() = default;
  explicit LoadedObject(const Header& header) noexcept;

  /// This library.
  [[nodiscard]] static LoadedObject self() noexcept;
  /// The one that has this code or data, or one without segments. It takes the loader's lock.
  template <class T>
  [[nodiscard]] static LoadedObject at(T* pointer) noexcept {
    return at(reinterpret_cast<std::uintptr_t>(pointer));
  }
  [[nodiscard]] static LoadedObject at(std::uintptr_t address) noexcept;

  /// The mapped segment that has this address, or null.
  [[nodiscard]] const Segment* segment_at(std::uintptr_t address) const noexcept;

  template <class T>
  [[nodiscard]] bool contains(T* pointer) const noexcept {
    return segment_at(reinterpret_cast<std::uintptr_t>(pointer)) != nullptr;
  }

  /// What the loader has added to the addresses in the file.
  std::uintptr_t bias = 0;
  std::span<const Segment> segments;
};

}  // namespace tenure::preload
