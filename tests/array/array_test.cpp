#include <cmath>
#include <limits>

#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using enum DataType;
using Values = std::vector<double>;
using BadInput = std::invalid_argument;

Array array_of(const Values& elements) {
  Array array = Array::empty({static_cast<std::int64_t>(elements.size())}, Float64);
  std::copy(elements.begin(), elements.end(), array.data<double>());
  return array;
}

TEST(Array, ComesFromTheCurrentWorkspaceOrTheHeap) {
  Workspace workspace;
  EXPECT_FALSE(counting({3}).is_attached());
  const Scope cycle = workspace.enter();
  const Array array = Array::empty({64, 784}, Float32);
  EXPECT_EQ(array.workspace(), &workspace);
  EXPECT_TRUE(owns(array.data()));
  EXPECT_EQ(workspace.stats().live_bytes, array.size_bytes());
  EXPECT_FALSE(Array::empty({2, 0}, Float32).is_attached());
}

TEST(Array, ZerosClearsRecycledMemory) {
  Workspace workspace;
  const Scope cycle = workspace.enter();
  const void* const dirty = counting({4}).data();
  const Array zeros = Array::zeros({4}, Float64);
  ASSERT_EQ(zeros.data(), dirty);
  EXPECT_EQ(values(zeros), Values(4, 0));
}

TEST(Array, IsFreedWithItsLastCopyOrView) {
  Workspace workspace;
  Array view;
  {
    const Scope cycle = workspace.enter();
    view = counting({2, 3}).select(0, 1);
  }
  EXPECT_EQ(values(view), (Values{4, 5, 6}));
  EXPECT_EQ(workspace.stats().live_bytes, 48);
  view = {};
  EXPECT_EQ(workspace.stats().live_bytes, 0);
}

TEST(Array, OutlivesAnAdaptiveWorkspace) {
  Array kept;
  {
    Workspace workspace;
    const Scope cycle = workspace.enter();
    kept = counting({3});
  }
  EXPECT_EQ(kept.workspace(), nullptr);
  EXPECT_EQ(values(kept), (Values{1, 2, 3}));
}

