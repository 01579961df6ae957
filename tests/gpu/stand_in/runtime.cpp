// As much of the CUDA 13 runtime, over the stand-in driver, as a CUDA build of PyTorch needs for
// tensors, copies, streams and events. It is preloaded.

#include "runtime.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "base/align.hpp"
#include "gpu/driver.hpp"

namespace tenure::detail::cuda {
namespace {

thread_local int selected = -1;

/// The runtime selects a device by itself on a thread's first call.
int select_device(int device) {
  if (device == selected) return kSuccess;
  CUctx_st* context = nullptr;
  cuInit(0);
  if (selected >= 0) cuCtxPopCurrent_v2(&context);
  selected = device;
  cuDevicePrimaryCtxRetain(&context, device);
  return cuCtxPushCurrent_v2(context);
}

int unsupported() {
  constexpr int kNotSupported = 801;
  return kNotSupported;
}

}  // namespace

void ensure_device() { select_device(selected < 0 ? 0 : selected); }

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
extern "C" {

int cudaGetLastError() { return kSuccess; }
int cudaSetDevice(int device) { return select_device(device); }

int cudaGetDevice(int* device) {
  ensure_device();
  *device = selected;
  return kSuccess;
}

int cudaGetDeviceCount(int* count) {
  ensure_device();
  return cuDeviceGetCount(count);
}

int cudaDeviceSynchronize() {
  ensure_device();
  return cuCtxSynchronize();
}

int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -1;
  return kSuccess;
}

int cudaStreamCreateWithPriority(CUstream_st** stream, unsigned flags, int /*priority*/) {
  ensure_device();
  return cuStreamCreate(stream, flags);
}

int cudaStreamIsCapturing(CUstream_st* stream, int* status) {
  ensure_device();
  return cuStreamIsCapturing(stream, status);
}

int cudaStreamGetCaptureInfo(CUstream_st* stream, int* status /* and more, while it captures */) {
  return cudaStreamIsCapturing(stream, status);
}

int cudaStreamWaitEvent(CUstream_st* stream, CUevent_st* event, unsigned flags) {
  ensure_device();
  return cuStreamWaitEvent(stream, event, flags);
}

int cudaStreamSynchronize(CUstream_st* stream) {
  ensure_device();
  return cuStreamSynchronize(stream);
}

int cudaMemcpyAsync(void* target, const void* source, std::size_t bytes, int /*kind*/,
                    CUstream_st* stream) {
  ensure_device();
  const int result = cuMemcpyAsync(address_of(target), address_of(source), bytes, stream);
  // The caller may reuse pageable memory as soon as this returns.
  const bool is_pageable = stand_in_memory_at(target) == MemoryKind::Pageable ||
                           stand_in_memory_at(source) == MemoryKind::Pageable;
  return result == kSuccess && is_pageable ? cuStreamSynchronize(stream) : result;
}

int cudaMemsetAsync(void* target, int byte, std::size_t bytes, CUstream_st* stream) {
  ensure_device();
  return cuMemsetD8Async(address_of(target), static_cast<unsigned char>(byte), bytes, stream);
}

int cudaEventCreateWithFlags(CUevent_st** event, unsigned flags) {
  ensure_device();
  return cuEventCreate(event, flags);
}

int cudaEventRecord(CUevent_st* event, CUstream_st* stream) {
  ensure_device();
  return cuEventRecord(event, stream);
}

int cudaEventRecordWithFlags(CUevent_st* event, CUstream_st* stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

int cudaEventSynchronize(CUevent_st* event) { return cuEventSynchronize(event); }
/// PyTorch polls until an event is done, so asking has to make it so.
int cudaEventQuery(CUevent_st* event) { return cuEventSynchronize(event); }
int cudaEventDestroy(CUevent_st* event) { return cuEventDestroy_v2(event); }

int cudaEventElapsedTime(float* milliseconds, CUevent_st* /*start*/, CUevent_st* /*end*/) {
  *milliseconds = 0;
  return kSuccess;
}

int cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  ensure_device();
  return cuMemGetInfo_v2(free, total);
}

int cudaMalloc(Address* address, std::size_t bytes) {
  ensure_device();
  return cuMemAlloc_v2(address, bytes);
}

int cudaFree(Address address) {
  cudaDeviceSynchronize();
  return address != 0 ? cuMemFree_v2(address) : kSuccess;
}

int cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  ensure_device();
  return cuMemHostAlloc(address, bytes, flags);
}

int cudaFreeHost(void* address) {
  cudaDeviceSynchronize();
  return cuMemFreeHost(address);
}

/// Only the first field is set, which is the kind of memory.
int cudaPointerGetAttributes(int* attributes, const void* address) {
  ensure_device();
  *attributes = std::min(static_cast<int>(stand_in_memory_at(address)), 2);
  return kSuccess;
}

/// PyTorch looks up many functions that it never calls here, and insists on finding them.
int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                     Flags /*flags*/, int* status) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(unsupported);
  *status = 0;
  return kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace tenure::detail::cuda
