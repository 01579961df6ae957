#include <tenure/tenure.h>

#include <map>
#include <string>
#include <thread>

#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using testing::HasSubstr;

TEST(MemoryResource, ServesContainersFromEitherPlacement) {
  for (const WorkspaceConfiguration& configuration : {WorkspaceConfiguration{}, bump()}) {
    Workspace workspace("w", configuration);
    MemoryResource resource(workspace);
    {
      const Scope cycle = workspace.enter();
      std::pmr::map<int, std::pmr::string> texts(&resource);
      for (int i = 0; i < 100; ++i) texts[i].assign(100, 'x');
      EXPECT_TRUE(owns(texts[99].data()));
      EXPECT_GE(workspace.stats().live_bytes, 100 * 100);
    }
    EXPECT_EQ(workspace.stats().live_bytes, 0);
  }
}

TEST(MemoryResource, AlignsAndThrowsButIsNeverNull) {
  Workspace workspace("w", {.limit_bytes = kKiB});
  MemoryResource resource(workspace);
  void* const block = resource.allocate(0, 4096);
  EXPECT_TRUE(owns(block));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % 4096, 0);
  resource.deallocate(block, 0, 4096);
  EXPECT_ERROR(resource.allocate(kMiB), std::bad_alloc, "limit");
}

TEST(MemoryResource, EqualsOnlyOneForTheSameWorkspace) {
  Workspace workspace;
  Workspace other;
  EXPECT_TRUE(MemoryResource(workspace) == MemoryResource(workspace));
  EXPECT_FALSE(MemoryResource(workspace) == MemoryResource(other));
  EXPECT_FALSE(MemoryResource(workspace) == *std::pmr::new_delete_resource());
}

class CApi : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(tenure_workspace_create("c", kMiB, &workspace), TENURE_OK); }
  void TearDown() override { tenure_workspace_destroy(workspace); }

  [[nodiscard]] std::size_t stat(tenure_stat which) const {
    std::size_t value = 0;
    EXPECT_EQ(tenure_get_stat(workspace, which, &value), TENURE_OK);
    return value;
  }

  tenure_workspace* workspace = nullptr;
  tenure_scope* scope = nullptr;
  void* block = nullptr;
};

TEST_F(CApi, RunsACycle) {
  ASSERT_EQ(tenure_enter(workspace, &scope), TENURE_OK);
  ASSERT_EQ(tenure_allocate(workspace, 1000, 0, &block), TENURE_OK);
  ASSERT_EQ(tenure_leave(scope), TENURE_OK);
  EXPECT_EQ(tenure_owns(block), 1);
  EXPECT_EQ(stat(TENURE_STAT_CYCLES), 1);
  EXPECT_EQ(stat(TENURE_STAT_OUTLIVED_BYTES), 1000);
  EXPECT_EQ(tenure_deallocate(block), TENURE_OK);
  EXPECT_EQ(tenure_trim(workspace), TENURE_OK);
  EXPECT_EQ(stat(TENURE_STAT_LIVE_BYTES), 0);
  EXPECT_EQ(stat(TENURE_STAT_PEAK_LIVE_BYTES), 1000);
  EXPECT_EQ(stat(TENURE_STAT_PAGES_RELEASED), 1);
}

TEST_F(CApi, ZeroesAndResizes) {
  ASSERT_EQ(tenure_allocate(workspace, 1000, 0, &block), TENURE_OK);
  deallocate(std::memset(block, 1, 1000));
  ASSERT_EQ(tenure_allocate_zeroed(workspace, 1000, 0, &block), TENURE_OK);
  ASSERT_EQ(tenure_reallocate(block, 100 * kKiB, &block), TENURE_OK);
  EXPECT_EQ(tenure_reallocate(block, 2 * kMiB, &block), TENURE_OUT_OF_MEMORY);
  EXPECT_EQ(tenure_reallocate(block, 1, nullptr), TENURE_INVALID_ARGUMENT);
  EXPECT_TRUE(is_filled(block, 1000, 0));
  EXPECT_EQ(stat(TENURE_STAT_LIVE_BYTES), 100 * kKiB);
  ASSERT_EQ(tenure_reallocate(block, 0, &block), TENURE_OK);
  EXPECT_EQ(block, nullptr);
  EXPECT_EQ(stat(TENURE_STAT_LIVE_BYTES), 0);
}

