#include "workspace/common/standalone_buffer.hpp"

#include "device/cuda/device.hpp"
#include "device/guard/guard_log.hpp"

namespace tenure::detail {
namespace {

bool is_guarded(const WorkspaceConfiguration& configuration) {
  return configuration.debug == DebugMode::Guard && !cuda::is_from_driver(*configuration.context);
}

}  // namespace

void StandaloneBuffer::prepare(const Settings& settings) {
  HeapClaim::prepare();
  if (is_guarded(settings.configuration)) GuardLog::the().watch_for_faults();
}

StandaloneBuffer::StandaloneBuffer(const Settings& settings, std::size_t bytes,
                                   std::size_t alignment, Owner& owner)
    : data_(is_guarded(settings.configuration)
                ? guarded_.emplace(settings.name, *settings.configuration.context, bytes, alignment)
                      .data()
                : on_heap_.emplace(*settings.configuration.context, bytes, alignment).data()),
      claim_(data_, bytes, owner) {}

}  // namespace tenure::detail
