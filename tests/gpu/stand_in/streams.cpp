// Streams and events. Work runs as late as the rules allow, so a missing wait shows as wrong bytes.

#include <algorithm>
#include <cstring>

#include "base/align.hpp"
#include "machine.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name
struct CUevent_st {
  CUctx_st* context = nullptr;
  CUstream_st* stream = nullptr;
  std::size_t after = 0;

  void complete() const {
    if (stream != nullptr) stream->run_until(after);
  }
};

void CUstream_st::run_until(std::size_t count) {
  while (finished < count) {
    const Work work = std::move(queue.front());
    queue.pop_front();
    ++finished;
    work.run();
  }
}

namespace stand_in {
namespace {

CUstream_st* add_stream(CUctx_st& context) {
  static std::uint64_t next_id = kDevices;
  context.streams.push_back({&context, next_id++});
  return &context.streams.back();
}

}  // namespace

CUstream_st& stream_of(CUstream_st* handle) {
  if (tenure::detail::address_of(handle) <= cuda::kLegacyStream) {
    return current_context().streams.front();
  }
  require(!handle->is_destroyed, "a stream is not used after it is destroyed");
  return *handle;
}

bool is_queued_on(std::uintptr_t address, std::size_t bytes) {
  for (int device = 0; device < kDevices; ++device) {
    for (const CUstream_st& stream : context_of(device).streams) {
      for (const CUstream_st::Work& work : stream.queue) {
        for (const auto& [start, size] : work.ranges) {
          if (start < address + bytes && address < start + size) return true;
        }
      }
    }
  }
  return false;
}

}  // namespace stand_in

namespace tenure::detail::cuda {

using stand_in::require;
using stand_in::stream_of;
using stand_in::translate;

Result cuCtxSynchronize() {
  STAND_IN_CALL;
  // The newest stream first, which is the order least likely to be meant.
  auto& streams = stand_in::current_context().streams;
  std::for_each(streams.rbegin(), streams.rend(), [](CUstream_st& stream) {
    require(!stream.is_capturing, "the device is not waited for during a capture");
    stream.run_until(stream.queued());
  });
  return kSuccess;
}

Result cuStreamCreate(CUstream_st** stream, unsigned /*flags*/) {
  STAND_IN_CALL;
  *stream = stand_in::add_stream(stand_in::current_context());
  return kSuccess;
}

CUstream_st* stand_in_green_stream() {
  const stand_in::Call call(__func__);
  static auto* const all = new std::deque<CUgreenCtx_st>;
  CUgreenCtx_st& green = all->emplace_back();
  green.context = {stand_in::current_context().device, &green};
  green.stream = stand_in::add_stream(stand_in::current_context());
  green.stream->context = &green.context;
  return green.stream;
}

Result cuStreamGetGreenCtx(CUstream_st* stream, CUgreenCtx_st** green) {
  STAND_IN_CALL;
  *green = stream_of(stream).context->green;
  return kSuccess;
}

Result cuGreenCtxRecordEvent(CUgreenCtx_st* green, CUevent_st* event) {
  STAND_IN_CALL;
  require(event->context == &stand_in::context_of(green->context.device),
          "an event is recorded within its own primary context");
  event->stream = green->stream;
  event->after = green->stream->queued();
  return kSuccess;
}

Result cuStreamDestroy_v2(CUstream_st* stream) {
  STAND_IN_CALL;
  stream_of(stream).is_destroyed = true;
  return kSuccess;
}

Result cuStreamGetCtx(CUstream_st* stream, CUctx_st** context) {
  STAND_IN_CALL;
  *context = stream_of(stream).context;
  return kSuccess;
}

Result cuStreamGetId(CUstream_st* stream, StreamId* id) {
  STAND_IN_CALL;
  *id = stream_of(stream).id;
  return kSuccess;
}

Result cuStreamBeginCapture_v2(CUstream_st* stream, int /*mode*/) {
  STAND_IN_CALL;
  stream_of(stream).is_capturing = true;
  return kSuccess;
}

Result cuStreamEndCapture(CUstream_st* stream, CUgraph_st** /*graph*/) {
  STAND_IN_CALL;
  stream_of(stream).is_capturing = false;
  return kSuccess;
}

Result cuStreamIsCapturing(CUstream_st* stream, int* status) {
  STAND_IN_CALL;
  *status = stream_of(stream).is_capturing ? 1 : 0;
  return kSuccess;
}

Result cuStreamSynchronize(CUstream_st* stream) {
  STAND_IN_CALL;
  stream_of(stream).run_until(stream_of(stream).queued());
  return kSuccess;
}

Result cuStreamWaitEvent(CUstream_st* stream, CUevent_st* event, unsigned /*flags*/) {
  STAND_IN_CALL;
  stream_of(stream).queue.push_back({[as_now = *event] { as_now.complete(); }});
  return kSuccess;
}

Result cuLaunchHostFunc(CUstream_st* stream, void (*function)(void*), void* argument) {
  STAND_IN_CALL;
  stream_of(stream).queue.push_back({[=] { function(argument); }});
  return kSuccess;
}

Result cuMemsetD8Async(Address target, unsigned char byte, std::size_t bytes, CUstream_st* stream) {
  STAND_IN_CALL;
  const auto fill = [=] {
    for (std::size_t done = 0; done < bytes;) {
      const auto [data, size] = translate(target + done, bytes - done);
      std::memset(data, byte, size);
      done += size;
    }
  };
  stream_of(stream).queue.push_back({fill, {{target, bytes}}});
  return kSuccess;
}

Result cuMemcpyAsync(Address target, Address source, std::size_t bytes, CUstream_st* stream) {
  STAND_IN_CALL;
  const auto copy = [=] {
    for (std::size_t done = 0; done < bytes;) {
      const auto [from, readable] = translate(source + done, bytes - done);
      const auto [to, size] = translate(target + done, readable);
      std::memcpy(to, from, size);
      done += size;
    }
  };
  stream_of(stream).queue.push_back({copy, {{target, bytes}, {source, bytes}}});
  return kSuccess;
}

Result cuEventCreate(CUevent_st** event, unsigned /*flags*/) {
  STAND_IN_CALL;
  *event = new CUevent_st{&stand_in::current_context()};
  return kSuccess;
}

Result cuEventRecord(CUevent_st* event, CUstream_st* handle) {
  STAND_IN_CALL;
  CUstream_st& stream = stream_of(handle);
  require(event->context == stream.context, "an event is recorded in its own context");
  require(!stream.is_capturing, "an event for use outside a graph is not captured");
  event->stream = &stream;
  event->after = stream.queued();
  return kSuccess;
}

Result cuEventQuery(CUevent_st* event) {
  STAND_IN_CALL;
  constexpr Result kNotReady = 600;
  return event->stream == nullptr || event->stream->finished >= event->after ? kSuccess : kNotReady;
}

Result cuEventSynchronize(CUevent_st* event) {
  STAND_IN_CALL;
  event->complete();
  return kSuccess;
}

Result cuEventDestroy_v2(CUevent_st* event) {
  STAND_IN_CALL;
  delete event;
  return kSuccess;
}

}  // namespace tenure::detail::cuda
