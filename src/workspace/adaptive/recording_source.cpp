#include "workspace/adaptive/recording_source.hpp"

#include "base/align.hpp"

namespace tenure::detail {
namespace {

/// Raises `blamed` to the frames that `bytes` fill, and returns by how much.
std::uint32_t claim(std::atomic<std::size_t>& blamed, std::size_t bytes) noexcept {
  const std::size_t frames = align_up(bytes, kFrameBytes) / kFrameBytes;
  std::size_t before = blamed.load(std::memory_order_relaxed);
  while (before < frames && !blamed.compare_exchange_weak(before, frames)) {
  }
  return static_cast<std::uint32_t>(before < frames ? frames - before : 0);
}

}  // namespace

void* RecordingSource::allocate(const Request& request) {
  return record(inner.allocate(request), request.bytes);
}

FreeResult RecordingSource::free(void* block) noexcept {
  recorder_.freed(block);
  return inner.free(block);
}

/// To a recording, a block of another size is a new one.
void* RecordingSource::resize(void* block, std::size_t bytes, Resizing resizing) {
  const std::size_t old_bytes = inner.size_of(block);
  // A small block can hardly ever grow in place.
  if (bytes > old_bytes && SmallHeap::owner_of(block) != nullptr) return nullptr;
  recorder_.freed(block);
  try {
    if (void* const resized = inner.resize(block, bytes, resizing)) return record(resized, bytes);
  } catch (...) {
    record(block, old_bytes);
    throw;
  }
  record(block, old_bytes);
  return nullptr;
}

SavedBlock RecordingSource::save(const void* block) noexcept {
  return {inner.save(block).note, recorder_.saved(block)};
}

void RecordingSource::evict(void* block) noexcept {
  recorder_.freed(block);
  inner.evict(block);
}

void* RecordingSource::restore(const SavedBlock& saved, bool is_last_resort) {
  return record(inner.restore(saved, is_last_resort), saved.note.requested, saved.origin);
}

void* RecordingSource::record(void* block, std::size_t bytes,
                              std::optional<Recorder::Origin> origin) noexcept {
  if (block == nullptr) return nullptr;
  const PageTraffic traffic = pool_.large_heap().traffic();
  recorder_.made(block, bytes,
                 {.pages_committed = claim(committed_, traffic.committed),
                  .pages_moved = claim(moved_, traffic.moved)},
                 origin);
  return block;
}

}  // namespace tenure::detail
