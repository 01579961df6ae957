#pragma once

#include <string>
#include <vector>

#include "replay/script.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {

/// Replays one of the recorded PyTorch loops.
struct RecordedLoop {
  explicit RecordedLoop(const std::string& name, const WorkspaceConfiguration& configuration = {})
      : script(read_trace(TENURE_FIXTURES "/../../bench/traces/" + name + ".csv")) {
    Workspace workspace(name, configuration);
    const bool is_on_gpu = configuration.context == Context("gpu");
    std::vector<void*> blocks(script.events.size());
    Scope cycle;
    for (const replay::Event& event : script.events) {
      if (event.kind == replay::Event::Kind::Allocate) {
        blocks[event.block] =
            is_on_gpu ? workspace.allocate(event.bytes) : allocate_touched(workspace, event.bytes);
      } else if (event.kind == replay::Event::Kind::Free) {
        deallocate(std::exchange(blocks[event.block], nullptr));
      } else {
        cycle.close();
        if (workspace.stats().cycles == script.cycles / 2) half_way = workspace.stats();
        cycle = workspace.enter();
      }
      end = workspace.stats();
      peak = std::max(peak, end.resident_bytes);
      if (half_way.cycles != 0) late_peak = std::max(late_peak, end.resident_bytes);
    }
    std::for_each(blocks.begin(), blocks.end(), deallocate);
  }

  replay::Script script;
  WorkspaceStats half_way;
  WorkspaceStats end;
  std::size_t peak = 0;
  std::size_t late_peak = 0;
};

}  // namespace tenure::test
