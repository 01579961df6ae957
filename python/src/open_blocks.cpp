#include "open_blocks.hpp"

#include <algorithm>

namespace tenure::python {

OpenBlocks& OpenBlocks::of_this_thread() {
  static thread_local OpenBlocks blocks;
  return blocks;
}

void OpenBlocks::enter(const std::shared_ptr<Workspace>& workspace, Task task) {
  open(workspace, task, false, blocks_.end());
}

void OpenBlocks::exit(Workspace* workspace, Task task) {
  // Another task may finish a block, as when the event loop finalises an asynchronous generator.
  for (const bool of_any_task : {false, true}) {
    const auto newest = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& block) {
      return block.workspace == workspace && !block.is_from_step &&
             (of_any_task || block.task == task);
    });
    if (newest != blocks_.rend()) return close(std::prev(newest.base()));
  }
  throw ScopeError(
      "this `with` block was not entered on this thread; end it on the thread that began it");
}

void OpenBlocks::step(const std::shared_ptr<Workspace>& workspace, Task task, bool is_outermost) {
  const auto entry = entry_in(workspace.get());
  if (entry == entries_.end()) {
    return open(workspace, task, true, is_outermost ? blocks_.begin() : blocks_.end());
  }
  renew(*entry);
  make_newest_current();
}

void OpenBlocks::leave(Workspace* workspace) {
  const auto found = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& block) {
    return block.workspace == workspace && block.is_from_step;
  });
  if (found != blocks_.end()) close(found);
}

void OpenBlocks::open(const std::shared_ptr<Workspace>& workspace, Task task, bool is_from_step,
                      std::vector<Block>::iterator before) {
  if (workspace && entry_in(workspace.get()) == entries_.end()) {
    entries_.push_back({workspace, workspace->enter()});
  }
  blocks_.insert(before, {workspace.get(), task, is_from_step});
  make_newest_current();
}

void OpenBlocks::close(std::vector<Block>::iterator block) {
  const Block closed = *block;
  blocks_.erase(block);
  if (const auto entry = entry_in(closed.workspace); entry != entries_.end()) {
    const auto shares_workspace = [&](const Block& other) {
      return other.workspace == closed.workspace;
    };
    const auto encloses = [&](const Block& other) {
      return shares_workspace(other) && other.task == closed.task;
    };
    if (std::none_of(blocks_.begin(), blocks_.end(), shares_workspace)) {
      entries_.erase(entry);
    } else if (std::none_of(blocks_.begin(), blocks_.end(), encloses)) {
      renew(*entry);
    }
  }
  make_newest_current();
}

std::vector<OpenBlocks::Entry>::iterator OpenBlocks::entry_in(const Workspace* workspace) {
  return std::find_if(entries_.begin(), entries_.end(),
                      [&](const Entry& entry) { return entry.workspace.get() == workspace; });
}

void OpenBlocks::renew(Entry& entry) {
  entry.scope.close();
  entry.scope = entry.workspace->enter();
}

void OpenBlocks::make_newest_current() {
  if (blocks_.empty()) return current_.close();
  Workspace* const workspace = blocks_.back().workspace;
  current_ = workspace != nullptr ? workspace->borrow() : scope_out();
}

}  // namespace tenure::python
