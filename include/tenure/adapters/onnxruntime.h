#pragma once

/* Has ONNX Runtime's sessions take their CPU memory from a workspace, in C. It needs the header of
 * ONNX Runtime 1.16 or later on the include path. docs/serving.md has the limits. */

#include <onnxruntime_c_api.h>
#include <tenure/adapters/onnxruntime_blocks.h>

/* The oldest version of ONNX Runtime's interface that the adapter is tested with. */
#define TENURE_DETAIL_ONNXRUNTIME_API_VERSION 16

static const OrtMemoryInfo* tenure_detail_onnxruntime_cpu;

static inline const OrtMemoryInfo* tenure_detail_onnxruntime_info(const OrtAllocator* self) {
  (void)self;
  return tenure_detail_onnxruntime_cpu;
}

/* Registers the allocator with the environment, and sets the options to use it. */
static inline OrtStatus* tenure_detail_register_with_onnxruntime(const OrtApi* api, OrtEnv* env,
                                                                 OrtSessionOptions* options) {
  /* It is static because sessions and their outputs refer to it for as long as they live. */
  static OrtAllocator allocator;
  OrtStatus* status;
  if (allocator.version == 0) {
    OrtAllocator* stock;
    status = api->GetAllocatorWithDefaultOptions(&stock);
    if (status) return status;
    tenure_detail_onnxruntime_cpu = stock->Info(stock);
    allocator.Alloc = tenure_detail_allocate_for_onnxruntime;
    allocator.Free = tenure_detail_free_for_onnxruntime;
    allocator.Info = tenure_detail_onnxruntime_info;
    allocator.version = TENURE_DETAIL_ONNXRUNTIME_API_VERSION;
  }

  status = api->RegisterAllocator(env, &allocator);
  if (status) { /* Newer releases replace an earlier allocator, and older ones refuse. */
    api->ReleaseStatus(status);
    api->ReleaseStatus(api->UnregisterAllocator(env, tenure_detail_onnxruntime_cpu));
    status = api->RegisterAllocator(env, &allocator);
  }
  if (!status) status = api->AddSessionConfigEntry(options, "session.use_env_allocators", "1");
  if (!status) status = api->DisableCpuMemArena(options);
  /* A pattern is one block for all of a run's tensors, which is larger than their peak. */
  if (!status) status = api->DisableMemPattern(options);
  return status;
}

/* Sessions that are made with `options` from now on take their temporaries and their outputs
 * from `workspace`. Returns null, or a status that the caller releases.
 *
 * An environment holds one allocator for the CPU, so every call must name the same workspace, which
 * then lasts until the process ends. A run that would pass its limit fails with its message. Do not
 * call this while another thread does, or makes a session. */
static inline OrtStatus* tenure_serve_onnxruntime(const OrtApi* api, tenure_workspace* workspace,
                                                  OrtEnv* env, OrtSessionOptions* options) {
  if (!env || !options) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, "`env` or `options` is null; create both first");
  }
  if (tenure_detail_lend_to_onnxruntime(workspace) != TENURE_OK) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, tenure_last_error());
  }
  return tenure_detail_register_with_onnxruntime(api, env, options);
}
