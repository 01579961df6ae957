#pragma once

// While a process fits its cap, its large blocks come from the workspace, as they would without a
// cap, and all that is added is to count them. When it first does not fit, the swapper takes over
// those blocks where they are, for good. That is the *handover*.
//
// What the workspace has handed out, and the files that are mapped, are *promised*: the program can
// touch them at any time, so they count as resident.

#include <atomic>
#include <cstddef>

#include "preload/cap/cap.hpp"
#include "swap/swapper.hpp"

namespace tenure::preload {

inline constinit std::atomic<detail::Swapper*> process_swapper = nullptr;
/// Null before the handover.
[[nodiscard]] inline detail::Swapper* swapper() noexcept {
  return process_swapper.load(std::memory_order_acquire);
}

/// Keeps the handover from starting while it lives. If one is under way, it waits for its end.
class WorkspaceVisit {
 public:
  WorkspaceVisit() noexcept;
  WorkspaceVisit(const WorkspaceVisit&) = delete;
  WorkspaceVisit& operator=(const WorkspaceVisit&) = delete;
  ~WorkspaceVisit();

  /// False after the handover.
  [[nodiscard]] bool is_admitted() const noexcept { return visitors_ != nullptr; }

 private:
  std::atomic<int>* visitors_ = nullptr;
};

// Call the following with no lock of Tenure's, and outside a visit. They keep errno.

/// Call when more may have been promised. Returns whether the process still fits, or has to do
/// without paging anyway.
[[nodiscard]] bool has_room_for_promises() noexcept;
/// The same, but it hands over if not.
void note_promises() noexcept;
/// Whether the process would fit with so much more.
[[nodiscard]] bool has_room_for(std::size_t bytes) noexcept;
/// The process is about to take memory that cannot be paged. This makes room for it.
void note_other_memory(std::size_t bytes) noexcept;

/// Does nothing the second time, or if the process cannot page.
void hand_over() noexcept;
/// Once this has returned, the handover either is over or will never come.
void rule_out_handover() noexcept;

/// The private memory that the swapper holds or, before the handover, that has been promised.
[[nodiscard]] std::size_t held_bytes() noexcept;

struct Condition {
  Cap::Standing standing;
  detail::SwapUse use;
};
/// Measures the process now, and hands over or pages out until it fits, as far as that helps.
Condition follow_cap() noexcept;

/// Call these around `fork`, with all signals blocked.
void hold_handover() noexcept;
void release_handover(bool is_child) noexcept;

}  // namespace tenure::preload
