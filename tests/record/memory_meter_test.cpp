#include "record/memory_meter.hpp"

#include <gtest/gtest.h>

namespace tenure::detail::journal {
namespace {

TEST(MemoryMeter, WhatSharingSavesCountsAtOnce) {
  constexpr std::size_t kSavedBytes = std::size_t{1} << 30;
  MemoryMeter meter(/*is_forked=*/false);
  const auto others_bytes = [&](std::size_t saved_bytes) {
    return in_bytes(meter.read(saved_bytes).value_or(MemoryMeter::Reading()).sample.others);
  };
  EXPECT_LT(others_bytes(0), kSavedBytes);
  EXPECT_GE(others_bytes(kSavedBytes), kSavedBytes);
  EXPECT_LT(others_bytes(0), kSavedBytes);
}

}  // namespace
}  // namespace tenure::detail::journal
