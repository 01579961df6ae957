#include "preload/loaded_object.hpp"

#include <utility>

namespace tenure::preload {
namespace {

template <class Condition>
LoadedObject first_object(Condition is_wanted) noexcept {
  std::pair search(is_wanted, LoadedObject());
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* state) {
        auto& [condition, found] = *static_cast<decltype(search)*>(state);
        std::string_view name = info->dlpi_name;
        name.remove_prefix(name.rfind('/') + 1);
        const LoadedObject object{name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
        if (!condition(object)) return 0;
        found = object;
        return 1;
      },
      &search);
  return search.second;
}

}  // namespace

LoadedObject LoadedObject::at(std::uintptr_t address) noexcept {
  return first_object(
      [=](const LoadedObject& object) { return object.segment_at(address) != nullptr; });
}

LoadedObject LoadedObject::named(std::string_view prefix) noexcept {
  return first_object(
      [=](const LoadedObject& object) { return object.file_name.starts_with(prefix); });
}

const LoadedObject::Segment* LoadedObject::segment_at(std::uintptr_t address) const noexcept {
  for (const Segment& segment : segments) {
    if (segment.p_type == PT_LOAD && address - bias - segment.p_vaddr < segment.p_memsz) {
      return &segment;
    }
  }
  return nullptr;
}

}  // namespace tenure::preload
