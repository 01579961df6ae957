#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "comparison/comparison.hpp"
#include "engine/loss.hpp"
#include "models.hpp"
#include "samples.hpp"
#include "support/errors.hpp"
#include "support/workspaces.hpp"
#include "training.hpp"

namespace train::test {
namespace {

using tenure::LocationPolicy;

/// Scrambled values in (-1, 1). Up to 101 of them keep 0.019 apart and 0.004 from zero, so a small
/// nudge crosses no kink of MaxPool or Relu.
Array scrambled(tenure::Dims shape) {
  Array array = persistent_zeros(shape);
  int next = 0;
  for (float& value : floats(array)) {
    next = (next + 37) % 101;
    value = (static_cast<float>(next) - 50.25F) / 51;
  }
  return array;
}

void expect_gradient(const Array& values, const Array& grad, const std::function<double()>& loss) {
  constexpr float kNudge = 0.004F;
  ASSERT_TRUE(std::equal(values.shape().begin(), values.shape().end(), grad.shape().begin(),
                         grad.shape().end()));
  for (std::size_t i = 0; i < floats(values).size(); ++i) {
    float& value = floats(values)[i];
    const float original = value;
    value = original + kNudge;
    const double above = loss();
    value = original - kNudge;
    const double below = loss();
    value = original;
    ASSERT_NEAR(floats(grad)[i], (above - below) / (2 * kNudge), 0.001) << "at element " << i;
  }
}

/// Checks the gradients of a weighted sum of the layer's outputs, for one example and for several.
void expect_gradients(Layer&& layer, std::vector<std::int64_t> shape) {
  auto mgr = LayerWorkspaceMgr::no_workspaces();
  shape.insert(shape.begin(), 0);
  for (const std::int64_t batch : {1, 3}) {
    SCOPED_TRACE(batch);
    shape.front() = batch;
    const Array input = scrambled(shape);
    const Array output_grad = scrambled(layer.forward(input, Mode::Training, mgr).shape());
    const Array input_grad = layer.backward(output_grad, /*needs_input_grad=*/true, mgr);
    const auto loss = [&] {
      const Array output = layer.forward(input, Mode::Inference, mgr);
      const std::span<float> values = floats(output);
      return std::inner_product(values.begin(), values.end(), output_grad.data<float>(), 0.0);
    };
    expect_gradient(input, input_grad, loss);
    for (const Parameter& parameter : layer.parameters()) {
      expect_gradient(parameter.value, parameter.grad, loss);
    }
  }
}

TEST(FiniteDifferences, AgreeWithConvolution) {
  expect_gradients(Convolution(1, 4), {4, 5, 1});
  expect_gradients(Convolution(5, 3), {4, 3, 5});
}

TEST(FiniteDifferences, AgreeWithMaxPool) {
  expect_gradients(MaxPool(), {4, 6, 2});
  expect_gradients(MaxPool(), {5, 3, 2});
}

TEST(FiniteDifferences, AgreeWithRelu) { expect_gradients(Relu(), {3, 7}); }

TEST(FiniteDifferences, AgreeWithDense) { expect_gradients(Dense(12, 5), {2, 3, 2}); }

TEST(FiniteDifferences, AgreeWithLstm) { expect_gradients(Lstm(3, 5), {4, 3, 1}); }

TEST(FiniteDifferences, AgreeWithTheLoss) {
  auto mgr = LayerWorkspaceMgr::no_workspaces();
  const Examples examples = marked_examples(3);
  const Batch batch{&examples, {2, 0, 1}};
  const Array scores = scrambled({3, kClasses});
  expect_gradient(scores, softmax_cross_entropy(scores, batch, mgr).grad,
                  [&] { return softmax_cross_entropy(scores, batch, mgr).value; });
}

TEST(CrossEntropy, OfEqualScoresIsTheLogOfTheClassesHoweverLargeTheyAre) {
  auto mgr = LayerWorkspaceMgr::no_workspaces();
  const Examples examples = marked_examples(2);
  const Array scores = persistent_zeros({2, kClasses});
  std::fill_n(scores.data<float>(), scores.size(), 500.0F);
  EXPECT_NEAR(softmax_cross_entropy(scores, {&examples, {0, 1}}, mgr).value, std::log(10.0), 1e-4);
}

TEST(AdamOptimiser, MovesByTheLearningRateUnderASteadyGradientOfAnySize) {
  auto mgr = LayerWorkspaceMgr::no_workspaces();
  const Parameter parameter({2});
  floats(parameter.grad)[0] = 100;
  floats(parameter.grad)[1] = -0.01F;
  Adam adam;
  adam.add(parameter);
  for (int update = 0; update < 3; ++update) adam.update(0.5F, mgr);
  EXPECT_NEAR(floats(parameter.value)[0], -1.5, 1e-4);
  EXPECT_NEAR(floats(parameter.value)[1], 1.5, 1e-4);
}

TEST(Networks, UseAllNineArrayTypesBetweenThemAndHoldNoneAfterAStep) {
  const Examples examples = marked_examples(4);
  auto mgr = LayerWorkspaceMgr::for_training();
  for (const Model& model : {kCnn, kLstm}) {
    Network network = model.build(examples);
    network.train({&examples, {0, 1, 2, 3}}, 0.01F, mgr);
    EXPECT_EQ(mgr.usage().live_bytes, 0) << model.name;
  }
  for (const ArrayType type : tenure::enum_values<ArrayType>()) {
    EXPECT_GT(mgr.usage(type).created_bytes, 0) << to_string(type);
  }
}

TEST(LossComparison, NamesTheStepThatDiffersByOneBit) {
  Comparison comparison{{{Setup::Heap, 2}, {Setup::Bump, 2}, {Setup::Adaptive, 2}}};
  require_identical_losses(comparison);
  comparison[2].losses[5] = -0.0F;
  EXPECT_ERROR(require_identical_losses(comparison), std::runtime_error, "step 6", "adaptive");
}

class EachNetwork : public testing::TestWithParam<int> {
 protected:
  const Model& model = GetParam() == 0 ? kCnn : kLstm;
};

INSTANTIATE_TEST_SUITE_P(, EachNetwork, testing::Values(0, 1),
                         [](const auto& test) { return test.param == 0 ? "Cnn" : "Lstm"; });

TEST_P(EachNetwork, LearnsToLabelImagesThatItHasNotSeen) {
  const Options options{.epochs = 3, .batch_size = 32};
  const Examples unseen = marked_examples(100, 2);
  Network untrained = model.build(unseen);
  Network trained = fit(model, marked_examples(1000), options);
  EXPECT_LT(accuracy(untrained, unseen, options), 40);
  EXPECT_GT(accuracy(trained, unseen, options), 95);
}

TEST_P(EachNetwork, HasTheSameLossesAndFloorInEverySetUpInRamAndInFiles) {
  const Examples examples = marked_examples(50);
  const Measurement heap = measure(Setup::Heap, model, examples, {.batch_size = 8});
  ASSERT_LT(heap.losses[heap.steps() - 1], heap.losses[0]);
  for (const auto setup : {Setup::Bump, Setup::Adaptive}) {
    for (const LocationPolicy location : tenure::enum_values<LocationPolicy>()) {
      SCOPED_TRACE(std::string(name_of(setup)) + " in " + to_string(location));
      const auto other = measure(setup, model, examples, {.batch_size = 8, .location = location});
      EXPECT_EQ(other.losses, heap.losses);
      EXPECT_EQ(other.floor_bytes, heap.floor_bytes);
    }
  }
}

TEST_P(EachNetwork, KeepsItsSetUpWhenMovedToFiles) {
  const Examples examples = marked_examples(2);
  for (const auto setup : kSetups) {
    LayerWorkspaceMgr in_ram = manager_in_ram(setup);
    model.build(examples).train({&examples, {0, 1}}, 0, in_ram);
    const LayerWorkspaceMgr in_files = manager_in_files(in_ram);
    EXPECT_EQ(in_files.workspaces().size(), in_ram.workspaces().size());
    for (const tenure::Workspace* workspace : in_files.workspaces()) {
      EXPECT_EQ(workspace->configuration().location, LocationPolicy::Mmap);
    }
  }
}

TEST_P(EachNetwork, InfersTheSameInBumpWorkspaces) {
  const Examples examples = marked_examples(200);
  Network network = fit(model, examples, {.epochs = 1, .batch_size = 32});
  auto heap = LayerWorkspaceMgr::no_workspaces();
  auto bump = LayerWorkspaceMgr::for_inference({.placement = tenure::BumpOptions{}});
  for (const Batch& batch : shuffled_batches(examples, 64, 0)) {
    EXPECT_EQ(network.count_correct(batch, bump), network.count_correct(batch, heap));
  }
}

TEST_P(EachNetwork, StaysNearItsFloorAndTakesNoColdPageOnceWarm) {
  constexpr std::size_t kCount = 128;
  constexpr std::size_t kSide = 28;
  const Examples examples{kSide, kSide, std::vector<std::uint8_t>(kCount * kSide * kSide, 99),
                          std::vector<std::uint8_t>(kCount)};
  const Batch batch = shuffled_batches(examples, kCount, 0).front();
  Network network = model.build(examples);
  auto mgr = LayerWorkspaceMgr::for_training({.keep_warm = tenure::test::kForEver});
  const auto after_steps = [&](int steps) {
    for (int step = 0; step < steps; ++step) network.train(batch, 0.001F, mgr);
    return mgr.workspace(ArrayType::Input)->stats();
  };
  const tenure::WorkspaceStats warm = after_steps(2);
  const tenure::WorkspaceStats later = after_steps(2);

  EXPECT_EQ(later.cycles, 4);
  EXPECT_EQ(later.pages_committed, warm.pages_committed);
  EXPECT_LE(later.resident_bytes, mgr.usage().peak_live_bytes * 105 / 100 + (std::size_t{8} << 20));
}

}  // namespace
}  // namespace train::test
