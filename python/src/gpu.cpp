// GPUs: what they are, and the functions that PyTorch's CUDAPluggableAllocator calls.

#include <tenure/workspace/framework.hpp>

#include <nanobind/stl/map.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "../shim/cuda/hooks.hpp"
#include "bindings.hpp"

namespace tenure::python {
namespace {

/// That of PyTorch's own allocator, whose kernels may read up to it.
constexpr std::size_t kTorchAlignment = 512;

// Set once, before CUDA starts, and never destroyed: tensors are made and freed during exit.
Workspace* cuda_workspace = nullptr;
shim::CudaHooks cuda_hooks;

void* allocate_for_torch(std::size_t bytes, int device, CUstream_st* stream) {
  const Context served = *cuda_workspace->configuration().context;
  if (device != served.device_id()) {
    if (bytes == 0) return nullptr;
    throw std::runtime_error("Tenure serves this process's CUDA tensors from " + to_string(served) +
                             " alone, and has no memory on cuda:" + std::to_string(device) +
                             "; run one process for each GPU, as torchrun does");
  }
  bytes = std::max<std::size_t>(bytes, 1);  // PyTorch tells its live blocks apart by address
  try {
    return Stream(stream).with_scope(
        [&] { return cuda_workspace->allocate(bytes, kTorchAlignment); });
  } catch (const OutOfMemory& error) {
    const std::string message = shim::kOutOfGpuMemory + std::string(error.what());
    if (cuda_hooks.throw_out_of_memory != nullptr) cuda_hooks.throw_out_of_memory(message.c_str());
    throw std::runtime_error(message);
  }
}

void free_for_torch(void* block, std::size_t /*bytes*/, int /*device*/, CUstream_st* /*stream*/) {
  deallocate(block);
}

void record_for_torch(void* address, CUstream_st* stream) {
  record_stream(address, Stream(stream));
}

void empty_cache_for_torch() { cuda_workspace->trim(); }

void refuse_fraction(double /*fraction*/, int /*device*/) {
  throw std::runtime_error(
      "cannot set a memory fraction, because Tenure serves this process's CUDA tensors; cap them "
      "with the workspace's `limit_bytes`");
}

void refuse_pool() {
  throw std::runtime_error(
      "CUDA graphs and MemPools keep using addresses that Tenure would hand out again; turn them "
      "off (mode=\"reduce-overhead\" too), or do not call tenure.serve_cuda");
}

using PoolId = std::pair<unsigned long long, unsigned long long>;

// NOLINTNEXTLINE(performance-unnecessary-value-param): PyTorch's signature
void begin_pool(int /*device*/, PoolId /*pool*/, std::function<bool(CUstream_st*)> /*filter*/) {
  refuse_pool();
}

/// Idle pages can be moved together, so all of them count.
std::size_t largest_cuda_block() {
  const WorkspaceStats stats = cuda_workspace->stats();
  const std::size_t idle = stats.resident_bytes - std::min(stats.resident_bytes, stats.live_bytes);
  const std::size_t room = gpu_info(cuda_hooks.device).free_bytes + idle;
  const std::size_t limit = cuda_workspace->configuration().limit_bytes;
  return limit != 0 ? std::min(room, limit - stats.live_bytes) : room;
}

double cuda_fraction() {
  const auto limit = static_cast<double>(cuda_workspace->configuration().limit_bytes);
  const auto total = static_cast<double>(gpu_info(cuda_hooks.device).total_bytes);
  return limit != 0 ? std::min(limit / total, 1.0) : 1;
}

std::map<std::string, std::uintptr_t> cuda_functions(const SharedWorkspace& self,
                                                     std::uintptr_t out_of_memory_thrower) {
  static auto* const kept = new std::shared_ptr<Workspace>();
  *kept = self.workspace;
  cuda_workspace = kept->get();
  cuda_hooks = {
      .device = cuda_workspace->configuration().context->device_id(),
      .allocate = allocate_for_torch,
      .free = free_for_torch,
      .record_stream = record_for_torch,
      .empty_cache = empty_cache_for_torch,
      .set_fraction = refuse_fraction,
      .refuse_pool = refuse_pool,
      .usage = [] { return detail::driver_usage(*cuda_workspace); },
      .largest_block = largest_cuda_block,
      .fraction = cuda_fraction,
      .throw_out_of_memory = reinterpret_cast<void (*)(const char*)>(out_of_memory_thrower)};
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  return {{"allocate", address(allocate_for_torch)},
          {"free", address(free_for_torch)},
          {"record_stream", address(record_for_torch)},
          {"empty_cache", address(empty_cache_for_torch)},
          {"set_fraction", address(refuse_fraction)},
          {"begin_pool", address(begin_pool)},
          {"hooks", address(&cuda_hooks)}};
}

}  // namespace

void bind_gpus(nb::module_& module) {
  nb::class_<GpuInfo>(module, "GpuInfo", "A GPU, as its driver describes it.")
      .def_ro("name", &GpuInfo::name, "The card's.")
      .def_ro("free_bytes", &GpuInfo::free_bytes, "Memory that no process holds.")
      .def_ro("total_bytes", &GpuInfo::total_bytes, "All its memory.");
  module.def("gpu_count", &gpu_count, "0 without a usable driver. `gpu_info(0)` then says why.");
  module.def("gpu_info", &gpu_info, nb::arg("device_id"), "Raises OSError if there is none.");
  module.def("empty_cache", &empty_cache, nb::arg("context"), nb::call_guard<WithoutGil>(),
             "Trims every workspace on that context.");
  module.def("refuse_cuda_pool", &refuse_pool, "Raises the error for CUDA graphs and MemPools.");
  module.def("cuda_functions", &cuda_functions, nb::arg("workspace"), nb::arg("thrower"),
             "Binds the functions for PyTorch to a workspace, and returns their addresses.");
}

}  // namespace tenure::python