TEST(Array, ViewsShareTheElements) {
  const Array array = counting({3, 4});
  EXPECT_EQ(values(array.slice(1, 1, 4, 2)), (Values{2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(values(array.slice(0, 1, 3).slice(1, 2, 4).transpose()), (Values{7, 11, 8, 12}));
  EXPECT_EQ(array.slice(0, 3, 3).size(), 0);
  EXPECT_EQ(array.reshape({2, 2, 3}).transpose({2, 0, 1}).at<double>({1, 1, 0}), 8);

  array.transpose().at<double>({3, 0}) = -1;
  EXPECT_EQ(array.at<double>({0, 3}), -1);
  EXPECT_FALSE(array.transpose().is_contiguous());
  EXPECT_FALSE(array.slice(1, 0, 2).is_contiguous());
}

TEST(Array, ABatchOfOneIsLaidOutLikeAnyOther) {
  for (const std::int64_t batch : {1, 2}) {
    const Array flat = counting({batch, 2, 3}).transpose({0, 2, 1}).dup().reshape({batch, 6});
    EXPECT_EQ(values(flat.select(0, 0)), (Values{1, 4, 2, 5, 3, 6}));
  }
}

TEST(Array, DupPacksInEitherOrder) {
  const Array array = counting({2, 3});
  const Array copy = array.dup('f');
  EXPECT_EQ(Values(copy.data<double>(), copy.data<double>() + 6), (Values{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(copy.dup().order(), 'f');
  copy.at<double>({0, 0}) = 9;
  EXPECT_EQ(array.at<double>({0, 0}), 1);
}

TEST(Array, CastsBetweenEveryPairOfTypes) {
  const auto types = enum_values<DataType>();
  const auto numeric = std::span(types).first(static_cast<std::size_t>(Utf8));
  for (const DataType from : numeric) {
    for (const DataType to : numeric) {
      const double third = from == Bool || to == Bool ? 1 : 100;
      EXPECT_EQ(values(array_of({0, 1, 100}).cast(from).cast(to)), (Values{0, 1, third}));
    }
  }
}

TEST(Array, CastSaturatesAndRoundsToEven) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(values(array_of({-1e9, -1.9, 1.9, 1e9, std::nan("")}).cast(Int8)),
            (Values{-128, -1, 1, 127, 0}));
  EXPECT_EQ(values(array_of({2049, 2051, 65519, 65520, 0x1p-24, 0x1p-25}).cast(Float16)),
            (Values{2048, 2052, 65504, kInfinity, 0x1p-24, 0}));
  EXPECT_EQ(values(array_of({257, 259, -kInfinity}).cast(BFloat16)),
            (Values{256, 260, -kInfinity}));
  EXPECT_TRUE(std::isnan(values(array_of({std::nan("")}).cast(Float16))[0]));
}

TEST(Array, MigrateCopiesIntoTheCurrentWorkspace) {
  Workspace workspace;
  const Array heap = counting({2});
  EXPECT_EQ(heap.migrate().data(), heap.data());
  Scope cycle = workspace.enter();
  const Array inside = heap.migrate();
  EXPECT_EQ(inside.workspace(), &workspace);
  EXPECT_EQ(heap.leverage_to(workspace).data(), heap.data());
  EXPECT_EQ(inside.leverage_to(workspace).data(), inside.data());
  EXPECT_FALSE(inside.leverage().is_attached());
  cycle.close();
  EXPECT_EQ(inside.migrate().data(), inside.data());
  EXPECT_FALSE(inside.migrate(true).is_attached());
}

TEST(Array, IsNeverLeveragedIntoAClosedBumpWorkspace) {
  Workspace source;
  Workspace closed("closed", bump());
  const Scope cycle = source.enter();
  const Array array = counting({2});
  EXPECT_ERROR(array.leverage_to(closed), ScopeError, "'closed'", "not open");
  EXPECT_FALSE(array.leverage_or_detach(closed).is_attached());
}

TEST(Array, WrapsForeignElementsAndKeepsTheirOwner) {
  auto elements = std::make_shared<Values>(Values{1, 2, 3, 4, 5, 6});
  const std::weak_ptr<Values> watched = elements;
  EXPECT_EQ(Array::wrap(elements->data(), {2, 3}, {1, 2}, Float64, nullptr).order(), 'f');

  double* const last = &elements->back();
  Array row = Array::wrap(last, {2, 3}, {-3, -1}, Float64, std::move(elements)).select(0, 1);
  EXPECT_EQ(row.data<double>(), last - 3);
  EXPECT_EQ(values(row), (Values{3, 2, 1}));
  EXPECT_FALSE(row.is_attached());
  EXPECT_FALSE(watched.expired());
  row = {};
  EXPECT_TRUE(watched.expired());

  EXPECT_ERROR(Array::wrap(nullptr, {2}, {1}, Float64, nullptr), BadInput, "null");
  EXPECT_ERROR(Array::wrap(&row, {2}, {1, 1}, Int8, nullptr), BadInput, "one for each axis");
}

TEST(Array, BadInputIsNamedAndAllocatesNothing) {
  const Array array = counting({2, 3});
  Workspace workspace;
  const Scope cycle = workspace.enter();
  EXPECT_ERROR(Array::empty({-2}, Float32), BadInput, "negative");
  EXPECT_ERROR(Array::empty({std::int64_t{1} << 61}, Float64), BadInput, "overflows");
  EXPECT_ERROR(Array::empty({std::int64_t{1} << 55}, Float64), OutOfMemory, "cannot allocate");
  EXPECT_ERROR(Array::empty({2}, Utf8), BadInput, "UTF8");
  EXPECT_ERROR(array.data<float>(), BadInput, "FLOAT64[2, 3]", "FLOAT32");
  EXPECT_ERROR(array.at<double>({2, 0}), BadInput, "no index 2 on axis 0");
  EXPECT_ERROR(array.at<double>({0}), BadInput, "one for each axis");
  EXPECT_ERROR(array.slice(2, 0, 1), BadInput, "no axis 2");
  EXPECT_ERROR(array.slice(1, 2, 4), BadInput, "no slice from 2 to 4");
  EXPECT_ERROR(array.reshape({4}), BadInput, "6 elements");
  EXPECT_ERROR(array.slice(1, 0, 2).reshape({4}), BadInput, "dup()");
  EXPECT_ERROR(array.transpose({0, 0}), BadInput, "each axis once");
  EXPECT_ERROR(Array().data(), BadInput, "holds nothing");
  EXPECT_EQ(workspace.stats().peak_live_bytes, 0);
}

TEST(Array, WrappingRefusesAByteCountThatOverflows) {
  double element = 0;
  EXPECT_ERROR(Array::wrap(&element, {std::int64_t{1} << 62}, {0}, DataType::Float64, nullptr),
               std::invalid_argument, "overflows");
}

}  // namespace
}  // namespace tenure::test
