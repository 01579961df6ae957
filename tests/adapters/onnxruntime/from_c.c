/* The header, as a C compiler reads it. */

#include <tenure/adapters/onnxruntime.h>

OrtStatus* serve_from_c(tenure_workspace* workspace, OrtEnv* env, OrtSessionOptions* options) {
  const OrtApi* const api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  return tenure_serve_onnxruntime(api, workspace, env, options);
}
