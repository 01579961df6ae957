#pragma once

// The driver as tests call it: what Tenure uses, and what an engine would use beside that.

#include "device/cuda/abi.hpp"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
struct CUgraph_st;

#define TENURE_CUDA_TEST_FUNCTIONS(ENTRY)                       \
  ENTRY(cuDevicePrimaryCtxGetState, int, unsigned*, int*)       \
  ENTRY(cuCtxCreate_v2, CUctx_st**, unsigned, int)              \
  ENTRY(cuCtxDestroy_v2, CUctx_st*)                             \
  ENTRY(cuCtxGetCurrent, CUctx_st**)                            \
  ENTRY(cuStreamCreate, CUstream_st**, unsigned)                \
  ENTRY(cuStreamDestroy_v2, CUstream_st*)                       \
  ENTRY(cuLaunchHostFunc, CUstream_st*, void (*)(void*), void*) \
  ENTRY(cuStreamBeginCapture_v2, CUstream_st*, int)             \
  ENTRY(cuStreamEndCapture, CUstream_st*, CUgraph_st**)

namespace tenure::detail::cuda {
extern "C" {
#define TENURE_DECLARE(symbol, ...) Result symbol(__VA_ARGS__);
TENURE_CUDA_FUNCTIONS(TENURE_DECLARE)
TENURE_CUDA_TEST_FUNCTIONS(TENURE_DECLARE)
TENURE_CUDA_GREEN_FUNCTIONS(TENURE_DECLARE)
#undef TENURE_DECLARE

// Only the stand-in has these. With a real driver they are null.
/// How often a function has been called. An empty name counts all.
[[gnu::weak]] std::size_t stand_in_calls(const char* name);
/// From now on each call first asks `fault`, and fails with its answer. Null for none.
[[gnu::weak]] void stand_in_fail_if(Result (*fault)(const char* name));
/// Changes the size of both GPUs from 4 GiB. Memory that is never written costs the host nothing.
[[gnu::weak]] void stand_in_set_device_bytes(std::size_t bytes);
/// From now on the GPUs behave as one of these does.
enum class Platform {
  Usual,
  /// It offers memory for RDMA, and then refuses access to it.
  Wsl2,
  /// It shares the host's RAM, and counts the page cache as used, so none seems free.
  Integrated
};
[[gnu::weak]] void stand_in_set_platform(Platform platform);
/// A stream in a new green context of the current device.
[[gnu::weak]] CUstream_st* stand_in_green_stream();
/// What lies at an address. `Pageable` is all that the driver does not know.
enum class MemoryKind { Pageable, Pinned, Gpu, GpuForRdma };
[[gnu::weak]] MemoryKind stand_in_memory_at(const void* address);
}
}  // namespace tenure::detail::cuda
// NOLINTEND(readability-identifier-naming)
