#pragma once

#include "os/uninterrupted.hpp"
#include "pager/frame_pager.hpp"

namespace tenure::detail {

/// Holds a pager's lock, outside a fault.
class FramePager::Guard {
 public:
  explicit Guard(FramePager& pager) noexcept : swapper_(pager) { pager.lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() { swapper_.lock_.unlock(); }

 private:
  Uninterrupted uninterrupted_;
  FramePager& swapper_;
};

}  // namespace tenure::detail
