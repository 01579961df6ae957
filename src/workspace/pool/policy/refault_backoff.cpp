#include "workspace/pool/policy/refault_backoff.hpp"

#include <algorithm>
#include <utility>

namespace tenure::detail {

void RefaultBackoff::note_release(std::size_t bytes, std::size_t busy_bytes,
                                  Seconds last_needed) noexcept {
  if (running_.rise != 0) previous_ = std::exchange(running_, {});
  Release* const newest = release_count_ != 0 ? &releases_[release_count_ - 1] : nullptr;
  if (newest != nullptr && (release_count_ == releases_.size() ||
                            last_needed - newest->last_needed < pool_tuning::kWindow)) {
    newest->bytes += bytes;
    newest->busy_bytes = std::min(newest->busy_bytes, busy_bytes);
  } else {
    releases_[release_count_++] = {bytes, busy_bytes, last_needed};
  }
}

void RefaultBackoff::note_commit(std::size_t bytes, std::size_t busy_bytes, Seconds now) noexcept {
  if (release_count_ == 0) return;
  if (running_.rise == 0) running_.rest = std::exchange(longest_rest_, {});
  last_regret_ = now;
  // The pages that were released last are those that a rising demand misses first.
  while (bytes != 0 && release_count_ != 0) {
    Release& newest = releases_[release_count_ - 1];
    running_.wait = std::max(running_.wait, now - newest.last_needed);
    running_.rise =
        std::max({running_.rise, bytes, busy_bytes - std::min(busy_bytes, newest.busy_bytes)});
    const std::size_t regretted = std::min(bytes, newest.bytes);
    bytes -= regretted;
    newest.bytes -= regretted;
    if (newest.bytes == 0) --release_count_;
  }

  const auto with_margin = [](Seconds one, Seconds other) {
    return std::min(pool_tuning::kMarginOfTime * std::min(one, other), pool_tuning::kLongestWindow);
  };
  learnt_.wait = std::max(learnt_.wait, with_margin(running_.wait, previous_.wait));
  learnt_.rest = std::max(learnt_.rest, with_margin(running_.rest, previous_.rest));
  const auto in_common = static_cast<double>(std::min(running_.rise, previous_.rise));
  learnt_.rise =
      std::max(learnt_.rise, static_cast<std::size_t>(pool_tuning::kMarginOfBytes * in_common));
}

void RefaultBackoff::note_rest(Seconds length) noexcept {
  longest_rest_ = std::max(longest_rest_, length);
}

void RefaultBackoff::age(Seconds now) noexcept {
  Release* const end = releases_.data() + release_count_;
  const Release* const kept_end =
      std::remove_if(releases_.data(), end, [&](const Release& release) {
        return now - release.last_needed > pool_tuning::kLongestWindow;
      });
  if (kept_end == end) return;
  const bool was_all_unregretted =
      kept_end == releases_.data() && end[-1].last_needed > last_regret_;
  release_count_ = static_cast<std::size_t>(kept_end - releases_.data());
  if (was_all_unregretted) *this = {};
}

}  // namespace tenure::detail
