#pragma once

// Has ONNX Runtime's sessions take their CPU memory from a workspace. It needs the headers of ONNX
// Runtime 1.16 or later on the include path, so <tenure/tenure.hpp> leaves it out.

#include <tenure/adapters/onnxruntime.h>
#include <tenure/workspace/workspace.hpp>

#include <onnxruntime_cxx_api.h>

namespace tenure {

/// Sessions that are made with `options` from now on take their temporaries and their outputs from
/// `workspace`. A run that would pass its limit throws an Ort::Exception with its message.
///
/// An environment holds one allocator for the CPU, so every call must name the same workspace,
/// which then lasts until the process ends. Throws std::invalid_argument for another one, and for
/// one that is not adaptive or not on the CPU. Do not call this while another thread does, or makes
/// a session.
inline void serve_onnxruntime(const Workspace& workspace, Ort::Env& env,
                              Ort::SessionOptions& options) {
  detail::lend_to_onnxruntime(workspace);
  Ort::ThrowOnError(tenure_detail_register_with_onnxruntime(&Ort::GetApi(), env, options));
}

}  // namespace tenure
