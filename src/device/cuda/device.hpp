#pragma once

#include <tenure/base/errors.hpp>
#include <tenure/device/context.hpp>
#include <tenure/device/gpu.hpp>

#include <cstddef>
#include <string_view>

#include "base/fork.hpp"
#include "device/cuda/abi.hpp"

namespace tenure::detail::cuda {

/// Whether a context's memory comes from the driver. Where there is no GPU to copy to, that of
/// `cpu_pinned` is ordinary RAM.
[[nodiscard]] bool is_from_driver(Context context);

class DeviceFull final : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// The way to call the driver: while it lives, a device's primary context is current on the thread.
class Device {
 public:
  /// Throws std::system_error if the driver or the device is missing, or was left behind by a fork.
  explicit Device(int id);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const Functions* operator->() const noexcept { return functions_; }
  [[nodiscard]] int id() const noexcept { return id_; }

  /// Throws OutOfMemory or std::system_error, saying that the device cannot do `action`.
  void check(
      Result result, std::string_view action,
      std::string_view remedy = "restart the process, as an earlier kernel may have failed") const;
  /// The same for a request for memory.
  void check_memory(Result result, std::size_t bytes) const;
  /// Throws DeviceFull for a request of this size.
  [[noreturn]] void throw_full(std::size_t bytes) const;

  /// Throws ScopeError if the stream is being captured, or belongs to neither the primary context
  /// nor one of its green contexts.
  void check_stream(Stream stream) const;
  /// Has an event of the primary context stand for all that is queued on the stream.
  void record(CUevent_st* event, Stream stream) const;

  /// Waits for all the work that is queued on the device.
  void synchronize() const;

  [[nodiscard]] GpuInfo info() const;
  /// The NUMA node whose RAM is nearest to the device.
  [[nodiscard]] int numa_node() const;
  /// Whether it can map memory that a network card reads directly.
  [[nodiscard]] bool offers_rdma() const;

 private:
  /// Null if it is in none.
  [[nodiscard]] CUgreenCtx_st* green_context_of(Stream stream) const;
  [[nodiscard]] bool has_context(CUctx_st* context) const;

  const Functions* functions_;
  int id_;
  int handle_ = 0;
  CUctx_st* context_ = nullptr;
  ProcessStamp selected_in_;
};

}  // namespace tenure::detail::cuda
