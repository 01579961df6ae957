// PyTorch's CPU allocator over Tenure's C interface. c10::Allocator has no stable ABI, so the shim
// ships as source and is compiled for the PyTorch that is installed.

#include "torch_allocator.hpp"

#include <c10/core/CPUAllocator.h>
#include <tenure/tenure.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>

void tenure::shim::release_block(void* block) {
  c10::profiledCPUMemoryReporter().Delete(block);
  if (tenure_deallocate(block) == TENURE_OK) return;
  std::fprintf(stderr, "tenure: %s\n", tenure_last_error());
  std::abort();  // whoever freed it first may have corrupted another tensor
}

namespace {

using tenure::shim::kOutOfRam;
using tenure::shim::release_block;

c10::Allocator* previous = nullptr;
c10::DeleterFnPtr previous_deleter = nullptr;

/// oneDNN frees through whichever allocator is installed by then, so any pointer may arrive.
/// Tensors have deleters of their own, so a block here is oneDNN's working memory. Convolutions
/// have that. Its element-wise operators, such as GELU, seldom do, and cache little.
void release_any(void* data) {
  if (tenure_owns(data) != 0) {
    tenure_detail_note_onednn();
    release_block(data);
  } else {
    previous_deleter(data);
  }
}

/// Installed once and for good: the previous allocator could not free our blocks.
class Dispatcher final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* block = nullptr;
    const tenure_status status = tenure_allocate_current(bytes, &block);
    if (status == TENURE_OUT_OF_MEMORY) {
      c10::profiledCPUMemoryReporter().OutOfMemory(bytes);
      C10_THROW_ERROR(OutOfMemoryError, std::string(kOutOfRam) + tenure_last_error());
    }
    TORCH_CHECK(status == TENURE_OK, tenure_last_error());
    if (block == nullptr) return previous->allocate(bytes);
    c10::profiledCPUMemoryReporter().New(block, bytes);
    return {block, block, release_block, c10::Device(c10::DeviceType::CPU)};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release_any; }

  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

}  // namespace

/// Returns false if another library's allocator keeps the place.
extern "C" TENURE_API bool tenure_install_torch_allocator() noexcept {
  // It is never destroyed, because tensors are made during exit.
  alignas(Dispatcher) static std::byte place[sizeof(Dispatcher)];
  static auto* const dispatcher = new (place) Dispatcher;
  if (previous == nullptr) {
    c10::Allocator* const installed = c10::GetCPUAllocator();
    previous_deleter = installed->raw_deleter();
    if (previous_deleter == nullptr) return false;
    previous = installed;
    c10::SetCPUAllocator(dispatcher);
  }
  return c10::GetCPUAllocator() == dispatcher;
}

extern "C" TENURE_API c10::Allocator* tenure_torch_allocator() noexcept {
  return c10::GetCPUAllocator();
}

/// For `serve_cuda`, where it has to do without its own shim. Only C++ may call it.
extern "C" TENURE_API void tenure_throw_out_of_memory(const char* message) {
  C10_THROW_ERROR(OutOfMemoryError, message);
}
