// What a recording makes of the arrays that a host says it holds.

#include <tenure/workspace/host_recording.hpp>

#include "support/workspaces.hpp"

#include <gmock/gmock.h>

namespace tenure {
namespace {

using detail::HeldArray;
using Container = HeldArray::Container;

class Survey : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = 1024;

  /// Runs cycles that each keep one block, or none.
  void run(int cycles, bool keeps) {
    for (int cycle = 0; cycle < cycles; ++cycle) {
      const Scope scope = workspace.enter();
      const Array block = Array::empty({kBytes}, DataType::Int8);
      if (keeps) kept.push_back(block);
    }
  }

  /// Returns whether the host was asked.
  bool survey(const detail::HeldArrays& held, detail::Survey when = detail::Survey::Now) {
    bool was_asked = false;
    detail::survey_holders(workspace, when, [&] {
      was_asked = true;
      return held;
    });
    return was_asked;
  }

  HeldArray in(std::size_t index, std::size_t offset, std::size_t bytes,
               Container container = Container::Other, bool has_graph = false) {
    const auto address = reinterpret_cast<std::uintptr_t>(kept[index].data());
    return {address + offset, bytes, has_graph, container};
  }

  Workspace workspace{"loop", {.record = true}};
  std::vector<Array> kept;
};

TEST_F(Survey, TellsEachKindOfHolder) {
  run(14, true);
  EXPECT_TRUE(survey({in(8, 0, kBytes, Container::Variable), in(1, kBytes - 8, 8),
                      in(1, 0, kBytes, Container::None, true), in(2, 0, 512), in(2, 512, 512),
                      in(3, 0, 8, Container::Other, true), in(4, 0, kBytes, Container::Mapping),
                      in(5, 0, 8, Container::Bounded), in(6, 0, kBytes, Container::Bounded),
                      in(6, 0, kBytes), in(9, 0, kBytes, Container::None),
                      in(10, 0, kBytes, Container::None, true), in(12, 0, 8),
                      in(13, 0, kBytes, Container::Variable, true)}));
  EXPECT_THAT(workspace.trace().holders,
              testing::ElementsAre("", "view", "container", "graph output", "mapping",
                                   "bounded container", "container", "graph", "variable", "",
                                   "graph", "graph", "view", "graph variable"));
}

TEST_F(Survey, BlamesNoGraphIfNoneIsAlive) {
  run(6, true);
  EXPECT_TRUE(survey({}));
  EXPECT_THAT(workspace.trace().holders, testing::Each(""));
}

TEST_F(Survey, AsksTheHostOnlyOnceBlocksPileUp) {
  run(3, true);
  run(5, false);
  EXPECT_FALSE(survey({}));
  EXPECT_THAT(workspace.trace().holders, testing::IsEmpty());
  run(1, true);
  run(7, false);
  EXPECT_TRUE(survey({}, detail::Survey::IfDue));
  EXPECT_FALSE(survey({}));
}

}  // namespace
}  // namespace tenure
