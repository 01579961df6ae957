#include <tenure/layer/layer_workspace_mgr.hpp>
#include <tenure/workspace/label.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "array/array_access.hpp"
#include "layer/manager_state.hpp"
#include "workspace/recording/tag.hpp"
#include "workspace/scope_stack.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure {
namespace {

using detail::ArrayAccess;
using detail::index_of;
using detail::WorkspaceState;

WorkspaceState* state_of(const Workspace* workspace) noexcept {
  return workspace != nullptr ? &WorkspaceState::of(*workspace) : nullptr;
}

/// The one that was entered last and is still open, or null.
Workspace* newest_open(const std::vector<Workspace*>& workspaces) noexcept {
  const WorkspaceState* const open =
      detail::ScopeStack::newest_open(state_of(workspaces.front()), state_of(workspaces.back()));
  return open != nullptr ? open->handle.load() : nullptr;
}

/// Recording workspaces give their blocks this type for as long as the result lives.
Label tag_as(ArrayType type) {
  return {detail::this_thread_tag().label, detail::EnumNames<ArrayType>::kNames[index_of(type)]};
}

[[noreturn]] void fail(ArrayType type, const Workspace& workspace, std::string_view problem,
                       std::string_view message) {
  throw ScopeError(fmt::format("{}{}the workspace '{}' for {} {}", message,
                               message.empty() ? "" : ": ", workspace.name(), to_string(type),
                               problem));
}

}  // namespace

const LayerWorkspaceMgr::State::Binding& LayerWorkspaceMgr::State::binding(ArrayType type) const {
  const Binding& found = bindings[index_of(type)];
  if (!found.is_set) {
    throw ScopeError(
        fmt::format("this manager has no configuration for {}; give its builder with(), "
                    "no_workspace_for() or a default",
                    to_string(type)));
  }
  return found;
}

Workspace* LayerWorkspaceMgr::State::open_workspace(ArrayType type,
                                                    std::string_view message) const {
  const std::vector<Workspace*>& bound = binding(type).workspaces;
  if (bound.empty()) return nullptr;
  if (Workspace* const open = newest_open(bound)) return open;
  fail(type, *bound.front(), "is not open on this thread; enter() that type first", message);
}

Array LayerWorkspaceMgr::State::counted(ArrayType type, Array array) const {
  detail::Lease& block = ArrayAccess::live_lease(array);
  const auto& meter = bindings[index_of(type)].meter;
  meter->created(block.bytes);
  (block.keeper ? *block.keeper : block).observer = meter;
  return array;
}

Array LayerWorkspaceMgr::State::make(ArrayType type, DataType data_type, Dims shape, char order,
                                     detail::Contents contents, CallSite site) const {
  const Label tag = tag_as(type);
  return counted(type, ArrayAccess::make(state_of(open_workspace(type)), Context::current(), shape,
                                         data_type, order, contents, site));
}

Array LayerWorkspaceMgr::State::copy(ArrayType type, const Array& source, DataType data_type,
                                     char order, CallSite site) const {
  const Label tag = tag_as(type);
  return counted(type,
                 ArrayAccess::copy(state_of(open_workspace(type)), source, data_type, order, site));
}

LayerWorkspaceMgr::LayerWorkspaceMgr(std::unique_ptr<State> state) noexcept
    : state_(std::move(state)) {}
LayerWorkspaceMgr::LayerWorkspaceMgr(LayerWorkspaceMgr&& other) noexcept = default;
LayerWorkspaceMgr& LayerWorkspaceMgr::operator=(LayerWorkspaceMgr&& other) noexcept = default;
LayerWorkspaceMgr::~LayerWorkspaceMgr() = default;

Scope LayerWorkspaceMgr::enter(ArrayType type, CallSite site) {
  const std::vector<Workspace*>& bound = state_->binding(type).workspaces;
  if (bound.empty()) return scope_out();
  if (bound.size() == 1 || !bound.front()->is_open()) return bound.front()->enter(site);
  if (bound.back()->is_open()) {
    fail(type, *bound.front(), "and its alternate are both open; close the older scope first", {});
  }
  return bound.back()->enter(site);
}

Scope LayerWorkspaceMgr::borrow(ArrayType type) {
  Workspace* const open = state_->open_workspace(type);
  return open != nullptr ? open->borrow() : scope_out();
}

Array LayerWorkspaceMgr::create(ArrayType type, DataType data_type, Dims shape, char order,
                                CallSite site) {
  return state_->make(type, data_type, shape, order, detail::Contents::Zeros, site);
}

