#pragma once

namespace tenure::detail {

/// glibc would have made large blocks out of the small ones that the program has freed. Once the
/// large ones come from workspaces, that memory only adds to the peak. So this calls `trim`, which
/// should give it back, if the workspaces have grown since the last time. Call it after a request,
/// with no lock held.
void trim_heap_if_workspaces_have_grown(void (*trim)()) noexcept;

}  // namespace tenure::detail
