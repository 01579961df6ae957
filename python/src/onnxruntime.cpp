// ONNX Runtime's wheel exports none of its C interface, but it passes that to any library of custom
// operators that it loads. So this module poses as one.

#include <tenure/adapters/onnxruntime_blocks.h>

#include "bindings.hpp"

#if TENURE_HAS_ONNXRUNTIME
#include <tenure/adapters/onnxruntime.h>

// NOLINTNEXTLINE(readability-identifier-naming): the name is ONNX Runtime's
extern "C" TENURE_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                   const OrtApiBase* base) {
  const OrtApi* const api = base->GetApi(TENURE_DETAIL_ONNXRUNTIME_API_VERSION);
  OrtEnv* env = nullptr;
  // A process has one environment, so this only counts another reference to Python's.
  OrtStatus* status = api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "tenure", &env);
  if (status != nullptr) return status;
  status = tenure_detail_register_with_onnxruntime(api, env, options);
  api->ReleaseEnv(env);
  return status;
}
#endif

namespace tenure::python {

void bind_onnxruntime(nb::module_& module) {
  module.attr("has_onnxruntime") = TENURE_HAS_ONNXRUNTIME != 0;
  module.def(
      "lend_to_onnxruntime",
      [](const SharedWorkspace& self) { detail::lend_to_onnxruntime(*self.workspace); },
      nb::arg("workspace"), "Chooses the workspace that ONNX Runtime will be served from.");
}

}  // namespace tenure::python
