// Compiles only if Tenure's declarations of the driver agree with NVIDIA's header.

#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "device/cuda/abi.hpp"

namespace tenure::detail::cuda {
namespace {

/// Whether two types are passed alike, and point to things that are.
template <class Ours, class Theirs>
constexpr bool are_alike() {
  if constexpr (std::is_same_v<Ours, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return are_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool agree(Result (* /*ours*/)(Ours...), CUresult (* /*theirs*/)(Theirs...)) {
  return (are_alike<Ours, Theirs>() && ...);
}

#define TENURE_CHECK(symbol, ...) static_assert(agree(Functions{}.symbol, &::symbol));
TENURE_CUDA_FUNCTIONS(TENURE_CHECK)
#if CUDA_VERSION >= 12040
TENURE_CUDA_GREEN_FUNCTIONS(TENURE_CHECK)
#endif

static_assert(kSuccess == CUDA_SUCCESS && kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kMapsMemoryForRdma == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
static_assert(kOnDevice == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(kOnNumaNode == CU_MEM_LOCATION_TYPE_HOST_NUMA);
static_assert(kPinnedAllocation == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(kReadAndWrite == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
static_assert(kMinimumGranularity == CU_MEM_ALLOC_GRANULARITY_MINIMUM);
static_assert(kNearestNumaNode == CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID);
static_assert(kPortableHostMemory == CU_MEMHOSTALLOC_PORTABLE);
static_assert(kEventWithoutTiming == CU_EVENT_DISABLE_TIMING);

static_assert(offsetof(Location, id) == offsetof(CUmemLocation, id));
static_assert(offsetof(Properties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(Properties, is_for_rdma) ==
              offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable));
static_assert(offsetof(Access, protection) == offsetof(CUmemAccessDesc, flags));

}  // namespace
}  // namespace tenure::detail::cuda
