// The managers that most engines want. The bump workspaces carry DL4J's names.

#include <tenure/layer/layer_workspace_mgr.hpp>

#include <stdexcept>

namespace tenure {
namespace {

constexpr const char* kLayerScratch = "WS_LAYER_WORKING_MEM";
constexpr const char* kTimeStepScratch = "WS_RNN_LOOP_WORKING_MEM";
constexpr const char* kAllLayers = "WS_ALL_LAYERS_ACT";
constexpr const char* kOddLayers = "WS_LAYER_ACT_1";
constexpr const char* kEvenLayers = "WS_LAYER_ACT_2";

bool needs_several_workspaces(const WorkspaceConfiguration& configuration) {
  if (std::holds_alternative<AdaptiveOptions>(configuration.placement)) return false;
  if (!configuration.file.empty()) {
    throw std::invalid_argument(
        "DL4J's arrangement has several bump workspaces, which cannot share one named file; leave "
        "`file` empty, or name a file for each with the builder");
  }
  return true;
}

}  // namespace

LayerWorkspaceMgr LayerWorkspaceMgr::no_workspaces() {
  return builder().default_no_workspace().build();
}

LayerWorkspaceMgr LayerWorkspaceMgr::for_training(const WorkspaceConfiguration& configuration) {
  if (!needs_several_workspaces(configuration)) {
    return builder().default_workspace("training", configuration).build();
  }
  return builder()
      .with(ArrayType::Input, kAllLayers, configuration)
      .with(ArrayType::Activations, kAllLayers, configuration)
      .with(ArrayType::FfCache, kAllLayers, configuration)
      .with_alternating(ArrayType::ActivationGrad, kOddLayers, kEvenLayers, configuration)
      .with(ArrayType::RnnFfLoopWorkingMem, kTimeStepScratch, configuration)
      .with(ArrayType::RnnBpLoopWorkingMem, kTimeStepScratch, configuration)
      .default_workspace(kLayerScratch, configuration)
      .build();
}

LayerWorkspaceMgr LayerWorkspaceMgr::for_inference(const WorkspaceConfiguration& configuration) {
  Builder plan;
  if (needs_several_workspaces(configuration)) {
    plan.with_alternating(ArrayType::Input, kOddLayers, kEvenLayers, configuration)
        .with_alternating(ArrayType::Activations, kOddLayers, kEvenLayers, configuration)
        .with(ArrayType::FfWorkingMem, kLayerScratch, configuration)
        .with(ArrayType::RnnFfLoopWorkingMem, kTimeStepScratch, configuration);
  } else {
    for (const ArrayType type : {ArrayType::Input, ArrayType::Activations, ArrayType::FfWorkingMem,
                                 ArrayType::RnnFfLoopWorkingMem}) {
      plan.with(type, "inference", configuration);
    }
  }
  return plan.build();
}

}  // namespace tenure
