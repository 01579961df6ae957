#pragma once

#include <tenure/base/call_site.hpp>
#include <tenure/workspace/scope.hpp>

namespace tenure::detail {

/// This thread's open scopes, newest first. The Scope objects are the links, so the stack needs no
/// memory of its own and leaves nothing behind when a thread ends.
class ScopeStack {
 public:
  static Scope enter(WorkspaceState& workspace, CallSite site);
  /// Makes `workspace`, or none, current without entering it.
  static Scope lend(WorkspaceState* workspace) noexcept;

  static void close(Scope& scope) noexcept;
  /// Puts the closed scope `to` in the place of the open scope `from`.
  static void transfer(Scope& from, Scope& to) noexcept;

  static WorkspaceState* current() noexcept;
  /// Whether this thread has no open scope, not even one that scopes out.
  static bool is_empty() noexcept { return newest == nullptr; }
  /// The workspace that was current before the current one, or null.
  static WorkspaceState* previous() noexcept;

  /// Of the two, the one that was entered last and is still open, or null.
  static const WorkspaceState* newest_open(const WorkspaceState* one,
                                           const WorkspaceState* other) noexcept;

  /// The number of this thread's cycle in the workspace, or null if it has not entered it.
  static const std::size_t* entry_in(const WorkspaceState& workspace) noexcept {
    for (const Scope* scope = newest; scope != nullptr; scope = scope->older_) {
      if (scope->kind_ == Scope::Kind::Entry && scope->workspace_.get() == &workspace) {
        return &scope->entry_;
      }
    }
    return nullptr;
  }

 private:
  static Scope push(Scope::Kind kind, WorkspaceState* workspace, std::size_t entry) noexcept;
  static Scope*& link_to(const Scope& scope) noexcept;

  [[gnu::tls_model("initial-exec")]] static constinit thread_local Scope* newest;
};

}  // namespace tenure::detail
