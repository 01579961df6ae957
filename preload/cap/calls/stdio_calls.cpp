#include "preload/cap/calls/stdio_calls.hpp"

#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "base/align.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/calls/windows.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

template <CallName Name, detail::Access Needed>
ssize_t move_for_stream(std::FILE* stream, void* buffer, ssize_t bytes) {
  return move_in_windows(buffer, static_cast<std::size_t>(bytes), {fileno_unlocked(stream), Needed},
                         [=](void* part, std::size_t length, std::size_t /*done*/) {
                           return call_next<Name, ssize_t>(stream, part, length);
                         });
}

/// Returns how many it has replaced.
int replace_pointers(const LoadedObject& libc, void* original, void* replacement) noexcept {
  int replaced = 0;
  for (const LoadedObject::Segment& segment : libc.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) == 0) continue;
    const std::uintptr_t first = detail::align_up(libc.bias + segment.p_vaddr, sizeof(void*));
    for (void*& word :
         std::span(reinterpret_cast<void**>(first), segment.p_filesz / sizeof(void*) - 1)) {
      if (word != original || original == nullptr) continue;
      word = replacement;
      ++replaced;
    }
  }
  return replaced;
}

}  // namespace

bool pin_buffers_of_stdio() noexcept {
  const detail::InsideTenure inside;
  const LoadedObject libc = LoadedObject::at(gnu_get_libc_version());
  const detail::Extent tables = libc.protected_data();
  const auto protect = [&](int protection) {
    return mprotect(detail::pointer_to(tables.address), tables.bytes, protection) == 0;
  };
  if (!protect(PROT_READ | PROT_WRITE)) return false;
  const int reads = replace_pointers(
      libc, NextCall<"_IO_file_read">::address(),
      reinterpret_cast<void*>(move_for_stream<"_IO_file_read", detail::Access::Write>));
  const int writes = replace_pointers(
      libc, NextCall<"_IO_file_write">::address(),
      reinterpret_cast<void*>(move_for_stream<"_IO_file_write", detail::Access::Read>));
  protect(PROT_READ);
  return reads != 0 && writes != 0;
}

}  // namespace tenure::preload
