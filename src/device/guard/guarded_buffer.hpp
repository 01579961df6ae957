#pragma once

#include <tenure/device/context.hpp>

#include <cstddef>
#include <span>
#include <string_view>

namespace tenure::detail {

/// One block of RAM that ends as near to an inaccessible page as its alignment allows, and that
/// stays inaccessible for a while after it is freed. A stray access faults, and is explained. The
/// rest of the block's pages hold a pattern, and the destructor aborts if that has changed.
class GuardedBuffer {
 public:
  /// `bytes` is not zero, `alignment` is a power of two, and the context is not the driver's.
  GuardedBuffer(std::string_view workspace_name, Context context, std::size_t bytes,
                std::size_t alignment);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  [[nodiscard]] std::byte* data() const noexcept { return block_.data(); }

 private:
  void check_pattern() const noexcept;

  // Each lies within the one before.
  std::span<std::byte> reserved_;
  std::span<std::byte> accessible_;
  std::span<std::byte> block_;
};

}  // namespace tenure::detail
