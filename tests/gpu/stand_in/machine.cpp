// Devices, contexts, and what tests may ask of the stand-in.

#include "machine.hpp"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace stand_in {
namespace {

struct Machine {
  std::mutex lock;
  pid_t process = 0;  // that called cuInit
  std::array<CUctx_st, kDevices> contexts;
  std::map<std::string, std::size_t> calls;
  cuda::Result (*fault)(const char* name) = nullptr;
};

Machine& machine() {
  static auto* const one = new Machine;  // programs call the driver while they exit
  return *one;
}

thread_local std::array<CUctx_st*, 32> context_stack;
thread_local std::size_t context_depth = 0;

}  // namespace

void require(bool is_kept, const char* rule) {
  if (is_kept) return;
  std::fprintf(stderr, "CUDA rule broken: %s\n", rule);
  std::abort();
}

Call::Call(const char* name) : guard_(machine().lock) {
  Machine& state = machine();
  if (state.process == 0 && name == std::string("cuInit")) state.process = getpid();
  require(state.process == getpid(), "cuInit comes first, in the same process");
  ++state.calls[name];
  ++state.calls[""];
  if (state.fault != nullptr) failure = state.fault(name);
}

CUctx_st& context_of(int device) {
  require(device >= 0 && device < kDevices, "the device exists");
  CUctx_st& context = machine().contexts[static_cast<std::size_t>(device)];
  if (context.streams.empty()) context.streams.push_back({&context, std::uint64_t(device)});
  context.device = device;
  return context;
}

CUctx_st& current_context() {
  require(context_depth != 0, "a context is current");
  return *context_stack[context_depth - 1];
}

}  // namespace stand_in

namespace tenure::detail::cuda {

using stand_in::require;

std::size_t stand_in_calls(const char* name) {
  const std::lock_guard guard(stand_in::machine().lock);
  return stand_in::machine().calls[name];
}

void stand_in_fail_if(Result (*fault)(const char* name)) {
  const std::lock_guard guard(stand_in::machine().lock);
  stand_in::machine().fault = fault;
}

void stand_in_set_device_bytes(std::size_t bytes) {
  const std::lock_guard guard(stand_in::machine().lock);
  stand_in::device_bytes = bytes;
}

void stand_in_set_platform(Platform platform) {
  const std::lock_guard guard(stand_in::machine().lock);
  stand_in::platform = platform;
}

Result cuInit(unsigned flags) {
  STAND_IN_CALL;
  require(flags == 0, "cuInit has no flags");
  return kSuccess;
}

Result cuGetErrorString(Result result, const char** text) {
  *text = result == kOutOfMemory ? "out of memory" : "a failure that a test asked for";
  return kSuccess;
}

Result cuDeviceGetCount(int* count) {
  STAND_IN_CALL;
  *count = stand_in::kDevices;
  return kSuccess;
}

Result cuDeviceGet(int* device, int ordinal) {
  STAND_IN_CALL;
  stand_in::context_of(ordinal);
  *device = ordinal;
  return kSuccess;
}

Result cuDeviceGetName(char* name, int length, int device) {
  STAND_IN_CALL;
  std::snprintf(name, static_cast<std::size_t>(length), "Stand-in %d", device);
  return kSuccess;
}

Result cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  STAND_IN_CALL;
  *value = 0;  // it has none of the features that PyTorch asks about
  if (attribute == kNearestNumaNode) *value = -1;  // as on a machine without NUMA
  if (attribute == kMapsMemoryForRdma) *value = stand_in::platform != Platform::Integrated ? 1 : 0;
  return kSuccess;
}

Result cuDevicePrimaryCtxRetain(CUctx_st** context, int device) {
  STAND_IN_CALL;
  *context = &stand_in::context_of(device);
  return kSuccess;
}

Result cuDevicePrimaryCtxGetState(int /*device*/, unsigned* flags, int* is_active) {
  STAND_IN_CALL;
  *flags = 0;
  *is_active = 1;
  return kSuccess;
}

/// Such a context cannot be used, except to make a stream.
Result cuCtxCreate_v2(CUctx_st** context, unsigned /*flags*/, int device) {
  *context = new CUctx_st{device};
  return cuCtxPushCurrent_v2(*context);
}

Result cuCtxDestroy_v2(CUctx_st* context) {
  STAND_IN_CALL;
  if (stand_in::context_depth != 0 && context == &stand_in::current_context())
    --stand_in::context_depth;
  delete context;
  return kSuccess;
}

Result cuCtxGetDevice(int* device) {
  STAND_IN_CALL;
  *device = stand_in::current_context().device;
  return kSuccess;
}

Result cuCtxPushCurrent_v2(CUctx_st* context) {
  STAND_IN_CALL;
  stand_in::context_stack.at(stand_in::context_depth++) = context;
  return kSuccess;
}

Result cuCtxPopCurrent_v2(CUctx_st** context) {
  STAND_IN_CALL;
  *context = &stand_in::current_context();
  --stand_in::context_depth;
  return kSuccess;
}

Result cuCtxGetCurrent(CUctx_st** context) {
  STAND_IN_CALL;
  *context = stand_in::context_depth == 0 ? nullptr : &stand_in::current_context();
  return kSuccess;
}

}  // namespace tenure::detail::cuda
