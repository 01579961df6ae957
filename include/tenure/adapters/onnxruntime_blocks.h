#pragma once

/* The half of ONNX Runtime's adapter that is compiled into the library, and so needs none of its
 * headers. Use <tenure/adapters/onnxruntime.h>: nothing here is promised to other programs. */

#include <tenure/tenure.h>

#ifdef __cplusplus
extern "C" {
#endif

struct OrtAllocator;

/* Chooses the workspace of the calls below, and keeps it alive for good. */
TENURE_API tenure_status tenure_detail_lend_to_onnxruntime(tenure_workspace* workspace);

/* It fails with a C++ exception, which is the only way to give ONNX Runtime a message. */
TENURE_API void* tenure_detail_allocate_for_onnxruntime(struct OrtAllocator* self, size_t bytes);
TENURE_API void tenure_detail_free_for_onnxruntime(struct OrtAllocator* self, void* block);

#ifdef __cplusplus
}

namespace tenure {
class Workspace;
namespace detail {
/* The same as its namesake above, but it throws std::invalid_argument. */
TENURE_API void lend_to_onnxruntime(const Workspace& workspace);
}  // namespace detail
}  // namespace tenure
#endif
