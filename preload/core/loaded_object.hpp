#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "device/extent.hpp"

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

  /// From the start of its first executable segment to the end of its last.
  [[nodiscard]] detail::Extent code() const noexcept;

  /// The value of an entry in the dynamic section, or 0. glibc has added the bias to addresses.
  [[nodiscard]] std::uintptr_t dynamic_entry(long tag) const noexcept;

  /// The pages that the loader has made read-only after relocating them.
  [[nodiscard]] detail::Extent protected_data() const noexcept;

  /// Calls `visit(object)` for each one that is loaded. None can be unloaded meanwhile.
  template <class Visit>
  static void for_each(Visit visit) noexcept {
    const auto visit_one = [](dl_phdr_info* loaded, std::size_t /*size*/, void* visitor) {
      LoadedObject object;
      object.bias = loaded->dlpi_addr;
      object.segments = {loaded->dlpi_phdr, loaded->dlpi_phnum};
      (*static_cast<Visit*>(visitor))(object);
      return 0;
    };
    dl_iterate_phdr(visit_one, &visit);
  }

  /// What the loader has added to the addresses in the file.
  std::uintptr_t bias = 0;
  std::span<const Segment> segments;
};

}  // namespace tenure::preload