TEST_F(CApi, TakesOptions) {
  tenure_workspace_destroy(std::exchange(workspace, nullptr));
  tenure_options options{};
  EXPECT_EQ(tenure_workspace_create_with_options("c", &options, &workspace),
            TENURE_INVALID_ARGUMENT);
  EXPECT_THAT(tenure_last_error(), HasSubstr("TENURE_OPTIONS_INIT"));

  options = TENURE_OPTIONS_INIT;
  options.ram_budget = 8 * kMiB;
  options.keep_warm_seconds = 0;
  ASSERT_EQ(tenure_workspace_create_with_options("c", &options, &workspace), TENURE_OK);
  EXPECT_EQ(tenure_allocate(workspace, 9 * kMiB, 0, &block), TENURE_OUT_OF_MEMORY);
  ASSERT_EQ(tenure_allocate(workspace, 7 * kMiB, 0, &block), TENURE_OK);
  ASSERT_EQ(tenure_deallocate(block), TENURE_OK);
  EXPECT_EQ(stat(TENURE_STAT_RESIDENT_BYTES), 0);
}

TEST_F(CApi, TurnsErrorsIntoCodesAndText) {
  EXPECT_EQ(tenure_allocate(workspace, 2 * kMiB, 0, &block), TENURE_OUT_OF_MEMORY);
  EXPECT_THAT(tenure_last_error(), HasSubstr("limit"));
  EXPECT_EQ(tenure_allocate(workspace, 1, 3, &block), TENURE_INVALID_ARGUMENT);
  EXPECT_EQ(tenure_allocate(nullptr, 1, 0, &block), TENURE_INVALID_ARGUMENT);
  EXPECT_EQ(tenure_allocate(workspace, 1, 0, nullptr), TENURE_INVALID_ARGUMENT);
  EXPECT_EQ(tenure_deallocate(static_cast<void*>(&block)), TENURE_INVALID_ARGUMENT);
  EXPECT_EQ(block, nullptr);
  EXPECT_EQ(stat(TENURE_STAT_PEAK_LIVE_BYTES), 0);
  std::jthread([] { EXPECT_STREQ(tenure_last_error(), ""); }).join();
}

TEST_F(CApi, ServesAFrameworkOnlyFromACurrentAdaptiveCpuWorkspace) {
  const auto is_served = [&] {
    EXPECT_EQ(tenure_allocate_current(1000, &block), TENURE_OK);
    return block != nullptr;
  };
  EXPECT_FALSE(is_served());
  ASSERT_EQ(tenure_enter(workspace, &scope), TENURE_OK);
  ASSERT_TRUE(is_served());
  EXPECT_EQ(stat(TENURE_STAT_LIVE_BYTES), 1000);
  EXPECT_EQ(tenure_deallocate(block), TENURE_OK);
  EXPECT_EQ(tenure_allocate_current(2 * kMiB, &block), TENURE_OUT_OF_MEMORY);

  Workspace gpu("gpu", {.context = Context("gpu")});
  EXPECT_FALSE(WITHIN(gpu.enter(), is_served()));
  Workspace pinned("pinned", {.context = Context("cpu_pinned")});
  EXPECT_FALSE(WITHIN(pinned.enter(), is_served()));
  Workspace arena("arena", bump());
  EXPECT_EQ(WITHIN(arena.enter(), tenure_allocate_current(1, &block)), TENURE_SCOPE_ERROR);
  EXPECT_THAT(tenure_last_error(), HasSubstr("adaptive"));
  EXPECT_EQ(tenure_leave(scope), TENURE_OK);
}

TEST_F(CApi, OnlyTheThreadThatEnteredMayLeave) {
  ASSERT_EQ(tenure_enter(workspace, &scope), TENURE_OK);
  std::jthread([&] { EXPECT_EQ(tenure_leave(scope), TENURE_SCOPE_ERROR); }).join();
  tenure_workspace_destroy(std::exchange(workspace, nullptr));
  EXPECT_EQ(tenure_leave(scope), TENURE_OK);
}

}  // namespace
}  // namespace tenure::test
