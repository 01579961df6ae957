#include "device/gpu_bytes.hpp"

#include <cstring>
#include <memory>

#include "base/align.hpp"
#include "device/cuda/device.hpp"

namespace tenure::detail {

void zero_bytes(Context context, void* target, std::size_t bytes) {
  if (context.type() != DeviceType::Gpu) {
    std::memset(target, 0, bytes);
    return;
  }
  const cuda::Device device(context.device_id());
  device.check_stream(Stream::current());
  device.check(device->cuMemsetD8Async(address_of(target), 0, bytes, Stream::current().handle()),
               "zero an array");
}

void copy_bytes_within(Context context, void* target, const void* source, std::size_t bytes) {
  if (context.type() == DeviceType::Gpu) {
    copy_with_gpu(context.device_id(), target, source, bytes, /*waits=*/true);
  } else {
    std::memcpy(target, source, bytes);
  }
}

void copy_with_gpu(int device_id, void* target, const void* source, std::size_t bytes, bool waits) {
  const cuda::Device device(device_id);
  const Stream stream = Stream::current();
  device.check_stream(stream);
  device.check(
      device->cuMemcpyAsync(address_of(target), address_of(source), bytes, stream.handle()),
      "copy an array");
  if (waits) device.check(device->cuStreamSynchronize(stream.handle()), "finish a copy");
}

void follow_current_stream(int device_id, Stream stream) {
  if (stream == Stream::current()) return;
  const cuda::Device device(device_id);
  device.check_stream(Stream::current());
  device.check_stream(stream);
  CUevent_st* event = nullptr;
  device.check(device->cuEventCreate(&event, cuda::kEventWithoutTiming), "make an event");
  const auto destroy = [&](CUevent_st* used) { device->cuEventDestroy_v2(used); };
  const std::unique_ptr<CUevent_st, decltype(destroy)> owner(event, destroy);
  device.record(event, Stream::current());
  device.check(device->cuStreamWaitEvent(stream.handle(), event, 0), "order two streams");
}

}  // namespace tenure::detail
