#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "job/job.hpp"
#include "report/account.hpp"

namespace tenure::detail::job {

enum class Moment { Peak, End };

class BytesByKind {
 public:
  void add(journal::Kind kind, std::size_t bytes) {
    bytes_.at(static_cast<std::size_t>(kind)) += bytes;
  }
  [[nodiscard]] journal::Kind largest() const {
    return static_cast<journal::Kind>(std::ranges::max_element(bytes_) - bytes_.begin());
  }

 private:
  std::array<std::size_t, journal::kKinds> bytes_{};
};

/// What some processes had live together, each at its own peak or end.
struct Breakdown {
  struct Line {
    std::size_t place = 0;
    std::size_t bytes = 0;
    std::size_t blocks = 0;
    std::size_t maker = 0;  ///< of its largest site
    BytesByKind kinds;
  };

  Breakdown(const StackTree& stacks, std::span<const Process* const> processes, Moment moment);

  std::vector<Line> lines;  ///< the largest first
  std::map<std::size_t, std::size_t> bytes_by_node;
  std::size_t recorded_bytes = 0;
  /// The first is what the kernel counted as resident. Less "not in RAM", the others add up to
  /// that.
  std::vector<AccountRow> account;
};

/// For scripts, so it never changes.
[[nodiscard]] const char* key_of(journal::Kind kind);
/// Such as "Python's objects".
[[nodiscard]] const char* name_of(journal::Kind kind);

}  // namespace tenure::detail::job