Array LayerWorkspaceMgr::create_uninitialized(ArrayType type, DataType data_type, Dims shape,
                                              char order, CallSite site) {
  return state_->make(type, data_type, shape, order, detail::Contents::Uninitialized, site);
}

Array LayerWorkspaceMgr::dup(ArrayType type, const Array& array, std::optional<char> order,
                             CallSite site) {
  return state_->copy(type, array, array.data_type(), order.value_or(array.order()), site);
}

Array LayerWorkspaceMgr::cast_to(ArrayType type, DataType data_type, const Array& array,
                                 bool dup_if_correct_type, CallSite site) {
  if (array.data_type() == data_type && !dup_if_correct_type) return leverage_to(type, array, site);
  return state_->copy(type, array, data_type, array.order(), site);
}

Array LayerWorkspaceMgr::leverage_to(ArrayType type, const Array& array, CallSite site) {
  if (!ArrayAccess::live_lease(array).is_attached) return array;
  const Workspace* const target = state_->open_workspace(type);
  if (target != nullptr && target == array.workspace()) return array;
  return state_->copy(type, array, array.data_type(), array.order(), site);
}

Array LayerWorkspaceMgr::validate_array_location(ArrayType type, const Array& array,
                                                 bool migrate_if_invalid, bool throw_if_detached,
                                                 CallSite site) {
  const std::vector<Workspace*>& bound = state_->binding(type).workspaces;
  const Workspace* const actual = array.workspace();
  if (ArrayAccess::live_lease(array).is_attached) {
    if (std::find(bound.begin(), bound.end(), actual) != bound.end()) return array;
    if (migrate_if_invalid) return leverage_to(type, array, site);
  } else {
    // Neither an array without elements nor one that bypassed its workspace can be attached.
    const bool could_be_attached =
        !bound.empty() && array.size() != 0 &&
        bound.front()->configuration().debug != DebugMode::BypassEverything;
    if (!throw_if_detached || !could_be_attached) return array;
  }

  const auto place = [](const Workspace* workspace) {
    return workspace != nullptr ? fmt::format("in the workspace '{}'", workspace->name())
                                : "on the heap";
  };
  throw ScopeError(fmt::format(
      "{} is {}, but {} belongs {}; make it with this manager, or copy it there with dup()",
      ArrayAccess::describe(array),
      array.is_attached() && actual == nullptr ? "in a workspace that has gone" : place(actual),
      to_string(type), place(workspace(type))));
}

void LayerWorkspaceMgr::assert_open(ArrayType type, std::string_view message) const {
  (void)state_->open_workspace(type, message);
}

void LayerWorkspaceMgr::assert_not_open(ArrayType type, std::string_view message) const {
  if (is_scoped_out(type) || !is_workspace_open(type)) return;
  fail(type, *workspace(type), "is still open; close its scope first", message);
}

void LayerWorkspaceMgr::assert_current_workspace(ArrayType type, std::string_view message) const {
  const Workspace* const open = state_->open_workspace(type, message);
  if (open == nullptr || open == Workspace::current()) return;
  fail(type, *open, "is open but not current; borrow() that type", message);
}

bool LayerWorkspaceMgr::has_configuration(ArrayType type) const {
  return state_->bindings[index_of(type)].is_set;
}

bool LayerWorkspaceMgr::is_scoped_out(ArrayType type) const {
  return has_configuration(type) && workspace(type) == nullptr;
}

bool LayerWorkspaceMgr::is_workspace_open(ArrayType type) const {
  const std::vector<Workspace*>& bound = state_->binding(type).workspaces;
  return bound.empty() || newest_open(bound) != nullptr;
}

Workspace* LayerWorkspaceMgr::workspace(ArrayType type) const {
  const std::vector<Workspace*>& bound = state_->bindings[index_of(type)].workspaces;
  if (bound.empty()) return nullptr;
  Workspace* const open = newest_open(bound);
  return open != nullptr ? open : bound.front();
}

std::optional<std::string> LayerWorkspaceMgr::workspace_name(ArrayType type) const {
  const Workspace* const bound = workspace(type);
  return bound != nullptr ? std::optional(bound->name()) : std::nullopt;
}

std::vector<Workspace*> LayerWorkspaceMgr::workspaces() const {
  std::vector<Workspace*> all;
  all.reserve(state_->workspaces.size());
  for (const auto& owned : state_->workspaces) all.push_back(owned.get());
  return all;
}

ArrayUsage LayerWorkspaceMgr::usage(ArrayType type) const {
  return state_->bindings[index_of(type)].meter->read();
}

ArrayUsage LayerWorkspaceMgr::usage() const { return state_->total->read(); }

}  // namespace tenure
