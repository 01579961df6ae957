#include <tenure/base/duration.hpp>

#include <array>
#include <charconv>
#include <stdexcept>
#include <string_view>

namespace tenure::detail {
namespace {

struct TimeUnit {
  std::string_view name;
  double seconds;
};

// "ms" must be tried before "m".
constexpr auto kTimeUnits = std::to_array<TimeUnit>(
    {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});

}  // namespace

Seconds parse_duration(const std::string& text) {
  Seconds total{0};
  for (std::string_view rest = text; !rest.empty();) {
    double count = -1;
    const char* const end = std::from_chars(rest.begin(), rest.end(), count).ptr;
    if (!(count >= 0)) break;
    if (rest == text && end == rest.end()) return Seconds(count);
    rest = {end, rest.end()};
    if (rest.starts_with(' ')) rest.remove_prefix(1);

    auto unit = kTimeUnits.begin();
    while (unit != kTimeUnits.end() && !rest.starts_with(unit->name)) ++unit;
    if (unit == kTimeUnits.end()) break;
    total += Seconds(count * unit->seconds);
    rest.remove_prefix(unit->name.size());
    if (rest.empty()) return total;
  }
  throw std::invalid_argument("'" + text +
                              "' is not a time; write it like 30s, 500ms, 1m30s or inf");
}

}  // namespace tenure::detail
