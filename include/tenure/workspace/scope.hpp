#pragma once

#include <tenure/base/api.h>

#include <cstddef>
#include <memory>

namespace tenure {
namespace detail {
class ScopeStack;
struct WorkspaceState;
}  // namespace detail

/// One entry in its thread's stack of scopes. The newest entry still open names the current
/// workspace, and entries may close in any order.
///
/// An open scope is moved and closed only on the thread that opened it; anything else aborts.
class TENURE_API Scope {
 public:
  /// A closed scope, to be assigned to.
  Scope() noexcept = default;
  Scope(Scope&& other) noexcept;
  /// Closes this scope, then takes over the other. The other is open by then, so
  /// `scope = ws.enter()` prolongs the cycle: `close` first to start a new one.
  Scope& operator=(Scope&& other) noexcept;
  ~Scope() { close(); }

  /// Ends the scope early; does nothing if it has ended. Never allocates.
  void close() noexcept;

 private:
  friend class detail::ScopeStack;
  enum class Kind : unsigned char { Closed, Entry, Loan };

  Kind kind_ = Kind::Closed;
  Scope* older_ = nullptr;
  std::shared_ptr<detail::WorkspaceState> workspace_;  // null in a scope-out
  std::size_t entry_ = 0;
};

/// Until the scope closes, this thread has no current workspace, so new arrays use the heap.
/// Open workspaces stay open.
[[nodiscard]] TENURE_API Scope scope_out() noexcept;

}  // namespace tenure
