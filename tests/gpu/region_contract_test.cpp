// What every kind of region promises.

#include "device/region.hpp"
#include "gpu/support.hpp"

namespace tenure::test {
namespace {

using detail::kFrameBytes;

class RegionContract : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] bool is_on_gpu() const { return GetParam() == "gpu"; }

  void fill(std::byte* data, std::size_t bytes, unsigned char byte) const {
    is_on_gpu() ? stream.fill(data, bytes, byte) : (void)std::memset(data, byte, bytes);
  }
  [[nodiscard]] bool holds(const std::byte* data, std::size_t bytes, int byte) const {
    return is_on_gpu() ? stream.reads(data, bytes, byte) : is_filled(data, bytes, byte);
  }

  TestStream stream;
  std::unique_ptr<detail::Backing> backing = GetParam() == "file"
                                                 ? detail::nameless_file_backing({})
                                                 : detail::backing_of(Context(GetParam()));
  std::unique_ptr<detail::Region> region = backing->reserve(1, 8 * kFrameBytes - 1);
};

TEST_P(RegionContract, IsWholePages) {
  EXPECT_EQ(address_of(region->data()) % kFrameBytes, 0);
  EXPECT_EQ(region->size(), 8 * kFrameBytes);
}

TEST_P(RegionContract, CommitsInAnyOrderAndKeepsWhatIsThere) {
  region->commit(2 * kFrameBytes, kFrameBytes);
  fill(region->data() + 2 * kFrameBytes, kFrameBytes, 1);
  region->commit(0, 3 * kFrameBytes + 100);
  fill(region->data(), 2 * kFrameBytes, 1);
  fill(region->data() + 3 * kFrameBytes, 100, 1);
  EXPECT_TRUE(holds(region->data(), 3 * kFrameBytes + 100, 1));
}

TEST_P(RegionContract, ReleasesOneCommitOfSeveralAndCommitsItAgain) {
  region->commit(kFrameBytes, kFrameBytes);
  region->commit(0, 3 * kFrameBytes);
  stream.stall();
  fill(region->data(), 3 * kFrameBytes, 1);
  ASSERT_TRUE(backing->wait_for_device());
  EXPECT_TRUE(region->release(kFrameBytes, kFrameBytes));
  EXPECT_TRUE(holds(region->data(), kFrameBytes, 1));
  EXPECT_TRUE(holds(region->data() + 2 * kFrameBytes, kFrameBytes, 1));
  region->commit(kFrameBytes, kFrameBytes);
  fill(region->data() + kFrameBytes, kFrameBytes, 1);
  EXPECT_TRUE(holds(region->data(), 3 * kFrameBytes, 1));
}

TEST_P(RegionContract, MovesAPageWithItsBytesOrChangesNothing) {
  const auto other = backing->reserve(1, 2 * kFrameBytes);
  region->commit(0, kFrameBytes);
  stream.stall();
  fill(region->data(), kFrameBytes, 7);
  ASSERT_TRUE(backing->wait_for_device());
  const bool has_moved = other->move_frame_from(*region, 0, kFrameBytes);
  EXPECT_TRUE(holds(has_moved ? other->data() + kFrameBytes : region->data(), kFrameBytes, 7));
  if (cuda::is_from_driver(Context(GetParam() == "file" ? "cpu" : GetParam()))) {
    EXPECT_TRUE(has_moved);
  }
}

TEST_P(RegionContract, OutlivesItsBacking) {
  backing.reset();
  region->commit(0, kFrameBytes);
  fill(region->data(), kFrameBytes, 3);
  EXPECT_TRUE(holds(region->data(), kFrameBytes, 3));
}

TEST_P(RegionContract, RefusesMoreThanThereIsAtOnce) {
  EXPECT_ANY_THROW((void)backing->reserve(std::size_t{1} << 45, std::size_t{1} << 45));
}

INSTANTIATE_TEST_SUITE_P(Each, RegionContract,
                         testing::Values("cpu", "cpu_shared", "file", "cpu_pinned", "gpu"),
                         [](const auto& kind) { return kind.param; });

}  // namespace
}  // namespace tenure::test
