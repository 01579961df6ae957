#include "workspace/pool/chunk_supply.hpp"

#include <tenure/base/errors.hpp>

#include <iterator>
#include <utility>

#include "workspace/pool/policy/device_slack.hpp"

namespace tenure::detail {

void ChunkSupply::fill(Extent extent, std::size_t allowed) {
  std::size_t excess = excess_with(extent, allowed);
  std::vector<Extent> idle = excess != 0 ? donors() : std::vector<Extent>();
  const std::size_t chunk_bytes = DeviceSlack::chunk_bytes(table_.holdings().busy);
  std::vector<Extent> made;
  try {
    extent.for_each_frame([&](std::uintptr_t frame) {
      if (table_.frame_at(frame).resident_pages.any()) return;
      if (excess != 0 && !idle.empty()) {
        const bool has_moved = move_to(frame, idle);
        excess = excess_with({frame, extent.end() - frame}, allowed);
        if (has_moved) return;
      }
      made.emplace_back();  // first, so that a chunk is never missing from the list
      made.back() = make_at(frame, chunk_bytes);
    });
  } catch (...) {
    for (const Extent& chunk : made) release(chunk);  // no work can have been queued on them
    throw;
  }
}

bool ChunkSupply::needs_wait(Extent extent, std::size_t allowed) const noexcept {
  const std::size_t wanted = std::min(excess_with(extent, allowed), table_.cold_bytes(extent));
  if (wanted == 0) return false;
  std::size_t settled = 0;
  bool has_unsettled = false;
  for (const auto& [address, chunk] : chunks_) {
    const Extent frames{address, chunk.bytes};
    if (frames.overlap(extent).bytes != 0 || !table_.is_idle(frames)) continue;
    if (chunk.free_epoch < settled_epoch_) {
      settled += chunk.bytes;
    } else {
      has_unsettled = true;
    }
    if (settled >= wanted) return false;
  }
  return has_unsettled;
}

void ChunkSupply::note_free(Extent extent) noexcept {
  for (auto chunk = std::make_reverse_iterator(chunks_.lower_bound(extent.end()));
       chunk != chunks_.rend() && chunk->first + chunk->second.bytes > extent.address; ++chunk) {
    chunk->second.free_epoch = epoch_;
  }
}

void ChunkSupply::release_down_to(std::size_t allowed) noexcept {
  for (auto next = chunks_.begin();
       next != chunks_.end() && table_.holdings().resident > allowed;) {
    const auto [address, chunk] = *next++;
    const Extent frames{address, chunk.bytes};
    if (chunk.free_epoch < settled_epoch_ && table_.is_idle(frames)) release(frames);
  }
}

/// By how much it would pass the allowance if the extent got only new memory.
std::size_t ChunkSupply::excess_with(Extent extent, std::size_t allowed) const noexcept {
  const std::size_t cold = table_.cold_bytes(extent);
  const std::size_t expected = table_.holdings().resident + cold;
  return cold != 0 ? expected - std::min({expected, allowed, most_that_fitted_}) : 0;
}

std::vector<Extent> ChunkSupply::donors() const {
  std::vector<Extent> found;
  for (const auto& [address, chunk] : chunks_) {
    const Extent frames{address, chunk.bytes};
    if (chunk.free_epoch < settled_epoch_ && table_.is_idle(frames)) found.push_back(frames);
  }
  std::stable_partition(found.begin(), found.end(),
                        [&](Extent chunk) { return chunk.overlap(table_.spared()).bytes != 0; });
  return found;
}

bool ChunkSupply::move_to(std::uintptr_t frame, std::vector<Extent>& donors) {
  const std::size_t room = table_.cold_run_around(frame, pool_tuning::kLargestChunk).bytes;
  const auto fitting = std::find_if(donors.rbegin(), donors.rend(),
                                    [&](Extent chunk) { return chunk.bytes <= room; });
  const auto chosen = fitting != donors.rend() ? std::prev(fitting.base()) : donors.end() - 1;
  const Extent donor = *chosen;
  donors.erase(chosen);
  const Extent target = table_.cold_run_around(frame, donor.bytes);
  if (target.bytes != donor.bytes || !table_.move(donor.address, target.address, donor.bytes)) {
    release(donor);
    return false;
  }
  auto record = chunks_.extract(donor.address);
  record.key() = target.address;
  chunks_.insert(std::move(record));
  return true;
}

/// A device that is nearly full may still have room for a smaller chunk.
Extent ChunkSupply::make_at(std::uintptr_t frame, std::size_t most_bytes) {
  const Extent chunk = table_.cold_run_around(frame, most_bytes);
  chunks_[chunk.address] = {chunk.bytes};
  try {
    table_.commit(chunk, PageSize::Small);
  } catch (const OutOfMemory&) {
    chunks_.erase(chunk.address);
    if (chunk.bytes != kFrameBytes) return make_at(frame, chunk.bytes / 2);
    most_that_fitted_ = table_.holdings().resident;
    throw;
  } catch (...) {
    chunks_.erase(chunk.address);
    throw;
  }
  ++chunks_made_;
  largest_chunk_ = std::max(largest_chunk_, chunk.bytes);
  if (table_.holdings().resident > most_that_fitted_) most_that_fitted_ = SIZE_MAX;
  return chunk;
}

void ChunkSupply::release(Extent chunk) noexcept {
  if (chunk.bytes == 0) return;
  table_.release_frames(chunk);
  if (table_.frame_at(chunk.address).resident_pages.none()) chunks_.erase(chunk.address);
}

}  // namespace tenure::detail
