#include <tenure/adapters/onnxruntime.hpp>
#include <tenure/tenure.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include "support/errors.hpp"

extern "C" OrtStatus* serve_from_c(tenure_workspace*, OrtEnv*, OrtSessionOptions*);

namespace tenure::test {
namespace {

using testing::HasSubstr;

/// For x of n rows and 4 columns, it gives the sum of each row of the n by n matrix x x^T.
constexpr const char* kModel = TENURE_FIXTURES "/gram.onnx";
constexpr std::size_t kMebibyte = 1 << 20;

Ort::Value run_on_ones(Ort::Session& session, std::int64_t rows) {
  std::vector<float> ones(4 * rows, 1.0F);
  const std::array<std::int64_t, 2> shape{rows, 4};
  const Ort::Value input =
      Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                               ones.data(), ones.size(), shape.data(), shape.size());
  const char* const x = "x";
  const char* const y = "y";
  return std::move(session.Run(Ort::RunOptions(), &x, &input, 1, &y, 1).front());
}

float first_of(const Ort::Value& value) { return *value.GetTensorData<float>(); }

/// A process can lend only one workspace, so each test has its own, which ends as a program would.
template <class Test>
void in_own_process(Test test) {
  const auto run_and_exit = [&] {
    test();
    std::exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
  };
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(EXIT_SUCCESS), "");
}

Ort::Session served_session(const Workspace& workspace, Ort::Env& env) {
  Ort::SessionOptions options;
  serve_onnxruntime(workspace, env, options);
  return {env, kModel, options};
}

TEST(OnnxRuntime, RunPastTheLimitFailsWithOurMessageAndTheNextSucceeds) {
  in_own_process([] {
    const Workspace workspace("small", {.limit_bytes = 8 * kMebibyte});
    Ort::Env env;
    Ort::Session session = served_session(workspace, env);
    const std::size_t loaded = workspace.stats().live_bytes;

    EXPECT_ERROR(run_on_ones(session, 2048), Ort::Exception, "workspace 'small': cannot allocate");
    EXPECT_EQ(workspace.stats().live_bytes, loaded);
    EXPECT_EQ(first_of(run_on_ones(session, 1024)), 4096);
    EXPECT_GE(workspace.stats().peak_live_bytes, 4 * kMebibyte);
  });
}

TEST(OnnxRuntime, SessionOutlivesItsWorkspaceAndOutputOutlivesBoth) {
  in_own_process([] {
    Ort::Env env;
    std::optional session = served_session(Workspace("gone"), env);
    const Ort::Value output = run_on_ones(*session, 100);
    session.reset();
    EXPECT_TRUE(owns(output.GetTensorRawData()));
    EXPECT_EQ(first_of(output), 400);
  });
}

TEST(OnnxRuntime, ServesEverySessionAndEveryEnvironmentThatAsks) {
  in_own_process([] {
    const Workspace workspace;
    for (int environments = 0; environments < 2; ++environments) {
      Ort::Env env;
      for (int sessions = 0; sessions < 2; ++sessions) {
        Ort::Session served = served_session(workspace, env);
        EXPECT_TRUE(owns(run_on_ones(served, 8).GetTensorRawData()));
      }
      Ort::Session stock(env, kModel, Ort::SessionOptions());
      EXPECT_FALSE(owns(run_on_ones(stock, 8).GetTensorRawData()));
    }
  });
}

TEST(OnnxRuntime, RefusesABumpWorkspaceAndASecondOne) {
  in_own_process([] {
    Ort::Env env;
    EXPECT_ERROR(served_session(Workspace("bump", {.placement = BumpOptions()}), env),
                 std::invalid_argument, "use an adaptive one");
    served_session(Workspace("first"), env);
    EXPECT_ERROR(served_session(Workspace("second"), env), std::invalid_argument,
                 "an earlier workspace, 'first'");
  });
}

TEST(OnnxRuntime, CGetsTheSameWithAStatus) {
  in_own_process([] {
    tenure_workspace* workspace = nullptr;
    ASSERT_EQ(tenure_workspace_create("c", kMebibyte, &workspace), TENURE_OK);
    Ort::Env env;
    Ort::SessionOptions options;
    EXPECT_THAT(Ort::Status(serve_from_c(nullptr, env, options)).GetErrorMessage(),
                HasSubstr("`workspace` is null"));
    EXPECT_THAT(Ort::Status(serve_from_c(workspace, nullptr, options)).GetErrorMessage(),
                HasSubstr("`env` or `options` is null"));
    ASSERT_EQ(serve_from_c(workspace, env, options), nullptr);
    tenure_workspace_destroy(workspace);

    Ort::Session session(env, kModel, options);
    EXPECT_ERROR(run_on_ones(session, 1024), Ort::Exception, "workspace 'c': cannot allocate");
    EXPECT_TRUE(owns(run_on_ones(session, 8).GetTensorRawData()));
  });
}

}  // namespace
}  // namespace tenure::test
