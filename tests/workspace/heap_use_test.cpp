// Where a workspace promises not to use the heap, and what it does when the heap fails it.

#include <cstdlib>
#include <new>

#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace {

constexpr long kUnlimited = -1;

/// How many more times `new` succeeds on this thread.
thread_local long allocations_left = kUnlimited;

class HeapRation {
 public:
  explicit HeapRation(long allocations) { allocations_left = allocations; }
  ~HeapRation() { allocations_left = kUnlimited; }
};

}  // namespace

void* operator new(std::size_t bytes) {
  if (allocations_left == 0) throw std::bad_alloc();
  if (allocations_left > 0) --allocations_left;
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocations_left == 0 ? nullptr : operator new(bytes);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

namespace tenure::test {
namespace {

void run_mixed_cycle(Workspace& workspace) {
  const Scope cycle = workspace.enter();
  std::array<void*, 200> blocks{};
  for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = workspace.allocate(1 + i * i * 10);
  for (void* const block : blocks) deallocate(block);
}

TEST(HeapUse, AWarmCycleHasNone) {
  for (const WorkspaceConfiguration& configuration : {WorkspaceConfiguration{}, bump()}) {
    Workspace workspace("w", configuration);
    for (int cycle = 0; cycle < 8; ++cycle) run_mixed_cycle(workspace);
    EXPECT_NO_THROW((HeapRation(0), run_mixed_cycle(workspace)));
  }
}

TEST(HeapUse, FreeingLeavingAndTrimmingHaveNone) {
  for (const WorkspaceConfiguration& configuration :
       {WorkspaceConfiguration{}, bump(), bump(ring(kKiB))}) {
    Workspace workspace("w", configuration);
    Scope cycle = workspace.enter();
    Array array = counting({100'000});
    {
      const HeapRation none(0);  // these are noexcept, so using the heap would end the process
      array = {};
      cycle.close();
      workspace.trim();
    }
    EXPECT_EQ(workspace.stats().live_bytes, 0);
  }
}

}  // namespace
}  // namespace tenure::test
