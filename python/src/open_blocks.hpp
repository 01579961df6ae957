#pragma once

#include <tenure/workspace/workspace.hpp>

#include <memory>
#include <vector>

namespace tenure::python {

/// One thread's open `with` blocks, and the scopes that stand for them.
///
/// The blocks of coroutines overlap and may never all be closed at once, so they cannot each hold a
/// scope: no cycle would ever end. The thread holds one scope per workspace instead, and renews it
/// whenever a task leaves its outermost block.
class OpenBlocks {
 public:
  /// Tells apart the coroutines that take turns on a thread.
  using Task = const void*;

  static OpenBlocks& of_this_thread();

  /// A null workspace scopes out.
  void enter(const std::shared_ptr<Workspace>& workspace, Task task);
  /// Throws ScopeError if this thread has no such block.
  void exit(Workspace* workspace, Task task);

  /// Starts the next cycle. If the workspace is not open, it stays open until `leave`. With
  /// `is_outermost` it is opened around the other blocks, so that they go on serving.
  void step(const std::shared_ptr<Workspace>& workspace, Task task, bool is_outermost);
  /// Does nothing unless `step` opened the workspace.
  void leave(Workspace* workspace);

  [[nodiscard]] bool empty() const noexcept { return blocks_.empty(); }

 private:
  struct Block {
    Workspace* workspace;
    Task task;
    bool is_from_step;
  };
  /// The one scope that stands for all of this thread's blocks in a workspace.
  struct Entry {
    std::shared_ptr<Workspace> workspace;
    Scope scope;
  };

  void open(const std::shared_ptr<Workspace>& workspace, Task task, bool is_from_step,
            std::vector<Block>::iterator before);
  void close(std::vector<Block>::iterator block);
  std::vector<Entry>::iterator entry_in(const Workspace* workspace);
  static void renew(Entry& entry);
  void make_newest_current();

  std::vector<Block> blocks_;  // oldest first
  std::vector<Entry> entries_;
  Scope current_;
};

}  // namespace tenure::python
