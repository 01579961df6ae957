#pragma once

#include <cstddef>
#include <cstdint>

#include "device/extent.hpp"
#include "os/storage.hpp"
#include "pager/frame_gate.hpp"

namespace tenure::detail {

// These end the process if the kernel refuses, since the program could not go on.

void set_access(Extent frames, Access access) noexcept;
/// Drops what the frames hold, and closes them.
void blank(Extent frames) noexcept;
/// Makes them ordinary memory that holds zeros.
void renew(Extent frames) noexcept;

/// The place where the memory of a frame is while the program must not see it: when it is being
/// filled, being written to the disk, or waiting for either. There it is called a *buffer*.
///
/// A buffer is one huge page where the system has those of its size. It moves to and from the
/// program's addresses by `mremap`, so it is never copied, and never has to be faulted in again.
/// Not thread-safe.
class Staging {
 public:
  /// Throws if the kernel cannot move pages.
  explicit Staging(std::size_t most_buffers);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  [[nodiscard]] Extent area() const noexcept { return area_; }

  /// A buffer of zeros, with new memory from the kernel.
  [[nodiscard]] std::byte* make_buffer() noexcept;
  void release(std::byte* buffer) noexcept;

  /// Makes a buffer of a frame that nobody is touching, and leaves that frame blank. Null if the
  /// program has split the frame's mapping.
  [[nodiscard]] std::byte* move_out(std::uintptr_t frame) noexcept;
  /// The buffer takes the frame's place in one step.
  void move_in(std::byte* buffer, std::uintptr_t frame, Access access) noexcept;

 private:
  std::byte* take_vacancy() noexcept;

  bool has_huge_pages_;
  std::size_t collapses_due_ = 0;  // since some buffers were made in small pages
  Extent area_;
  std::size_t used_bytes_ = 0;
  OwnVector<std::byte*> vacancies_;
};

}  // namespace tenure::detail
