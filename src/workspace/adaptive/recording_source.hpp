#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workspace/common/block_source.hpp"
#include "workspace/pool/pool.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {

/// Tells a recorder about each block that comes or goes.
class RecordingSource final : public SourceWrapper {
 public:
  /// `below` is the pool or a wrapper of it. All three must outlive this.
  RecordingSource(BlockSource& below, Pool& pool, Recorder& recorder) noexcept
      : SourceWrapper(below), pool_(pool), recorder_(recorder) {}

  void* allocate(const Request& request) override;
  FreeResult free(void* block) noexcept override;
  void* resize(void* block, std::size_t bytes, Resizing resizing) override;
  SavedBlock save(const void* block) noexcept override;
  void evict(void* block) noexcept override;
  void* restore(const SavedBlock& saved, bool is_last_resort) override;

 private:
  /// Blames the block, unless it is null, for all pages that were taken or moved since the last.
  void* record(void* block, std::size_t bytes,
               std::optional<Recorder::Origin> origin = {}) noexcept;

  Pool& pool_;
  Recorder& recorder_;
  // The frames that have been blamed on some block.
  std::atomic<std::size_t> committed_ = 0;
  std::atomic<std::size_t> moved_ = 0;
};

}  // namespace tenure::detail
