#include "preload/core/loaded_object.hpp"

#include <dlfcn.h>

#include <algorithm>

// NOLINTNEXTLINE(readability-identifier-naming): the linker's name for this library's own header
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace tenure::preload {

LoadedObject::LoadedObject(const Header& header) noexcept
    : segments(
          reinterpret_cast<const Segment*>(reinterpret_cast<const char*>(&header) + header.e_phoff),
          header.e_phnum) {
  const auto first = std::find_if(segments.begin(), segments.end(),
                                  [](const Segment& segment) { return segment.p_type == PT_LOAD; });
  bias = reinterpret_cast<std::uintptr_t>(&header) - first->p_vaddr;
}

LoadedObject LoadedObject::self() noexcept { return LoadedObject(__ehdr_start); }

// Not by `dl_iterate_phdr`: ThreadSanitizer intercepts that, and allocates before it is ready to.
LoadedObject LoadedObject::at(std::uintptr_t address) noexcept {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(address), &info) == 0) return {};
  return LoadedObject(*static_cast<const Header*>(info.dli_fbase));
}

const LoadedObject::Segment* LoadedObject::segment_at(std::uintptr_t address) const noexcept {
  for (const Segment& segment : segments) {
    if (segment.p_type == PT_LOAD && address - bias - segment.p_vaddr < segment.p_memsz) {
      return &segment;
    }
  }
  return nullptr;
}

detail::Extent LoadedObject::code() const noexcept {
  detail::Extent code;
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    if (code.bytes == 0) code.address = bias + segment.p_vaddr;
    code.bytes = bias + segment.p_vaddr + segment.p_memsz - code.address;
  }
  return code;
}

std::uintptr_t LoadedObject::dynamic_entry(long tag) const noexcept {
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(bias + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

detail::Extent LoadedObject::protected_data() const noexcept {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  for (const Segment& segment : segments) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const std::uintptr_t start = bias + segment.p_vaddr;
    const std::uintptr_t first = detail::align_down(start, page_bytes);
    return {first, detail::align_down(start + segment.p_memsz, page_bytes) - first};
  }
  return {};
}

}  // namespace tenure::preload
