#include <tenure/layer/layer_workspace_mgr.hpp>

#include <fmt/format.h>

#include <map>
#include <stdexcept>
#include <utility>

#include "layer/manager_state.hpp"

namespace tenure {

using Builder = LayerWorkspaceMgr::Builder;

Builder LayerWorkspaceMgr::builder() { return {}; }

Builder& Builder::with(ArrayType type, const std::string& workspace_name,
                       const WorkspaceConfiguration& configuration) {
  return choose(type, {{workspace_name}, configuration});
}

Builder& Builder::with_alternating(ArrayType type, const std::string& first_name,
                                   const std::string& second_name,
                                   const WorkspaceConfiguration& configuration) {
  if (first_name == second_name) {
    throw std::invalid_argument(
        fmt::format("{} cannot alternate between '{}' and itself; give two different names",
                    to_string(type), first_name));
  }
  return choose(type, {{first_name, second_name}, configuration});
}

Builder& Builder::no_workspace_for(ArrayType type) { return choose(type, {}); }

Builder& Builder::default_workspace(const std::string& workspace_name,
                                    const WorkspaceConfiguration& configuration) {
  return fill({{workspace_name}, configuration});
}

Builder& Builder::default_no_workspace() { return fill({}); }

Builder& Builder::choose(ArrayType type, Choice choice) {
  choices_[detail::index_of(type)] = std::move(choice);
  return *this;
}

Builder& Builder::fill(const Choice& choice) {
  for (auto& slot : choices_) {
    if (!slot) slot = choice;
  }
  return *this;
}

LayerWorkspaceMgr Builder::build() const {
  // All the names are checked before any workspace is made, and so before any file is.
  std::map<std::string, ArrayType> first_user;
  for (const ArrayType type : enum_values<ArrayType>()) {
    const auto& choice = choices_[detail::index_of(type)];
    if (!choice) continue;
    for (const std::string& name : choice->names) {
      const ArrayType first = first_user.emplace(name, type).first->second;
      if (choices_[detail::index_of(first)]->configuration == choice->configuration) continue;
      throw std::invalid_argument(fmt::format(
          "the workspace '{}' has one configuration for {} and another for {}; give them the same "
          "configuration, or different names",
          name, to_string(first), to_string(type)));
    }
  }

  auto state = std::make_unique<State>();
  std::map<std::string, Workspace*> by_name;
  for (std::size_t type = 0; type < choices_.size(); ++type) {
    State::Binding& binding = state->bindings[type];
    binding.meter = std::make_shared<detail::UsageMeter>(state->total);
    binding.is_set = choices_[type].has_value();
    if (!binding.is_set) continue;
    for (const std::string& name : choices_[type]->names) {
      Workspace*& workspace = by_name[name];
      if (workspace == nullptr) {
        state->workspaces.push_back(
            std::make_unique<Workspace>(name, choices_[type]->configuration));
        workspace = state->workspaces.back().get();
      }
      binding.workspaces.push_back(workspace);
    }
  }
  return LayerWorkspaceMgr(std::move(state));
}

}  // namespace tenure
