#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <filesystem>
#include <optional>

#include "limit/governor.hpp"
#include "limit/memory_limit.hpp"
#include "preload/core/loaded_object.hpp"
#include "workspace/common/paging_layer.hpp"

namespace tenure::preload {

/// Ties the limit that the user has set to this process: its pool, its long pins and its mapped
/// files.
class Cap final : detail::GovernedProcess, public detail::PagingLayer {
 public:
  /// Throws std::bad_alloc.
  Cap(const detail::MemoryLimit::Settings& settings, std::filesystem::path directory,
      bool is_quiet);
  Cap(const Cap&) = delete;
  Cap& operator=(const Cap&) = delete;
  ~Cap() = default;

  [[nodiscard]] detail::MemoryLimit& limit() noexcept { return limit_; }
  [[nodiscard]] detail::Governor& governor() noexcept { return governor_; }
  [[nodiscard]] const std::filesystem::path& directory() const noexcept { return directory_; }

  /// Withdraws the frames for good. Memory can still be frozen. It keeps errno.
  void rule_out_frames() noexcept;
  /// Call after a large block has been freed or resized.
  void note_free() noexcept { has_freed_.store(true, std::memory_order_relaxed); }
  /// Call in a forked child, with all signals blocked.
  void start_child() noexcept;

  [[nodiscard]] bool has_frames() const noexcept override;

 private:
  std::array<detail::Extent, 2> attach(detail::Extent block, bool is_zeroed) noexcept override;
  void resize(detail::Extent block) noexcept override;
  void detach(detail::Extent block) noexcept override;
  void give_back(detail::Extent frames) noexcept override;
  [[nodiscard]] bool may_be_frozen(detail::Extent memory) const noexcept override;
  void note_move(std::uintptr_t source, std::uintptr_t target) noexcept override;

  [[nodiscard]] bool is_off_limits(std::uintptr_t frame) const noexcept override;
  void list_held(detail::OwnVector<detail::Extent>& held) const override;
  [[nodiscard]] bool may_freeze_file(const detail::Mapping& mapping) const noexcept override;

  void prepare_for_pressure() noexcept override;
  [[nodiscard]] std::size_t promised_bytes() const noexcept override;
  void release_idle_memory() noexcept override;
  void with_rules_locked(const std::function<void()>& work) noexcept override;
  [[nodiscard]] const char* find_obstacle() noexcept override;
  [[nodiscard]] bool may_have_frames(bool is_thorough) noexcept override;
  void note_stack(std::uintptr_t address) noexcept override;
  void offer_blocks(const std::function<void(std::span<const detail::Extent>)>& start) override;
  void offer_mapped_frames(const std::function<void(detail::Extent)>& take) noexcept override;

  detail::MemoryLimit limit_;
  std::filesystem::path directory_;
  bool is_quiet_;
  std::atomic<bool> are_frames_ruled_out_ = false;
  std::atomic<bool> has_freed_ = true;
  LoadedObject program_;
  std::optional<bool> discards_unseen_;  // known before anything is frozen
  detail::TimeShare thorough_searches_;
  detail::Governor governor_;
};

/// Null until the library has started, and in a process that has no cap.
inline constinit Cap* process_cap = nullptr;
[[nodiscard]] inline bool is_cap_on() noexcept { return process_cap != nullptr; }

/// Null until the process first gets frames.
[[nodiscard]] inline detail::FramePager* frame_pager() noexcept {
  return is_cap_on() ? process_cap->governor().pager() : nullptr;
}
[[nodiscard]] inline bool has_frames() noexcept { return is_cap_on() && process_cap->has_frames(); }

/// What the forecast knows this thread's latest large request by.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local detail::Site site_of_request = 0;

/// Gives up all paging for good. `reason` is as for `Notices::note_obstacle`. It keeps errno.
void stop_paging(const char* reason) noexcept;

}  // namespace tenure::preload
