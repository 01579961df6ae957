#pragma once

#include <tenure/base/api.h>
#include <tenure/base/call_site.hpp>
#include <tenure/base/errors.hpp>
#include <tenure/device/gpu.hpp>
#include <tenure/trace/summary.hpp>
#include <tenure/trace/trace.hpp>
#include <tenure/workspace/bump_cursor.hpp>
#include <tenure/workspace/configuration.hpp>
#include <tenure/workspace/scope.hpp>
#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <memory>
#include <string>

namespace tenure {

/// Learns what a loop needs, and serves it from memory that stays warm.
///
/// Any number of threads may use an adaptive workspace at once, and its blocks are valid until they
/// are freed, even after the workspace has gone. A bump workspace is open on one thread at a time.
class TENURE_API Workspace {
 public:
  /// Adaptive, in RAM, on the current Context.
  Workspace();

  /// The name appears in errors. Settings that contradict each other throw std::invalid_argument,
  /// and a file that cannot be opened, locked or grown throws std::system_error.
  explicit Workspace(std::string name, const WorkspaceConfiguration& configuration = {});

  /// Scopes and blocks follow the move. The source may then only be assigned to or destroyed.
  Workspace(Workspace&& other) noexcept;
  Workspace& operator=(Workspace&& other) noexcept;

  /// Gives back at once all that no open scope or live block needs, and the rest as they go.
  ~Workspace();

  /// The workspace of this thread's newest open scope, or null.
  [[nodiscard]] static Workspace* current() noexcept;

  /// Makes this the current workspace. A cycle runs from a thread's first entry until it has closed
  /// them all, so entering again never rewinds. Throws ScopeError if this is a bump workspace that
  /// is open on another thread.
  [[nodiscard]] Scope enter(CallSite site = CallSite::here());

  /// Makes this the current workspace without starting or prolonging a cycle. Throws ScopeError if
  /// this is a bump workspace that is not open on this thread.
  [[nodiscard]] Scope borrow();

  /// Uninitialised bytes at the configured alignment; null for zero bytes.
  ///
  /// Throws OutOfMemory, std::system_error for a full disk or a missing device, or ScopeError if
  /// this is a bump workspace that is not open on this thread. Live blocks are never affected.
  [[nodiscard]] void* allocate(std::size_t bytes) {
    if (void* const block = cursor_->try_advance(bytes)) return block;
    return allocate(bytes, 1);
  }

  /// The same, aligned to at least `alignment`: a power of two, up to 2 MiB.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment);

  /// The same, filled with zeros. An adaptive workspace does not touch pages that it knows to be
  /// zero, so those cost nothing until they are used.
  [[nodiscard]] void* allocate_zeroed(std::size_t bytes, std::size_t alignment = 1);

  /// The same as tenure::deallocate.
  void deallocate(void* block);

  /// Sizes a bump buffer from the peak so far, without waiting for its learning policy. While the
  /// workspace is open, that takes effect at the next entry. An adaptive workspace needs no call.
  void initialize();

  /// Gives idle pages back to the system now.
  void trim() noexcept;

  [[nodiscard]] WorkspaceStats stats() const;

  /// Its memory beside the rest of the process's, which it reads from the kernel.
  [[nodiscard]] Summary summary() const;

  /// The blocks of the last 32 cycles and the running one, and all that are live, oldest first;
  /// docs/reports.md has the details. Throws ScopeError unless the configuration has `record`.
  [[nodiscard]] Trace trace() const;

  [[nodiscard]] const std::string& name() const noexcept;
  /// As given, with the context and the debug mode filled in.
  [[nodiscard]] const WorkspaceConfiguration& configuration() const noexcept;
  /// Whether this thread has entered it and not yet left.
  [[nodiscard]] bool is_open() const noexcept;

 private:
  friend struct detail::WorkspaceState;

  std::shared_ptr<detail::WorkspaceState> state_;
  detail::BumpCursor* cursor_ = nullptr;  // in state_
};

/// Frees a block of any workspace, from any thread. Null, and a bump block whose scope is open, are
/// ignored, and one whose scope has ended may be. Any other address that is not a live block throws
/// std::invalid_argument.
TENURE_API void deallocate(void* block);

/// Changes the size of a live block of an adaptive workspace, keeps its bytes up to the smaller
/// size, and returns its address, at the configured alignment. It stays in its workspace, even one
/// that has gone. In RAM a large block grows in place, or its pages move without being copied.
/// Any other may be copied, and then counts twice towards `limit_bytes` for a moment.
///
/// A null block comes from the current workspace, and zero bytes free the block and give null.
/// Throws as `allocate` and `deallocate` do, and the block is then as it was.
[[nodiscard]] TENURE_API void* reallocate(void* block, std::size_t bytes);

/// The bytes that were asked for, or 0 if no live block of an adaptive workspace starts there.
/// Do not ask about one that a PagedBlock has taken over.
[[nodiscard]] TENURE_API std::size_t block_size(const void* block) noexcept;

/// Says that work on a further stream uses the block around `address`, so that after the block is
/// freed, its reuse waits for what that stream had queued by then. A pinned block needs this for
/// every stream. Other RAM, and an array on the heap, need nothing and are ignored.
///
/// Throws ScopeError for a bump block, and for a stream that is being captured or is another GPU's.
TENURE_API void record_stream(const void* address, Stream stream);

/// Trims every workspace on a context, as MXNet's `empty_cache` does.
TENURE_API void empty_cache(Context context);

/// Whether the address lies in memory that some workspace manages.
[[nodiscard]] TENURE_API bool owns(const void* address) noexcept;

}  // namespace tenure
