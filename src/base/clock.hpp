#pragma once

#include <tenure/base/duration.hpp>

#include <chrono>
#include <cstdint>
#include <ctime>

namespace tenure::detail {

inline Seconds read_clock(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

inline std::int64_t milliseconds_of(clockid_t clock) noexcept {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace tenure::detail
