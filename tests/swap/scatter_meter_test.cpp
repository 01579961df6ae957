#include "swap/scatter_meter.hpp"

#include <gtest/gtest.h>

#include <random>

namespace tenure::test {
namespace {

constexpr std::uintptr_t frame_number(std::size_t number) {
  return (1 + number) * detail::kFrameBytes;
}

TEST(ScatterMeter, TensorsInAnyOrderAreNotScattered) {
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  for (int tensor = 0; tensor < 2000; ++tensor) {
    const std::size_t first = random() % 1000;
    const std::size_t frames = 2 + random() % 4;
    for (std::size_t index = 0; index < frames; ++index) {
      for (int thread = 0; thread < 3; ++thread)
        ASSERT_FALSE(meter.note_touch(frame_number(first + index)));
    }
  }
}

TEST(ScatterMeter, RandomRowsSoonAreAndAScanEndsThat) {
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  int scattered = 0;
  for (int row = 0; row < 200; ++row)
    scattered += meter.note_touch(frame_number(random() % 300)) ? 1 : 0;
  EXPECT_GT(scattered, 130);
  for (std::size_t index = 0; index < 100; ++index) (void)meter.note_touch(frame_number(index));
  EXPECT_FALSE(meter.note_touch(frame_number(250)));
}

}  // namespace
}  // namespace tenure::test
