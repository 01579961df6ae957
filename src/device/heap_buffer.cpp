#include "device/heap_buffer.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "base/align.hpp"
#include "device/cuda/device.hpp"
#include "device/machine.hpp"
#include "device/poison.hpp"

namespace tenure::detail {

HeapBuffer::HeapBuffer(Context context, std::size_t bytes, std::size_t alignment)
    : context_(context), is_from_driver_(cuda::is_from_driver(context)), poisoner_(context) {
  if (context.type() != DeviceType::Gpu) check_machine_has(bytes);
  bool failed = false;
  if (is_from_driver_) {
    allocate_from_driver(alignment <= kGpuAlignment ? bytes : bytes + alignment);
  } else if (context.type() == DeviceType::CpuShared) {
    mapped_bytes_ = align_up(bytes + alignment, kernel_page_bytes());
    allocation_ =
        mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    failed = allocation_ == MAP_FAILED;
  } else {
    failed = posix_memalign(&allocation_, std::max(alignment, sizeof(void*)), bytes) != 0;
  }
  if (failed) {
    throw OutOfMemory(
        fmt::format("the heap of {} has no room for {}; free some arrays{}", to_string(context),
                    format_bytes(bytes),
                    mapped_bytes_ == 0
                        ? ""
                        : ", each of which counts towards vm.max_map_count, or use a workspace"));
  }
  data_ = pointer_to(align_up(address_of(allocation_), alignment));
  if (mapped_bytes_ == 0) return;
  poisoner_.poison(allocation_, mapped_bytes_);
  poisoner_.unpoison(data_, bytes);
}

HeapBuffer::~HeapBuffer() {
  if (is_from_driver_) {
    free_to_driver();
  } else if (mapped_bytes_ != 0) {
    poisoner_.unpoison(allocation_, mapped_bytes_);
    munmap(allocation_, mapped_bytes_);
  } else {
    std::free(allocation_);
  }
}

void HeapBuffer::allocate_from_driver(std::size_t bytes) {
  const cuda::Device device(context_.device_id());
  if (context_.type() == DeviceType::Gpu) {
    cuda::Address address = 0;
    device.check_memory(device->cuMemAlloc_v2(&address, bytes), bytes);
    allocation_ = pointer_to(address);
  } else {
    device.check_memory(device->cuMemHostAlloc(&allocation_, bytes, cuda::kPortableHostMemory),
                        bytes);
  }
}

void HeapBuffer::free_to_driver() noexcept try {
  const cuda::Device device(context_.device_id());
  device.synchronize();
  if (context_.type() == DeviceType::Gpu) {
    device->cuMemFree_v2(address_of(allocation_));
  } else {
    device->cuMemFreeHost(allocation_);
  }
} catch (const std::exception&) {
  return;  // the driver has failed or gone, or is the parent's
}

}  // namespace tenure::detail
