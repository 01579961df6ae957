#pragma once

#include <tenure/base/duration.hpp>

#include <chrono>
#include <ctime>

namespace tenure::detail {

inline Seconds read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace tenure::detail
