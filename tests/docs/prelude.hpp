#pragma once

// The names that the manual's C++ snippets take for granted.

#include <tenure/adapters/onnxruntime.hpp>
#include <tenure/tenure.hpp>

#include <gtest/gtest.h>

#include <cassert>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "support/scratch_folder.hpp"

namespace tenure::test {

struct Layer {
  void forward(const Array& input) const { EXPECT_TRUE(input.dup().is_attached()) << name; }
  std::string name;
};

inline void step(const Array& /*batch*/, float* output) { EXPECT_TRUE(owns(output)); }

inline void launch(const float* input, float* output, const std::int64_t* shape,
                   CUstream_st* /*stream*/) {
  EXPECT_TRUE(owns(input) && owns(output) && shape != nullptr);
}

class Manual : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::current_path(folder.path(""));
    std::filesystem::copy_file(TENURE_FIXTURES "/gram.onnx", "model.onnx");
  }
  void TearDown() override { std::filesystem::current_path("/"); }

  const ScratchFolder folder;
  const Array images = Array::zeros({64, 784}, DataType::Float32);
  const std::vector<Array> data = {images, images, images};
  const std::vector<Layer> layers = {{"first"}, {"second"}};
  CUstream_st* const cuda_stream = nullptr;
};

}  // namespace tenure::test
