#pragma once

#include <tenure/base/api.h>

#include <memory>

namespace tenure {
namespace detail {
class Pager;
struct PagerEntry;
}  // namespace detail

/// Owns a block that may wait on disk while nobody is using it. For arrays, there is SavedArray.
///
/// It counts its users: there is one to begin with, `stash` ends a use, and `fetch` starts one.
/// Any thread may call either, even after the workspace has gone.
class TENURE_API PagedBlock {
 public:
  /// Takes over a live block of an adaptive workspace, which must then not be freed in any other
  /// way. Throws std::invalid_argument for an address that is no such block.
  explicit PagedBlock(void* block);
  PagedBlock(const PagedBlock&) = delete;
  PagedBlock& operator=(const PagedBlock&) = delete;
  /// Frees the block, wherever it is.
  ~PagedBlock();

  /// Whether the block's workspace has a `ram_budget`, and the block is large enough: 64 KiB. Any
  /// other simply stays where it is.
  [[nodiscard]] static bool can_page(const void* block) noexcept;

  /// Once the last user has called this, the block's address means nothing.
  void stash() noexcept;

  /// The block's address, which is valid until this use ends and may differ from the last. Of an
  /// alignment above 4 KiB, only the configured one is kept.
  ///
  /// Throws OutOfMemory if the budget has no room, std::system_error if the disk fails, and
  /// ScopeError in a child that was forked while it was stashed. It then stays stashed.
  [[nodiscard]] void* fetch();

 private:
  void* unpaged_;
  std::shared_ptr<detail::Pager> pager_;
  std::unique_ptr<detail::PagerEntry> entry_;
};

}  // namespace tenure
