#pragma once

// The part of the CUDA driver's binary interface that Tenure uses, so that it builds without a
// toolkit. tests/gpu/abi_check.cpp compares it with NVIDIA's header.

#include <array>
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
struct CUctx_st;
struct CUevent_st;
struct CUgreenCtx_st;
struct CUstream_st;

namespace tenure::detail::cuda {

using Result = int;
using Address = unsigned long long;
using Handle = unsigned long long;
using Flags = unsigned long long;
using StreamId = unsigned long long;

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;

inline constexpr std::uintptr_t kLegacyStream = 1;
inline constexpr std::uintptr_t kPerThreadStream = 2;
inline constexpr int kOnDevice = 1;
inline constexpr int kOnNumaNode = 3;
inline constexpr int kPinnedAllocation = 1;
inline constexpr int kReadAndWrite = 3;
inline constexpr int kMinimumGranularity = 0;
inline constexpr int kMapsMemoryForRdma = 110;  // a device's attribute, as is the next
inline constexpr int kNearestNumaNode = 134;
inline constexpr unsigned kPortableHostMemory = 1;
inline constexpr unsigned kEventWithoutTiming = 2;

struct Location {
  int type;
  int id;
};

struct Properties {
  int type = kPinnedAllocation;
  int shareable_as = 0;
  Location location{};
  void* for_windows = nullptr;
  unsigned char compression = 0;
  unsigned char is_for_rdma = 0;
  std::array<unsigned char, 6> other_flags{};
};

struct Access {
  Location location;
  int protection = kReadAndWrite;
};

/// Calls ENTRY(symbol, parameter types...) for each function. All return a Result.
#define TENURE_CUDA_FUNCTIONS(ENTRY)                                             \
  ENTRY(cuInit, unsigned)                                                        \
  ENTRY(cuGetErrorString, Result, const char**)                                  \
  ENTRY(cuDeviceGetCount, int*)                                                  \
  ENTRY(cuDeviceGet, int*, int)                                                  \
  ENTRY(cuDeviceGetName, char*, int, int)                                        \
  ENTRY(cuDeviceGetAttribute, int*, int, int)                                    \
  ENTRY(cuDevicePrimaryCtxRetain, CUctx_st**, int)                               \
  ENTRY(cuCtxPushCurrent_v2, CUctx_st*)                                          \
  ENTRY(cuCtxPopCurrent_v2, CUctx_st**)                                          \
  ENTRY(cuCtxGetDevice, int*)                                                    \
  ENTRY(cuCtxSynchronize, void)                                                  \
  ENTRY(cuMemGetInfo_v2, std::size_t*, std::size_t*)                             \
  ENTRY(cuMemGetAllocationGranularity, std::size_t*, const Properties*, int)     \
  ENTRY(cuMemAddressReserve, Address*, std::size_t, std::size_t, Address, Flags) \
  ENTRY(cuMemAddressFree, Address, std::size_t)                                  \
  ENTRY(cuMemCreate, Handle*, std::size_t, const Properties*, Flags)             \
  ENTRY(cuMemRelease, Handle)                                                    \
  ENTRY(cuMemMap, Address, std::size_t, std::size_t, Handle, Flags)              \
  ENTRY(cuMemUnmap, Address, std::size_t)                                        \
  ENTRY(cuMemSetAccess, Address, std::size_t, const Access*, std::size_t)        \
  ENTRY(cuMemAlloc_v2, Address*, std::size_t)                                    \
  ENTRY(cuMemFree_v2, Address)                                                   \
  ENTRY(cuMemHostAlloc, void**, std::size_t, unsigned)                           \
  ENTRY(cuMemFreeHost, void*)                                                    \
  ENTRY(cuMemcpyAsync, Address, Address, std::size_t, CUstream_st*)              \
  ENTRY(cuMemsetD8Async, Address, unsigned char, std::size_t, CUstream_st*)      \
  ENTRY(cuStreamGetCtx, CUstream_st*, CUctx_st**)                                \
  ENTRY(cuStreamGetId, CUstream_st*, StreamId*)                                  \
  ENTRY(cuStreamIsCapturing, CUstream_st*, int*)                                 \
  ENTRY(cuStreamSynchronize, CUstream_st*)                                       \
  ENTRY(cuStreamWaitEvent, CUstream_st*, CUevent_st*, unsigned)                  \
  ENTRY(cuEventCreate, CUevent_st**, unsigned)                                   \
  ENTRY(cuEventRecord, CUevent_st*, CUstream_st*)                                \
  ENTRY(cuEventQuery, CUevent_st*)                                               \
  ENTRY(cuEventSynchronize, CUevent_st*)                                         \
  ENTRY(cuEventDestroy_v2, CUevent_st*)

/// The same for those that came with CUDA 12.4. An older driver has no green contexts either.
#define TENURE_CUDA_GREEN_FUNCTIONS(ENTRY)                  \
  ENTRY(cuStreamGetGreenCtx, CUstream_st*, CUgreenCtx_st**) \
  ENTRY(cuGreenCtxRecordEvent, CUgreenCtx_st*, CUevent_st*)

struct Functions {
#define TENURE_DECLARE(symbol, ...) Result (*symbol)(__VA_ARGS__) = nullptr;  // NOLINT
  TENURE_CUDA_FUNCTIONS(TENURE_DECLARE)
  TENURE_CUDA_GREEN_FUNCTIONS(TENURE_DECLARE)
#undef TENURE_DECLARE
};
// NOLINTEND(readability-identifier-naming)

}  // namespace tenure::detail::cuda
