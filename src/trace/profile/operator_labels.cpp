#include "trace/profile/operator_labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "trace/block_rules.hpp"
#include "trace/passes.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail {
namespace {

/// Finds the longest span over each of a row of points, which is the outermost. Spans come in any
/// order, so this is a segment tree: each is left at the few nodes that make up its range.
class OutermostSpans {
 public:
  explicit OutermostSpans(std::size_t points) : points_(points), nodes_(2 * points) {}

  void add(std::size_t first, std::size_t end, const OperatorSpan& span) {
    for (first += points_, end += points_; first < end; first /= 2, end /= 2) {
      if (first % 2 == 1) keep_longer(nodes_[first++], span);
      if (end % 2 == 1) keep_longer(nodes_[--end], span);
    }
  }

  [[nodiscard]] OperatorSpan over(std::size_t point) const {
    OperatorSpan outermost;
    for (std::size_t node = point + points_; node > 0; node /= 2) {
      keep_longer(outermost, nodes_[node]);
    }
    return outermost;
  }

 private:
  static void keep_longer(OperatorSpan& kept, const OperatorSpan& other) {
    if (other.duration > kept.duration) kept = other;
  }

  std::size_t points_;
  std::vector<OperatorSpan> nodes_;
};

/// Its label and array type, or nothing if the event is no span.
std::optional<std::pair<std::string_view, std::string_view>> tag_of(const ChromeEvent& event) {
  constexpr std::string_view kNode = "autograd::engine::evaluate_function: ";
  constexpr std::string_view kStep = "Optimizer.step#";
  if (event.is_on_gpu()) return std::nullopt;
  const std::string_view name = event.name;
  if (name.starts_with(kNode)) return std::pair(name.substr(kNode.size()), kBackward);
  if (name.starts_with(kStep)) return std::pair(name.substr(kStep.size()), kOptimizer);
  if (std::string_view(event.category) != "cpu_op" || name.starts_with("ProfilerStep#"))
    return std::nullopt;
  return std::pair(name, event.has_sequence_number ? kForward : "");
}

}  // namespace

void OperatorLabels::add(const ChromeEvent& event, const InputFile& file) {
  const auto tag = tag_of(event);
  if (!tag || !event.time || !event.duration) return;
  std::vector<OperatorSpan>& kept = by_thread_[event.thread];
  if (!kept.empty() && kept.back().start <= *event.time &&
      *event.time + *event.duration <= kept.back().start + kept.back().duration) {
    return;
  }
  if (++count_ > kMaxBlocks) {
    file.refuse(fmt::format(
        "it has more outermost operators than the limit of {}; profile fewer steps", kMaxBlocks));
  }
  const std::string& label = *labels_.insert(as_one_short_line(tag->first)).first;
  kept.push_back({*event.time, *event.duration, &label, tag->second});
}

void OperatorLabels::apply(std::vector<Birth> births, Trace& trace) const {
  const auto is_earlier = [](const Birth& a, const Birth& b) {
    return std::tie(a.thread, a.time) < std::tie(b.thread, b.time);
  };
  std::sort(births.begin(), births.end(), is_earlier);

  OutermostSpans spans(births.size());
  for (const auto& [thread, kept] : by_thread_) {
    for (const OperatorSpan& span : kept) {
      const auto first =
          std::lower_bound(births.begin(), births.end(), Birth{thread, span.start, 0}, is_earlier);
      const auto end = std::upper_bound(first, births.end(),
                                        Birth{thread, span.start + span.duration, 0}, is_earlier);
      spans.add(static_cast<std::size_t>(first - births.begin()),
                static_cast<std::size_t>(end - births.begin()), span);
    }
  }

  for (std::size_t index = 0; index < births.size(); ++index) {
    const OperatorSpan span = spans.over(index);
    if (span.label == nullptr) continue;
    trace.labels[births[index].row] = *span.label;
    trace.array_types[births[index].row] = span.array_type;
  }
}

}  // namespace tenure::detail
