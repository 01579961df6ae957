#pragma once

#include <cstddef>
#include <optional>

#include "device/guard/guarded_buffer.hpp"
#include "device/heap_buffer.hpp"
#include "workspace/common/owner.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// The memory of a block that lies in no region: a spill, or any block in a debug mode.
class StandaloneBuffer {
 public:
  /// Call before taking any lock under which one will be made.
  static void prepare(const Settings& settings);

  StandaloneBuffer(const Settings& settings, std::size_t bytes, std::size_t alignment,
                   Owner& owner);

  [[nodiscard]] std::byte* data() const noexcept { return data_; }

 private:
  std::optional<HeapBuffer> on_heap_;
  std::optional<GuardedBuffer> guarded_;
  std::byte* data_;
  HeapClaim claim_;
};

}  // namespace tenure::detail
