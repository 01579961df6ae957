// PyTorch's CUDA allocator over a workspace. Its pluggable allocator does the plumbing, and this
// adds the calls that it refuses: those for statistics, for cuDNN's benchmark, and for starting
// NCCL.

#include <tenure/base/api.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <cstddef>
#include <memory>
#include <new>

#include "hooks.hpp"
#include "statistics.hpp"

namespace tenure::shim {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;
namespace pluggable = torch::cuda::CUDAPluggableAllocator;
using Pluggable = pluggable::CUDAPluggableAllocator;

/// NCCL registers every segment that it hears of, and a registration would go stale when a page
/// moves. So a snapshot lists none. It is a template because the parameters differ by version.
template <class Snapshot>
struct WithoutSegments;

template <class... Parameters>
struct WithoutSegments<caching::SnapshotInfo (Pluggable::*)(Parameters...)> : Pluggable {
  using Pluggable::Pluggable;

  caching::SnapshotInfo snapshot(Parameters... /*unused*/) override { return {}; }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker /*tracker*/) override {}
};

class CudaAllocator final : public WithoutSegments<decltype(&Pluggable::snapshot)> {
 public:
  explicit CudaAllocator(const CudaHooks& hooks)
      : WithoutSegments([this](auto... request) { return take(request...); },
                        [this](auto... block) { give_back(block...); }),
        hooks_(hooks) {
    set_record_stream_fn(hooks.record_stream);
    set_reset_fn(hooks.empty_cache);
    set_memory_fraction_fn(hooks.set_fraction);
    set_begin_allocate_to_pool([this](auto&&... /*pool*/) { hooks_.refuse_pool(); });
  }

  Statistics::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    return device == hooks_.device ? statistics_.read(hooks_.usage()) : Statistics::DeviceStats();
  }

  void resetPeakStats(c10::DeviceIndex device) override {
    if (device == hooks_.device) statistics_.reset_peaks(hooks_.usage());
  }

  void resetAccumulatedStats(c10::DeviceIndex device) override {
    if (device == hooks_.device) statistics_.reset_totals(hooks_.usage());
  }

  void cacheInfo(c10::DeviceIndex device, std::size_t* largest_block) override {
    *largest_block = device == hooks_.device ? hooks_.largest_block() : 0;
  }

  // NOLINTNEXTLINE(modernize-use-override): PyTorch has had this only since 2.6
  double getMemoryFraction(c10::DeviceIndex device) {
    return device == hooks_.device ? hooks_.fraction() : 1;
  }

 private:
  void* take(std::size_t bytes, int device, cudaStream_t stream) try {
    void* const block = hooks_.allocate(bytes, device, stream);
    tell_profiler(block, Statistics::rounded(bytes),
                  statistics_.note_allocation(bytes, hooks_.usage()));
    return block;
  } catch (const c10::OutOfMemoryError&) {
    statistics_.note_refusal();
    throw;
  }

  void give_back(void* block, std::size_t bytes, int device, cudaStream_t stream) {
    tell_profiler(block, -Statistics::rounded(bytes), statistics_.note_free(bytes));
    hooks_.free(block, bytes, device, stream);
  }

  void tell_profiler(void* block, std::int64_t change, Statistics::Totals totals) const {
    if (change == 0) return;
    c10::reportMemoryUsageToProfiler(block, change, totals.allocated_bytes, totals.reserved_bytes,
                                     {c10::kCUDA, static_cast<c10::DeviceIndex>(hooks_.device)});
  }

  const CudaHooks& hooks_;
  Statistics statistics_;
};

}  // namespace

/// Returns false if PyTorch has started its own allocator.
extern "C" TENURE_API bool tenure_install_cuda_allocator(CudaHooks* hooks) noexcept {
  if (caching::get()->initialized()) return false;
  hooks->throw_out_of_memory = [](const char* message) {
    C10_THROW_ERROR(OutOfMemoryError, message);
  };
  // It is never destroyed, because tensors are freed during exit.
  alignas(CudaAllocator) static std::byte place[sizeof(CudaAllocator)];
  static auto* const allocator = new (place) CudaAllocator(*hooks);
  const std::shared_ptr<void> no_owner;
  pluggable::changeCurrentAllocator({no_owner, allocator});
  c10::SetAllocator(c10::kCUDA, allocator);  // which is where torch.accelerator looks
  return true;
}

}  // namespace tenure::shim
