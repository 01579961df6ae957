#include "support.hpp"
#include "support/errors.hpp"

namespace tenure::test {
namespace {

constexpr std::int64_t kRows = 512;  // of as many doubles: 2 MiB

TEST(SavedArray, ComesBackAsTheSameViewOfTheSameValues) {
  Workspace ws("paged", budget(8 * kMiB));
  const Scope cycle = ws.enter();
  const SavedArray saved(counting({kRows, kRows}).transpose().slice(0, 1, 3).slice(1, 0, 2));
  deallocate(allocate_filled(ws, 8 * kMiB, 1));
  EXPECT_EQ(ws.stats().paging.on_disk_bytes, 2 * kMiB);
  for (int use = 0; use < 2; ++use) {
    EXPECT_THAT(values(saved.fetch()), testing::ElementsAre(2, 514, 3, 515));
    deallocate(allocate_filled(ws, 8 * kMiB, 1));
  }
}

TEST(SavedArray, ComesBackAtTheConfiguredAlignment) {
  Workspace ws("paged", {.alignment = 64 * kKiB, .ram_budget = 4 * kMiB, .directory = kDisk});
  const Scope cycle = ws.enter();
  const std::array saved = {SavedArray(counting({9000})), SavedArray(counting({9000}))};
  deallocate(ws.allocate(4 * kMiB));
  for (const Array& array : {saved[0].fetch(), saved[1].fetch()}) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.data()) % (64 * kKiB), 0);
  }
}

TEST(SavedArray, StaysInRamWhileAnArraySharesItsElements) {
  Workspace ws("paged", budget(8 * kMiB));
  const Scope cycle = ws.enter();
  Array row = counting({kRows, kRows});
  const SavedArray saved(row);
  row = row.select(0, 0);
  EXPECT_ERROR(ws.allocate(8 * kMiB), OutOfMemory, "only idle blocks can be paged");
  row.data<double>()[0] = -1;
  row = {};
  deallocate(allocate_filled(ws, 8 * kMiB, 1));
  EXPECT_EQ(saved.fetch().data<double>()[0], -1);
}

TEST(SavedArray, IsJustTheArrayWithoutABudget) {
  const Array on_heap = counting({3});
  EXPECT_EQ(SavedArray(on_heap).fetch().data<double>(), on_heap.data<double>());

  Workspace scratch("scratch", bump());
  const SavedArray stale(WITHIN(scratch.enter(), counting({3})));
  EXPECT_THROW((void)stale.fetch().data<double>(), ScopeError);
}

TEST(SavedArray, AManagerWithABudgetPagesItsCacheAndStillCountsIt) {
  auto mgr = LayerWorkspaceMgr::for_training(budget(8 * kMiB));
  const Scope step = mgr.enter(ArrayType::FfCache);
  const Array pattern = WITHIN(scope_out(), counting({kRows, kRows}));
  std::vector<SavedArray> cache(10);
  for (SavedArray& saved : cache) saved = SavedArray(mgr.dup(ArrayType::FfCache, pattern));
  EXPECT_EQ(mgr.workspace(ArrayType::FfCache)->stats().paging.on_disk_bytes, 12 * kMiB);
  EXPECT_EQ(mgr.usage(ArrayType::FfCache).live_bytes, 20 * kMiB);

  for (; !cache.empty(); cache.pop_back()) {
    const Array fetched = cache.back().fetch();
    mgr.validate_array_location(ArrayType::FfCache, fetched);
    EXPECT_EQ(std::memcmp(fetched.data(), pattern.data(), 2 * kMiB), 0);
  }
  EXPECT_EQ(mgr.usage(ArrayType::FfCache).live_bytes, 0);
}

}  // namespace
}  // namespace tenure::test
