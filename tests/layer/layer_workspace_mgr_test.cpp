#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using enum ArrayType;
using enum DataType;
using Values = std::vector<double>;

/// Activations and scratch in a bump workspace each, Input on the heap, and the rest unset.
LayerWorkspaceMgr small_manager() {
  return LayerWorkspaceMgr::builder()
      .with(Activations, "act", bump())
      .with(FfWorkingMem, "scratch", bump())
      .no_workspace_for(Input)
      .build();
}

TEST(Builder, AnExplicitCallBeatsADefaultAndAnEarlierCall) {
  const auto manager = LayerWorkspaceMgr::Builder()
                           .no_workspace_for(Input)
                           .with(Input, "input", {})
                           .with(FfCache, "cache", {})
                           .no_workspace_for(FfCache)
                           .default_no_workspace()
                           .default_workspace("too late", {})
                           .with(Activations, "act", {})
                           .build();
  EXPECT_EQ(manager.workspace_name(Input), "input");
  EXPECT_EQ(manager.workspace_name(Activations), "act");
  EXPECT_TRUE(manager.is_scoped_out(FfCache));
  EXPECT_TRUE(manager.is_scoped_out(BpWorkingMem));
  EXPECT_EQ(manager.workspaces().size(), 2);
}

TEST(Builder, TypesWithOneNameShareAWorkspaceButManagersDoNot) {
  auto builder = LayerWorkspaceMgr::builder();
  builder.no_workspace_for(Input).default_workspace("step", {});
  const auto first = builder.build();
  const auto second = builder.build();
  EXPECT_TRUE(first.is_scoped_out(Input));
  EXPECT_EQ(first.workspace(Activations), first.workspace(FfCache));
  EXPECT_NE(first.workspace(Activations), second.workspace(Activations));
}

TEST(Manager, CreatesInTheTypesWorkspaceWhicheverIsCurrent) {
  auto manager = small_manager();
  const auto scopes = manager.enter(Activations, FfWorkingMem);
  const Array output = manager.create(Activations, Float64, {2, 2}, 'f');
  EXPECT_EQ(output.workspace(), manager.workspace(Activations));
  EXPECT_EQ(output.order(), 'f');
  EXPECT_EQ(values(output), Values(4, 0));
  EXPECT_FALSE(manager.create_uninitialized(Input, Float32, {2}).is_attached());
  EXPECT_EQ(Workspace::current(), manager.workspace(FfWorkingMem));
}

TEST(Manager, AnUnsetTypeThrows) {
  auto manager = small_manager();
  EXPECT_FALSE(manager.has_configuration(FfCache));
  EXPECT_FALSE(manager.is_scoped_out(FfCache));
  EXPECT_EQ(manager.workspace_name(FfCache), std::nullopt);
  EXPECT_ERROR(manager.enter(FfCache), ScopeError, "FF_CACHE", "with()");
  EXPECT_ERROR(manager.enter(Activations, FfCache), ScopeError, "FF_CACHE");
  EXPECT_ERROR(manager.create(FfCache, Float32, {1}), ScopeError, "FF_CACHE");
  EXPECT_EQ(Workspace::current(), nullptr);
}

TEST(Manager, BorrowsAnOpenWorkspaceOrScopesOut) {
  auto manager = small_manager();
  EXPECT_ERROR(manager.borrow(Activations), ScopeError, "'act'", "not open");
  const auto scopes = manager.enter(Activations, FfWorkingMem);
  const Scope borrowed = manager.borrow(Activations);
  EXPECT_EQ(Workspace::current(), manager.workspace(Activations));
  const Scope outside = manager.borrow(Input);
  EXPECT_EQ(Workspace::current(), nullptr);
}

TEST(Manager, CopiesOnlyWhatIsInTheWrongPlaceOrType) {
  auto manager = small_manager();
  const Array heap = counting({2});
  const auto scopes = manager.enter(Activations, FfWorkingMem);
  const Array scratch = counting({2});

  const Array moved = manager.leverage_to(Activations, scratch);
  EXPECT_EQ(moved.workspace(), manager.workspace(Activations));
  EXPECT_EQ(values(moved), (Values{1, 2}));
  EXPECT_EQ(manager.leverage_to(Activations, moved).data(), moved.data());
  EXPECT_EQ(manager.leverage_to(Activations, heap).data(), heap.data());
  EXPECT_FALSE(manager.leverage_to(Input, scratch).is_attached());

  EXPECT_EQ(manager.cast_to(Activations, Float64, moved).data(), moved.data());
  EXPECT_NE(manager.cast_to(Activations, Float64, moved, true).data(), moved.data());
  EXPECT_EQ(manager.cast_to(Activations, Int32, heap).at<int>({1}), 2);
  EXPECT_EQ(manager.dup(Activations, heap).workspace(), manager.workspace(Activations));
}

