#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "device/extent.hpp"
#include "device/region.hpp"

namespace tenure::detail {

/// Addresses in whole frames that hold no memory and allow no access. Throws OutOfMemory.
[[nodiscard]] Extent reserve_frames(std::size_t bytes);

/// Moves pages to `target` in one step, as `mremap` does with these further flags. It goes past
/// libc's function, which UCX replaces with one that drops the target.
[[nodiscard]] bool move_pages(const void* source, std::size_t bytes, void* target,
                              int flags) noexcept;

/// A region whose addresses come from the kernel.
class HostRegion : public Region {
 public:
  ~HostRegion() override;
  void unmap(std::size_t offset, std::size_t bytes) noexcept final;

 protected:
  /// Reserves `bytes`, rounded up to frames. Throws OutOfMemory.
  explicit HostRegion(std::size_t bytes) : HostRegion(std::vector<bool>(frames_for(bytes))) {}

  /// Calls `visit(first_byte, bytes)` for each stretch between two offsets that is still ours.
  template <class Visit>
  void for_each_mapped(std::size_t offset, std::size_t end, Visit visit) const {
    while (offset < end) {
      std::size_t stop = offset;
      while (stop < end && !is_unmapped[stop / kFrameBytes])
        stop = std::min(stop + kFrameBytes, end);
      if (stop != offset) visit(data() + offset, stop - offset);
      offset = stop + kFrameBytes;
    }
  }

  /// Takes the pages of a range out of the process, locked ones too. Returns whether it could.
  [[nodiscard]] bool drop_pages(std::size_t offset, std::size_t bytes) const noexcept;

  std::vector<bool> is_unmapped;  // by frame

 private:
  static std::size_t frames_for(std::size_t bytes) noexcept;
  /// Takes them ready-made, so that nothing can throw once the addresses are reserved.
  explicit HostRegion(std::vector<bool> frames);
};

}  // namespace tenure::detail
