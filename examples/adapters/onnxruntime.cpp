// Runs an ONNX model on inputs of varying size, with its memory from a workspace. The model must
// have one input, of floats.

#include <tenure/adapters/onnxruntime.hpp>
#include <tenure/tenure.hpp>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <vector>

namespace {

/// Gives each dimension that the model leaves open this length.
void run(Ort::Session& session, std::int64_t length) {
  const Ort::AllocatorWithDefaultOptions heap;
  std::vector<std::int64_t> shape =
      session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  std::ranges::replace(shape, -1, length);
  Ort::Value input = Ort::Value::CreateTensor<float>(heap, shape.data(), shape.size());
  std::fill_n(input.GetTensorMutableData<float>(),
              input.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);

  const Ort::AllocatedStringPtr input_name = session.GetInputNameAllocated(0, heap);
  const Ort::AllocatedStringPtr output_name = session.GetOutputNameAllocated(0, heap);
  const char* const inputs = input_name.get();
  const char* const outputs = output_name.get();
  session.Run(Ort::RunOptions(), &inputs, &input, 1, &outputs, 1);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) {
    std::cerr << "usage: onnxruntime_example MODEL.onnx\n";
    return 2;
  }
  tenure::Workspace workspace("model");
  Ort::Env env;
  Ort::SessionOptions options;
  tenure::serve_onnxruntime(workspace, env, options);
  Ort::Session session(env, arguments[1], options);

  for (const std::int64_t length : {256, 1024, 256}) {
    {
      const auto cycle = workspace.enter();  // optional: it gives each run figures of its own
      run(session, length);
    }
    std::cout << "length " << length << ": "
              << tenure::format_bytes(workspace.stats().last_cycle_bytes) << " at the peak\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
