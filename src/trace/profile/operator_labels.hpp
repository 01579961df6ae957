#pragma once

// Which operator made each block of a profile.

#include <tenure/trace/trace.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input_file.hpp"
#include "trace/profile/chrome_events.hpp"

namespace tenure::detail {

/// Where and when a row of a trace was allocated.
struct Birth {
  std::int64_t thread;
  double time;
  std::size_t row;
};

/// An operator, or an optimizer's step.
struct OperatorSpan {
  double start = 0;
  double duration = -1;  ///< shorter than any real one
  const std::string* label = nullptr;
  std::string_view array_type;
};

/// Keeps an operator unless it lies inside the last that was kept of its thread. PyTorch writes
/// them in the order in which they start, so that leaves the outermost, which are few.
class OperatorLabels {
 public:
  /// Takes any event. Refuses the file if it has too many operators to keep.
  void add(const ChromeEvent& event, const InputFile& file);

  /// Gives those rows the name of the outermost operator that was running on their thread, and the
  /// pass that it belongs to. The trace has both columns already.
  void apply(std::vector<Birth> births, Trace& trace) const;

 private:
  std::set<std::string, std::less<>> labels_;
  std::map<std::int64_t, std::vector<OperatorSpan>> by_thread_;
  std::size_t count_ = 0;
};

}  // namespace tenure::detail
