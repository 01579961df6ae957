// The recorded PyTorch loops, by the workspace's own counters. `make bench` asks the kernel.

#include "support/recorded_loop.hpp"

namespace tenure::test {
namespace {

TEST(RecordedLoops, ThatChangeStayAtTheirFloor) {
  for (const char* name : {"bert-finetune-varlen", "gpt-decode", "minilm-varlen",
                           "resnet18-accumulate-eval", "resnet18-serve-outlier"}) {
    const RecordedLoop run(name);
    EXPECT_LE(run.peak, run.script.floor * 11 / 10 + 8 * kMiB) << name;
    EXPECT_LE(run.late_peak, run.script.late_floor * 21 / 20 + 8 * kMiB) << name;
    EXPECT_EQ(run.end.planning.plans, 0) << name;
#ifndef TENURE_SANITIZED  // whose own memory grows, and idle pages are released to make room for it
    EXPECT_LE(run.end.pages_committed - run.half_way.pages_committed, run.script.cycles / 2)
        << name;
#endif
  }
}

TEST(RecordedLoops, OfFixedShapeSpanTheirFloorAndLeaveTheirPagesAlone) {
  for (const char* name : {"gpt-train", "mobilenet-train", "resnet50-infer", "unet-infer"}) {
    const RecordedLoop run(name);
    EXPECT_LE(run.peak, run.script.floor * 11 / 10 + 8 * kMiB) << name;
    EXPECT_LE(run.end.capacity_bytes, run.script.floor * 51 / 50 + 8 * kMiB) << name;
#ifndef TENURE_SANITIZED  // for the same reason
    EXPECT_EQ(run.end.pages_moved, run.half_way.pages_moved) << name;
    EXPECT_EQ(run.end.pages_committed, run.half_way.pages_committed) << name;
    EXPECT_EQ(run.end.pages_released, run.half_way.pages_released) << name;
#endif
  }
}

}  // namespace
}  // namespace tenure::test
