#include "trace/profile/operator_labels.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "trace/passes.hpp"
#include "trace/profile/chrome_events.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail {
namespace {

/// An operator, or an optimizer's step.
struct Span {
  double duration = -1;  // shorter than any real one
  const std::string* label = nullptr;
  std::string_view array_type;
};

/// Finds the longest span over each of a row of points, which is the outermost. Spans come in any
/// order, so this is a segment tree: each is left at the few nodes that make up its range.
class OutermostSpans {
 public:
  explicit OutermostSpans(std::size_t points) : points_(points), nodes_(2 * points) {}

  void add(std::size_t first, std::size_t end, const Span& span) {
    for (first += points_, end += points_; first < end; first /= 2, end /= 2) {
      if (first % 2 == 1) keep_longer(nodes_[first++], span);
      if (end % 2 == 1) keep_longer(nodes_[--end], span);
    }
  }

  [[nodiscard]] Span over(std::size_t point) const {
    Span outermost;
    for (std::size_t node = point + points_; node > 0; node /= 2) {
      keep_longer(outermost, nodes_[node]);
    }
    return outermost;
  }

 private:
  static void keep_longer(Span& kept, const Span& other) {
    if (other.duration > kept.duration) kept = other;
  }

  std::size_t points_;
  std::vector<Span> nodes_;
};

/// Its label and array type, or nothing if the event is no span.
std::optional<std::pair<std::string_view, std::string_view>> tag_of(const ChromeEvent& event) {
  constexpr std::string_view kNode = "autograd::engine::evaluate_function: ";
  constexpr std::string_view kStep = "Optimizer.step#";
  if (event.is_on_gpu()) return std::nullopt;
  const std::string_view name = event.name;
  if (name.starts_with(kNode)) return std::pair(name.substr(kNode.size()), kBackward);
  if (name.starts_with(kStep)) return std::pair(name.substr(kStep.size()), kOptimizer);
  if (event.category != "cpu_op" || name.starts_with("ProfilerStep#")) return std::nullopt;
  return std::pair(name, event.has_sequence_number ? kForward : "");
}

}  // namespace

void label_with_operators(InputFile& file, std::vector<Birth> births, Trace& trace) {
  const auto is_earlier = [](const Birth& a, const Birth& b) {
    return std::tie(a.thread, a.time) < std::tie(b.thread, b.time);
  };
  std::sort(births.begin(), births.end(), is_earlier);

  std::set<std::string, std::less<>> labels;
  OutermostSpans spans(births.size());
  read_chrome_events(file, [&](const ChromeEvent& event) {
    const auto tag = tag_of(event);
    if (!tag || !event.time || !event.duration) return;
    const auto first = std::lower_bound(births.begin(), births.end(),
                                        Birth{event.thread, *event.time, 0}, is_earlier);
    const auto end = std::upper_bound(
        first, births.end(), Birth{event.thread, *event.time + *event.duration, 0}, is_earlier);
    if (first == end) return;
    spans.add(
        static_cast<std::size_t>(first - births.begin()),
        static_cast<std::size_t>(end - births.begin()),
        {*event.duration, &*labels.emplace(as_one_short_line(tag->first)).first, tag->second});
  });

  for (std::size_t index = 0; index < births.size(); ++index) {
    const Span span = spans.over(index);
    if (span.label == nullptr) continue;
    trace.labels[births[index].row] = *span.label;
    trace.array_types[births[index].row] = span.array_type;
  }
}

}  // namespace tenure::detail
