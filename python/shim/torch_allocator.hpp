#pragma once

namespace tenure::shim {

/// The deleter of a storage whose data is a plain block of a workspace.
void release_block(void* block);

/// How PyTorch's own error for a lack of RAM begins. The batch-size finders of accelerate and
/// Lightning retry only if they find these words.
inline constexpr const char* kOutOfRam = "DefaultCPUAllocator: can't allocate memory: ";

}  // namespace tenure::shim
