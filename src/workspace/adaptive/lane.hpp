#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/fork.hpp"
#include "workspace/adaptive/occupancy.hpp"
#include "workspace/adaptive/young_bytes.hpp"
#include "workspace/owner.hpp"

namespace tenure::detail {

class Pool;

/// Packs small blocks into whole pages that it borrows from the pool, so that they do not pin the
/// pages of large ones. Threads that hold different lanes share no lock. Thread-safe.
class alignas(64) Lane final : public Owner {
 public:
  /// Requests below this size, and of a smaller alignment, belong here.
  static constexpr std::size_t kSmallBytes = std::size_t{64} << 10;

  explicit Lane(Pool& pool) noexcept : pool_(pool) {}

  void* allocate(std::size_t bytes, std::size_t alignment);
  bool take_back(void* block) noexcept override;
  [[nodiscard]] std::size_t size_of(const void* block) noexcept override;
  [[nodiscard]] StreamOrder* stream_order() const noexcept override;

  /// Returns the one empty page that a lane keeps so that its next request is quick.
  void return_spare_page() noexcept;
  /// The same, and keeps none from now on.
  void close() noexcept;

  [[nodiscard]] std::size_t young_bytes() noexcept;
  void append_block_sizes(std::vector<std::size_t>& sizes);

 private:
  /// Makes `page` the spare. Returns the previous one if it is still empty, and otherwise 0.
  std::uintptr_t exchange_spare(std::uintptr_t page) noexcept;

  Pool& pool_;
  ForkSafeLock lock_{LockRank::Lane};
  std::uintptr_t spare_page_ = 0;  // the page that emptied last; it may be in use again
  bool is_closed_ = false;
  YoungBytes young_;
  Occupancy occupancy_;
};

}  // namespace tenure::detail