TEST(Manager, ValidatesWhereAnArrayIs) {
  auto manager = small_manager();
  const Array heap = counting({2});
  const auto scopes = manager.enter(Activations, FfWorkingMem);
  const Array scratch = counting({2});
  EXPECT_EQ(manager.validate_array_location(FfWorkingMem, scratch).data(), scratch.data());
  EXPECT_EQ(manager.validate_array_location(Activations, heap).data(), heap.data());
  EXPECT_ERROR(manager.validate_array_location(Activations, heap, false, true), ScopeError,
               "on the heap", "'act'");
  EXPECT_ERROR(manager.validate_array_location(Input, scratch), ScopeError, "'scratch'");
  EXPECT_EQ(manager.validate_array_location(Activations, scratch, true).workspace(),
            manager.workspace(Activations));
}

TEST(Manager, AssertionsCarryTheCallersMessageAndPassWhenScopedOut) {
  auto manager = small_manager();
  manager.assert_open(Input);
  manager.assert_not_open(Input);
  manager.assert_current_workspace(Input);
  manager.assert_not_open(Activations);
  EXPECT_ERROR(manager.assert_open(Activations, "dense"), ScopeError, "dense: ", "not open");

  const auto scopes = manager.enter(Activations, FfWorkingMem);
  manager.assert_current_workspace(FfWorkingMem);
  EXPECT_ERROR(manager.assert_not_open(Activations), ScopeError, "still open");
  EXPECT_ERROR(manager.assert_current_workspace(Activations), ScopeError, "not current");
}

TEST(Manager, CountsBytesByType) {
  auto manager = LayerWorkspaceMgr::no_workspaces();
  const Array kept = manager.create(Activations, Int8, {100});
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(manager.create(FfWorkingMem, Int8, {10}).is_attached());
  EXPECT_EQ(manager.usage(FfWorkingMem).created_bytes, 30);
  EXPECT_EQ(manager.usage(FfWorkingMem).peak_live_bytes, 10);
  EXPECT_EQ(manager.usage().live_bytes, 100);
  EXPECT_EQ(manager.usage().peak_live_bytes, 110);
}

TEST(ReadyMade, TrainingBindsEveryType) {
  EXPECT_EQ(LayerWorkspaceMgr::for_training().workspaces().size(), 1);
  auto manager = LayerWorkspaceMgr::for_training(bump());
  EXPECT_EQ(manager.workspaces().size(), 5);
  for (const ArrayType type : enum_values<ArrayType>()) {
    const Scope scope = manager.enter(type);
    EXPECT_TRUE(manager.create(type, Float32, {2}).is_attached());
  }
}

TEST(ReadyMade, InferenceKeepsALayersOutputForOneMoreLayer) {
  auto manager = LayerWorkspaceMgr::for_inference(bump());
  EXPECT_FALSE(manager.has_configuration(ActivationGrad));
  Scope held = manager.enter(Input);
  Array input = counting({3});
  for (int layer = 0; layer < 5; ++layer) {
    Scope next = manager.enter(Activations);
    EXPECT_ERROR(manager.enter(Activations), ScopeError, "both open");
    const Array output = manager.dup(Activations, input);
    held = std::move(next);
    EXPECT_FALSE(input.is_valid());
    input = output;
  }
  EXPECT_EQ(values(input), (Values{1, 2, 3}));
}

TEST(Builder, AnAlternatingPairKeepsTheLastLayersOutput) {
  auto builder = LayerWorkspaceMgr::builder();
  EXPECT_ERROR(builder.with_alternating(ArrayType::Input, "a", "a", {}), std::invalid_argument,
               "two different names");
  auto manager = builder.with_alternating(ArrayType::Input, "a", "b", bump()).build();
  Scope scope;
  for (const char* name : {"a", "b", "a"}) {
    scope = manager.enter(ArrayType::Input);
    EXPECT_EQ(manager.create(ArrayType::Input, DataType::Int8, {1}).workspace()->name(), name);
  }
}

}  // namespace
}  // namespace tenure::test
