#include "pager/policy/scatter_meter.hpp"

#include <gtest/gtest.h>

#include <random>

namespace tenure::test {
namespace {

constexpr detail::Seconds kOneRow{5e-6};

constexpr std::uintptr_t frame_number(std::size_t number) {
  return (1 + number) * detail::kFrameBytes;
}

TEST(ScatterMeter, TensorsThatAreStreamedInAnyOrderAreNotScattered) {
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  for (int tensor = 0; tensor < 1000; ++tensor) {
    const std::size_t first = 4 * (random() % 55);
    for (std::size_t frame = first; frame < first + 4; ++frame)
      ASSERT_FALSE(meter.note_miss(frame_number(frame), kOneRow));
  }
}

TEST(ScatterMeter, NorAreFramesOnWhichTimeIsSpent) {
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  for (int block = 0; block < 1000; ++block)
    ASSERT_FALSE(meter.note_miss(frame_number(random() % 300), detail::Seconds(1e-3)));
}

TEST(ScatterMeter, RandomRowsSoonAreAndAScanEndsThat) {
  detail::ScatterMeter meter;
  std::mt19937 random(1);
  int scattered = 0;
  for (int row = 0; row < 200; ++row)
    scattered += meter.note_miss(frame_number(random() % 300), kOneRow) ? 1 : 0;
  EXPECT_GT(scattered, 140);
  for (std::size_t index = 0; index < 100; ++index)
    (void)meter.note_miss(frame_number(index), kOneRow);
  EXPECT_FALSE(meter.note_miss(frame_number(250), kOneRow));
}

}  // namespace
}  // namespace tenure::test
