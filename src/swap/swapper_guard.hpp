#pragma once

#include "swap/swapper.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::detail {

/// Holds a swapper's lock, outside a fault.
class Swapper::Guard {
 public:
  explicit Guard(Swapper& swapper) noexcept : swapper_(swapper) { swapper.lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() { swapper_.lock_.unlock(); }

 private:
  Uninterrupted uninterrupted_;
  Swapper& swapper_;
};

}  // namespace tenure::detail
