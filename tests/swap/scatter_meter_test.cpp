#include "swap/scatter_meter.hpp"

#include <gtest/gtest.h>

#include <random>

namespace tenure::test {
namespace {

constexpr std::uintptr_t frame_number(std::size_t number) {
  return (1 + number) * detail::kFrameBytes;
}

TEST(ScatterMeter, AModelThatLooksUpEmbeddingsAndStreamsTensorsInAnyOrderIsNotScattered) {
  constexpr std::size_t kFrames = 300;
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  for (int pass = 0; pass < 50; ++pass) {
    for (int token = 0; token < 80; ++token)
      ASSERT_FALSE(meter.note_touch(frame_number(random() % 80), kFrames));
    for (int tensor = 0; tensor < 50; ++tensor) {
      const std::size_t first = 80 + 4 * (random() % 55);
      for (std::size_t touch = 0; touch < 12; ++touch)  // three threads meet at each frame
        ASSERT_FALSE(meter.note_touch(frame_number(first + touch / 3), kFrames));
    }
  }
}

TEST(ScatterMeter, RandomRowsSoonAreAndAScanEndsThat) {
  constexpr std::size_t kFrames = 300;
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  int scattered = 0;
  for (int row = 0; row < 1000; ++row)
    scattered += meter.note_touch(frame_number(random() % kFrames), kFrames) ? 1 : 0;
  EXPECT_GT(scattered, 500);
  for (std::size_t index = 0; index < 2 * kFrames; ++index)
    (void)meter.note_touch(frame_number(index % kFrames), kFrames);
  EXPECT_FALSE(meter.note_touch(frame_number(150), kFrames));
}

}  // namespace
}  // namespace tenure::test
