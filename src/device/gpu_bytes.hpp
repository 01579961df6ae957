#pragma once

// What can be done to bytes on a GPU without a kernel. Each is queued on the current stream.

#include <tenure/device/context.hpp>
#include <tenure/device/gpu.hpp>

#include <cstddef>

namespace tenure::detail {

/// These two take the memory of any context, and the copy is done when it returns.
void zero_bytes(Context context, void* target, std::size_t bytes);
void copy_bytes_within(Context context, void* target, const void* source, std::size_t bytes);

/// Either side may be in RAM. Without `waits`, it may return before the copy.
void copy_with_gpu(int device_id, void* target, const void* source, std::size_t bytes, bool waits);

/// Has `stream` wait for what has been queued on the current one.
void follow_current_stream(int device_id, Stream stream);

}  // namespace tenure::detail
