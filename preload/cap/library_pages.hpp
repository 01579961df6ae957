#pragma once

// Pages of libraries count towards the resident size too, and a large framework touches hundreds of
// mebibytes of them only while it is imported. Unmapping those costs no I/O: they stay in the page
// cache, where the kernel can take them when it must.

#include <tenure/base/duration.hpp>

namespace tenure::preload {

struct Condition;

/// Counts them if other files' pages hide their number, and unmaps them if room is short and there
/// are many. Returns whether the cap should be measured again. Only the watcher may call it,
/// because it waits for the loader's lock.
bool tend_library_pages(const Condition& now, detail::Seconds time) noexcept;

/// The program is about to map a large file, whose pages must not be taken for the libraries'.
void note_mapped_data() noexcept;

/// Keeps the libraries' pages where they are while it lives. A call that could make one writable,
/// or put other memory in its place, needs this: a write could otherwise come between the look at a
/// page and its unmapping. A signal handler may use it.
class MappingChange {
 public:
  MappingChange() noexcept;
  MappingChange(const MappingChange&) = delete;
  MappingChange& operator=(const MappingChange&) = delete;
  ~MappingChange();

  /// In a forked child.
  static void forget_all() noexcept;
};

}  // namespace tenure::preload
