#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <utility>

namespace tenure::planner {

/// Counts one thread's work, in steps of about a nanosecond. The costs charged across the planner
/// are its inner loops' rough times; `bench/plan` prints how well they add up.
class Budget {
 public:
  static constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();
  /// Up to about 50 ms: the default, and what workspaces spend on a cycle.
  static constexpr std::uint64_t kQuick = 40'000'000;

  /// Until this is called, there is no end. `may_continue` is asked about once a millisecond.
  void end_at(std::uint64_t limit, std::function<bool()> may_continue) {
    limit_ = limit;
    may_continue_ = std::move(may_continue);
    next_question_ = spent_;
  }

  void charge(std::uint64_t steps) { spent_ += steps; }

  /// Once true, it stays true.
  [[nodiscard]] bool is_over() {
    if (spent_ >= next_question_ && spent_ < limit_) {
      next_question_ = spent_ + kStepsBetweenQuestions;
      if (!may_continue_()) limit_ = 0;
    }
    return spent_ >= limit_;
  }

  [[nodiscard]] std::uint64_t spent() const { return spent_; }

 private:
  static constexpr std::uint64_t kStepsBetweenQuestions = 1'000'000;

  std::uint64_t limit_ = kUnlimited;
  std::function<bool()> may_continue_;
  std::uint64_t spent_ = 0;
  std::uint64_t next_question_ = kUnlimited;
};

}  // namespace tenure::planner
