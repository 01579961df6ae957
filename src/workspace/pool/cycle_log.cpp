#include "workspace/pool/cycle_log.hpp"

#include <algorithm>
#include <functional>

namespace tenure::detail {

std::uint16_t CycleLog::add(const Request& request) {
  if (current_.size() == kMaxRequests) spoil();
  if (is_spoiled_) return BlockNote::kUnlogged;
  current_.push_back(request);
  return static_cast<std::uint16_t>(current_.size() - 1);
}

void CycleLog::note_free(std::uint32_t age, std::uint32_t position) noexcept {
  const auto now = static_cast<std::uint32_t>(current_.size());
  if (age == 0 && position < current_.size()) current_[position].freed = now;
  if (age == 1 && position < last_.size()) last_[position].freed_next_cycle = now;
}

void CycleLog::end_cycle() noexcept {
  if (is_spoiled_ || current_.empty()) {
    run_length_ = 0;
  } else if (std::equal(current_.begin(), current_.end(), last_.begin(), last_.end(),
                        std::mem_fn(&Request::asks_the_same))) {
    ++run_length_;
    for (std::size_t i = 0; i < last_.size(); ++i) {
      current_[i].predecessor_freed = last_[i].freed_next_cycle;
    }
  } else {
    run_length_ = 1;
  }
  survivor_bytes_ = 0;
  for (const Request& request : current_) {
    if (request.freed == kNever) survivor_bytes_ += request.size;
  }
  last_.swap(current_);
  current_.clear();
  is_spoiled_ = false;
}

std::size_t CycleLog::period() const noexcept {
  for (std::size_t position = 0; position < last_.size(); ++position) {
    const std::uint32_t freed = last_[position].predecessor_freed;
    if (freed != kNever && freed > position) return 2;
  }
  return 1;
}

std::optional<Block> CycleLog::lifetime_of(std::size_t tick, std::size_t period) const {
  const Request& request = last_[tick % last_.size()];
  if (request.freed == kNever && request.predecessor_freed == kNever) return std::nullopt;

  const auto length = static_cast<std::int64_t>(last_.size());
  const auto made = static_cast<std::int64_t>(tick);
  const std::int64_t freed =
      made - made % length +
      (request.freed != kNever ? request.freed : length + request.predecessor_freed);
  const std::int64_t end = length * static_cast<std::int64_t>(period);
  if (freed <= end) return Block{made, freed, request.size, request.alignment};

  Block wrapped{0, end, request.size, request.alignment};
  if (freed - end < made) wrapped.gaps = {{freed - end, made}};
  return wrapped;
}

}  // namespace tenure::detail
