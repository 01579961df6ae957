#pragma once

#include <tenure/device/context.hpp>

#include <cstddef>

#include "device/poison.hpp"

namespace tenure::detail {

/// What the driver gives its own allocations, and so what kernels rely on.
inline constexpr std::size_t kGpuAlignment = 256;

/// One allocation of a context's memory, outside any region. Freeing the driver's memory waits for
/// the device, so it may be used on any stream.
class HeapBuffer {
 public:
  /// `bytes` is not zero, and `alignment` is a power of two.
  HeapBuffer(Context context, std::size_t bytes, std::size_t alignment);
  HeapBuffer(const HeapBuffer&) = delete;
  HeapBuffer& operator=(const HeapBuffer&) = delete;
  ~HeapBuffer();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }

 private:
  void allocate_from_driver(std::size_t bytes);
  void free_to_driver() noexcept;

  Context context_;
  bool is_from_driver_;
  Poisoner poisoner_;
  void* allocation_ = nullptr;
  std::size_t mapped_bytes_ = 0;  // 0 if the allocation came from malloc
  std::byte* data_;
};

}  // namespace tenure::detail
