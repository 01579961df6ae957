#include <tenure/workspace/host_recording.hpp>

#include "workspace/recording/recorder.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::detail {

void survey_holders(const Workspace& workspace, Survey when,
                    const std::function<HeldArrays()>& find) {
  if (const auto& recorder = WorkspaceState::of(workspace).recorder) recorder->survey(when, find);
}

}  // namespace tenure::detail
