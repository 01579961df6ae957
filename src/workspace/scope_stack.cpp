#include "workspace/scope_stack.hpp"

#include <utility>

#include "base/fatal.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure {
namespace detail {

constinit thread_local Scope* ScopeStack::newest = nullptr;

Scope ScopeStack::enter(WorkspaceState& workspace, CallSite site) {
  const std::size_t* const held = entry_in(workspace);
  return push(Scope::Kind::Entry, &workspace,
              held != nullptr ? *held : workspace.placement->enter(site));
}

Scope ScopeStack::lend(WorkspaceState* workspace) noexcept {
  return push(Scope::Kind::Loan, workspace, 0);
}

Scope ScopeStack::push(Scope::Kind kind, WorkspaceState* workspace, std::size_t entry) noexcept {
  Scope scope;
  scope.kind_ = kind;
  scope.entry_ = entry;
  if (workspace != nullptr) scope.workspace_ = workspace->weak_from_this().lock();
  scope.older_ = std::exchange(newest, &scope);
  return scope;  // moving a Scope relinks it
}

void ScopeStack::close(Scope& scope) noexcept {
  link_to(scope) = scope.older_;
  const std::shared_ptr<WorkspaceState> workspace = std::move(scope.workspace_);
  const bool was_entry = std::exchange(scope.kind_, Scope::Kind::Closed) == Scope::Kind::Entry;
  if (was_entry && entry_in(*workspace) == nullptr) workspace->leave(scope.entry_);
}

void ScopeStack::transfer(Scope& from, Scope& to) noexcept {
  link_to(from) = &to;
  to.kind_ = std::exchange(from.kind_, Scope::Kind::Closed);
  to.older_ = from.older_;
  to.workspace_ = std::move(from.workspace_);
  to.entry_ = from.entry_;
}

Scope*& ScopeStack::link_to(const Scope& scope) noexcept {
  for (Scope** link = &newest; *link != nullptr; link = &(*link)->older_) {
    if (*link == &scope) return *link;
  }
  // Its own thread may be using the workspace at this moment, so there is no safe way on.
  abort_because(
      "tenure: a Scope was moved or closed on another thread than the one that opened it; "
      "enter the workspace on each thread that uses it");
}

WorkspaceState* ScopeStack::current() noexcept {
  return newest != nullptr ? newest->workspace_.get() : nullptr;
}

WorkspaceState* ScopeStack::previous() noexcept {
  const WorkspaceState* const now = current();
  if (now == nullptr) return nullptr;
  const Scope* scope = newest;
  while (scope != nullptr && scope->workspace_.get() == now) scope = scope->older_;
  return scope != nullptr ? scope->workspace_.get() : nullptr;
}

const WorkspaceState* ScopeStack::newest_open(const WorkspaceState* one,
                                              const WorkspaceState* other) noexcept {
  for (const Scope* scope = newest; scope != nullptr; scope = scope->older_) {
    const WorkspaceState* const workspace = scope->workspace_.get();
    if (scope->kind_ == Scope::Kind::Entry && (workspace == one || workspace == other)) {
      return workspace;
    }
  }
  return nullptr;
}

}  // namespace detail

Scope::Scope(Scope&& other) noexcept {
  if (other.kind_ != Kind::Closed) detail::ScopeStack::transfer(other, *this);
}

Scope& Scope::operator=(Scope&& other) noexcept {
  if (this == &other) return *this;
  close();
  if (other.kind_ != Kind::Closed) detail::ScopeStack::transfer(other, *this);
  return *this;
}

void Scope::close() noexcept {
  if (kind_ != Kind::Closed) detail::ScopeStack::close(*this);
}

Scope scope_out() noexcept { return detail::ScopeStack::lend(nullptr); }

}  // namespace tenure
