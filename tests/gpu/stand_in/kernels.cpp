// Kernels, cuBLAS and cuDNN that compute nothing, on what claims to be an A100. PyTorch then trains
// with wrong values, but asks for the memory that it would on that card.

#include <array>
#include <cstddef>
#include <cstdio>
#include <cstring>

#include "gpu/driver.hpp"
#include "runtime.hpp"

namespace tenure::detail::cuda {
namespace {

/// The start of CUDA 13's cudaDeviceProp.
struct DeviceProperties {
  std::array<char, 256> name{"Stand-in"};
  std::array<char, 28> identity{};
  std::size_t total_bytes = 0;
  std::size_t shared_bytes_per_block = 48 << 10;
  int registers_per_block = 65536;
  int warp_size = 32;
  std::size_t pitch = 1U << 31;
  int threads_per_block = 1024;
  std::array<int, 3> block_limits{1024, 1024, 64};
  std::array<int, 3> grid_limits{2147483647, 65535, 65535};
  std::size_t constant_bytes = 64 << 10;
  std::array<int, 2> capability{8, 0};
  std::array<std::size_t, 2> texture_alignments{512, 32};
  int processors = 108;
  std::array<int, 54> unread{};
  int threads_per_processor = 2048;
  std::array<int, 3> more_unread{};
  std::size_t shared_bytes_per_processor = 164 << 10;
  int registers_per_processor = 65536;
  std::array<int, 9> yet_more_unread{};
  std::size_t most_shared_bytes_per_block = 163 << 10;
  std::array<int, 2> last_unread{};
  int blocks_per_processor = 32;
};

/// The start of cudaFuncAttributes.
struct KernelAttributes {
  std::array<std::size_t, 3> static_bytes{};
  int threads_per_block = 1024;
  int registers = 32;
  std::array<int, 2> versions{80, 80};
};

/// cudnnConvolutionFwdAlgoPerf_t.
struct ConvolutionTrial {
  int algorithm = 0;
  int status = 0;
  float milliseconds = 1;
  std::size_t bytes = 0;
  std::array<int, 5> rest{};
};

int set_to(int* result, int value) {
  *result = value;
  return kSuccess;
}

int make_handle(void** handle) {
  static int anything = 0;
  *handle = &anything;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
extern "C" {

int cudaGetDeviceProperties(DeviceProperties* properties, int /*device*/) {
  ensure_device();
  *properties = {};
  std::size_t free = 0;
  return cuMemGetInfo_v2(&free, &properties->total_bytes);
}

int cudaFuncGetAttributes(KernelAttributes* attributes) {
  *attributes = {};
  return kSuccess;
}

int cudaDeviceGetAttribute(int* value, int attribute) {
  constexpr int kMajorVersion = 75;
  constexpr int kMinorVersion = 76;
  if (attribute == kMinorVersion) return set_to(value, 0);
  return set_to(value, attribute == kMajorVersion ? 8 : 1024);
}

int cudaDriverGetVersion(int* version) { return set_to(version, 13000); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return set_to(blocks, 2); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) {
  return set_to(blocks, 2);
}

int cudaDeviceGetPCIBusId(char* name, int length, int device) {
  std::snprintf(name, static_cast<std::size_t>(length), "0000:0%d:00.0", device);
  return kSuccess;
}

STAND_IN_NOTHING(__cudaGetKernel)
STAND_IN_NOTHING(__cudaLaunchKernel)
STAND_IN_NOTHING(__cudaPopCallConfiguration)
STAND_IN_NOTHING(__cudaPushCallConfiguration)
STAND_IN_NOTHING(cudaFuncSetAttribute)
STAND_IN_NOTHING(cudaLaunchKernel)
STAND_IN_NOTHING(cudaLaunchKernelExC)
STAND_IN_NOTHING(cudaPeekAtLastError)
STAND_IN_NOTHING(cudaThreadExchangeStreamCaptureMode)

int cublasCreate_v2(void** handle) { return make_handle(handle); }

int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/, void* /*b*/,
                                   void* /*c*/, void* /*d*/, void* /*preference*/, int /*wanted*/,
                                   void* /*results*/, int* found) {
  return set_to(found, 1);
}

STAND_IN_NOTHING(cublasDestroy_v2)
STAND_IN_NOTHING(cublasGemmEx)
STAND_IN_NOTHING(cublasGemmStridedBatchedEx)
STAND_IN_NOTHING(cublasGetMathMode)
STAND_IN_NOTHING(cublasLtMatmul)
STAND_IN_NOTHING(cublasSetMathMode)
STAND_IN_NOTHING(cublasSetStream_v2)
STAND_IN_NOTHING(cublasSetWorkspace_v2)
STAND_IN_NOTHING(cublasSgemm_v2)
STAND_IN_NOTHING(cublasSgemmStridedBatched)

// Of cuDNN, there is only the forward convolution of its older interface.

int cudnnCreate(void** handle) { return make_handle(handle); }

/// Algorithm n needs 16^n KiB, so the last few fit no GPU.
int cudnnGetConvolutionForwardWorkspaceSize(void* /*handle*/, void* /*input*/, void* /*filter*/,
                                            void* /*convolution*/, void* /*output*/, int algorithm,
                                            std::size_t* bytes) {
  *bytes = std::size_t{1024} << (4 * algorithm);
  return kSuccess;
}

int cudnnFindConvolutionForwardAlgorithmEx(void* /*handle*/, void* /*input*/, void* /*x*/,
                                           void* /*filter*/, void* /*w*/, void* /*convolution*/,
                                           void* /*output*/, void* /*y*/, int /*wanted*/,
                                           int* found, ConvolutionTrial* trials) {
  *trials = {};
  return set_to(found, 1);
}

STAND_IN_NOTHING(cudnnConvolutionForward)
STAND_IN_NOTHING(cudnnDestroy)
STAND_IN_NOTHING(cudnnSetStream)

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace tenure::detail::cuda
