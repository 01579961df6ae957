#pragma once

#include <tenure/workspace/driver_usage.hpp>

#include <cstddef>

struct CUstream_st;  // NOLINT(readability-identifier-naming): CUDA's

namespace tenure::shim {

/// How PyTorch's own error for a full GPU begins. The batch-size finders of accelerate and
/// Lightning retry only if they find these words.
inline constexpr const char* kOutOfGpuMemory = "CUDA out of memory. ";

/// What the Python module offers to the shim for CUDA: the workspace that `serve_cuda` was given.
struct CudaHooks {
  int device = 0;
  void* (*allocate)(std::size_t bytes, int device, CUstream_st* stream) = nullptr;
  void (*free)(void* block, std::size_t bytes, int device, CUstream_st* stream) = nullptr;
  void (*record_stream)(void* address, CUstream_st* stream) = nullptr;
  void (*empty_cache)() = nullptr;
  // These two throw.
  void (*set_fraction)(double fraction, int device) = nullptr;
  void (*refuse_pool)() = nullptr;

  detail::DriverUsage (*usage)() = nullptr;
  /// An estimate of the largest request that would succeed.
  std::size_t (*largest_block)() = nullptr;
  /// The share of the GPU that the workspace may fill.
  double (*fraction)() = nullptr;

  /// Set by a shim, because only PyTorch's headers have the class of its error.
  void (*throw_out_of_memory)(const char* message) = nullptr;
};

}  // namespace tenure::shim
