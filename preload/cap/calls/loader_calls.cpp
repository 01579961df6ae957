// The loader calls the program back while it holds its lock, and the program may then allocate.

#include <link.h>

#include <utility>

#include "base/thread.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {

TENURE_REPLACE(int, dl_iterate_phdr,
               (int (*visit)(dl_phdr_info*, std::size_t, void*), void* context)) {
  const bool was_inside = std::exchange(detail::is_inside_loader, true);
  const int result = call_next<"dl_iterate_phdr">(visit, context);
  detail::is_inside_loader = was_inside;
  return result;
}

}  // namespace tenure::preload
