#pragma once

#include <tenure/workspace/bump_cursor.hpp>

#include <memory>
#include <span>

#include "base/fork.hpp"
#include "workspace/bump/buffer.hpp"
#include "workspace/bump/sizing.hpp"
#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// What the arena and the ring have in common: one thread at a time, a buffer that is resized
/// between cycles, and the spill policy.
class BumpPlacement : public Placement {
 public:
  std::size_t enter(CallSite site) final;
  void leave(std::size_t entry) noexcept final;
  void initialize() final;
  void trim() noexcept final;
  WorkspaceStats stats() final;
  std::size_t cycle_peak() final;

 protected:
  struct Usage {
    std::size_t live = 0;
    std::size_t cycle_peak = 0;
    std::size_t spilled = 0;
    std::size_t offset = 0;
    std::size_t outlived = 0;
  };

  BumpPlacement(const Settings& workspace_settings, BumpCursor& workspace_cursor);

  // The hooks run under `lock`.
  virtual void begin_cycle(CallSite site) noexcept = 0;
  /// Returns the bytes that the cycle needed.
  virtual std::size_t end_cycle() noexcept = 0;
  [[nodiscard]] virtual Usage usage() const noexcept = 0;

  /// The part of the buffer that may be handed out: none in a debug mode, or if a parent process
  /// can see it.
  [[nodiscard]] std::span<std::byte> usable_buffer() const noexcept;

  /// Throws OutOfMemory if the policy forbids a spill. `obstacle` says why it would be needed.
  void check_may_spill(std::size_t bytes, std::size_t padded, std::string_view obstacle) const;

  void* zeroed_if_asked(void* block, const Request& request) const;

  [[nodiscard]] std::size_t cycles() const noexcept { return sizing_.cycles(); }
  [[nodiscard]] bool is_shared() const noexcept { return !backing_->traits().is_private_ram; }
  [[nodiscard]] const std::shared_ptr<Buffer>& buffer() const noexcept { return buffer_; }

  const Settings& settings;
  BumpCursor& cursor;
  const Poisoner poisoner;
  ForkSafeLock lock{LockRank::Placement};

 private:
  [[nodiscard]] bool is_open() const noexcept { return cursor.thread.load() != std::thread::id(); }
  [[nodiscard]] bool is_inherited() const noexcept;
  void prepare_buffer();
  /// A cycle that ran on spills can do so again, so a learnt size must not keep it from starting.
  void prepare_buffer_or_less();
  void close() noexcept;

  std::shared_ptr<Backing> backing_;
  ProcessStamp backing_opener_;
  Sizing sizing_;
  std::shared_ptr<Buffer> buffer_;  // a ring's arrays keep an outgrown one alive
  ProcessStamp scope_opener_;
};

}  // namespace tenure::detail
