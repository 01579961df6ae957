#include <tenure/workspace/host_recording.hpp>

#include <algorithm>

#include "device/machine.hpp"
#include "workspace/recording/child_processes.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::detail {

void survey_holders(const Workspace& workspace, Survey when,
                    const std::function<HeldArrays()>& find) {
  if (const auto& recorder = WorkspaceState::of(workspace).recorder) recorder->survey(when, find);
}

std::size_t peak_process_bytes() noexcept { return process_memory().peak_bytes; }

void overlook_children_of(const std::function<void()>& work) {
  // Work that fails has had its children too.
  struct Overlooker {
    std::size_t before = faults_of_ended_children();
    ~Overlooker() { overlook_faults(std::max(faults_of_ended_children(), before) - before); }
  };
  const Overlooker overlooker;
  work();
}

}  // namespace tenure::detail
