#pragma once

namespace tenure::preload {

/// jemalloc, tcmalloc and mimalloc have calls of their own that take a block from `malloc`, and
/// libraries such as BoringSSL and Folly use those wherever they find them. This has the next
/// malloc's accept our blocks too. Call it before any block is served.
///
/// Exporting the names would not do: they would then be found where that allocator is absent.
void take_over_private_calls() noexcept;

}  // namespace tenure::preload
