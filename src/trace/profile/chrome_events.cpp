#include "trace/profile/chrome_events.hpp"

#include <fmt/format.h>

#include <charconv>

#include "trace/profile/json_stream.hpp"

namespace tenure::detail {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// The keys that bear on memory, of the file, of an event and of its arguments.
enum class JsonKey {
  Other,
  Events,
  Name,
  Category,
  Thread,
  Time,
  Duration,
  Arguments,
  Bytes,
  Address,
  TotalAllocated,
  TotalReserved,
  DeviceType,
  DeviceIndex,
  SequenceNumber,
};

JsonKey event_key(std::string_view key) {
  if (key == "name") return JsonKey::Name;
  if (key == "cat") return JsonKey::Category;
  if (key == "tid") return JsonKey::Thread;
  if (key == "ts") return JsonKey::Time;
  if (key == "dur") return JsonKey::Duration;
  return key == "args" ? JsonKey::Arguments : JsonKey::Other;
}

JsonKey argument_key(std::string_view key) {
  if (key == "Bytes") return JsonKey::Bytes;
  if (key == "Addr") return JsonKey::Address;
  if (key == "Total Allocated") return JsonKey::TotalAllocated;
  if (key == "Total Reserved") return JsonKey::TotalReserved;
  if (key == "Device Type") return JsonKey::DeviceType;
  if (key == "Device Id") return JsonKey::DeviceIndex;
  return key == "Sequence number" ? JsonKey::SequenceNumber : JsonKey::Other;
}

/// Nothing unless the whole text is such a number.
template <class Number>
std::optional<Number> json_number(std::string_view text) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Gathers the parser's tokens into events. The list of them is the file's `traceEvents`, or else
/// the whole file. Numbers come as text, because most are never needed.
class EventAssembler
    : public tenure_rapidjson::BaseReaderHandler<tenure_rapidjson::UTF8<>, EventAssembler> {
 public:
  EventAssembler(JsonSource& source, const std::function<void(const ChromeEvent&)>& visit)
      : source_(source), visit_(visit) {}

  [[nodiscard]] bool has_found_list() const noexcept { return has_found_list_; }

  // NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
  bool StartArray() {
    if (depth_ == 0 || key_ == JsonKey::Events) {
      list_depth_ = depth_ + 1;
      has_found_list_ = true;
    }
    return descend();
  }

  bool EndArray(unsigned /*count*/) {
    if (depth_ == list_depth_) list_depth_ = 0;
    return ascend();
  }

  bool StartObject() {
    if (is_below_list(0)) start_event();
    if (is_below_list(1)) is_in_arguments_ = key_ == JsonKey::Arguments;
    return descend();
  }

  bool EndObject(unsigned /*count*/) {
    if (is_below_list(1)) visit_(event_);
    if (is_below_list(2)) is_in_arguments_ = false;
    return ascend();
  }

  /// Flattened, so that comparing with the known keys calls nothing.
  [[gnu::flatten]] bool Key(const char* letters, unsigned size, bool /*is_temporary*/) {
    const std::string_view text(letters, size);
    source_.note_value();
    if (is_below_list(1)) {
      key_ = event_key(text);
    } else if (is_in_arguments_ && is_below_list(2)) {
      key_ = argument_key(text);
    } else {
      key_ = depth_ == 1 && text == "traceEvents" ? JsonKey::Events : JsonKey::Other;
    }
    return true;
  }

  bool String(const char* letters, unsigned size, bool /*is_temporary*/) {
    const std::string_view text(letters, size);
    source_.note_value();
    if (key_ == JsonKey::Name) event_.name = text;
    if (key_ == JsonKey::Category) event_.category = text;
    if (key_ == JsonKey::Thread) {  // older releases write a thread's number as text
      event_.thread = static_cast<std::int64_t>(std::hash<std::string_view>()(text));
    }
    return true;
  }

  bool RawNumber(const char* letters, unsigned size, bool /*is_temporary*/) {
    source_.note_value();
    if (key_ != JsonKey::Other) take_number({letters, size});
    return true;
  }
  // NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

 private:
  /// Level 0 holds the events, 1 their fields, and 2 their arguments.
  [[nodiscard]] bool is_below_list(std::size_t levels) const noexcept {
    return list_depth_ != 0 && depth_ == list_depth_ + levels;
  }

  bool descend() {
    constexpr std::size_t kMostDepth = 200;  // the parser recurses
    if (++depth_ > kMostDepth) {
      source_.file().refuse(
          fmt::format("it nests deeper than the limit of {}; export it again", kMostDepth));
    }
    key_ = JsonKey::Other;
    return true;
  }

  bool ascend() {
    --depth_;
    key_ = JsonKey::Other;
    return true;
  }

  /// The texts keep their memory.
  void start_event() {
    event_ = {.name = std::move(event_.name), .category = std::move(event_.category)};
    event_.name.clear();
    event_.category.clear();
  }

  void take_number(std::string_view text) {
    if (key_ == JsonKey::Time || key_ == JsonKey::Duration) {
      (key_ == JsonKey::Time ? event_.time : event_.duration) = json_number<double>(text);
      return;
    }
    const std::optional<std::int64_t> value = json_number<std::int64_t>(text);
    if (key_ == JsonKey::Address) {  // the upper half is written with or without a sign
      event_.address =
          value ? static_cast<std::uint64_t>(*value) : json_number<std::uint64_t>(text);
    }
    if (!value) return;
    if (key_ == JsonKey::Thread) event_.thread = *value;
    if (key_ == JsonKey::Bytes) event_.bytes = value;
    if (key_ == JsonKey::TotalAllocated) event_.total_allocated = *value;
    if (key_ == JsonKey::TotalReserved) event_.total_reserved = *value;
    if (key_ == JsonKey::DeviceType) event_.device_type = *value;
    if (key_ == JsonKey::DeviceIndex) event_.device_index = *value;
    if (key_ == JsonKey::SequenceNumber) event_.has_sequence_number = *value >= 0;
  }

  JsonSource& source_;
  const std::function<void(const ChromeEvent&)>& visit_;
  std::size_t depth_ = 0;
  std::size_t list_depth_ = 0;  // 0 outside the list
  bool has_found_list_ = false;
  bool is_in_arguments_ = false;
  JsonKey key_ = JsonKey::Other;
  ChromeEvent event_;
};

}  // namespace

bool starts_as_json(std::string_view start) {
  constexpr std::string_view kBlanks = " \t\r\n";
  if (start.starts_with(kUtf8Mark)) start.remove_prefix(kUtf8Mark.size());
  const std::size_t first = start.find_first_not_of(kBlanks);
  if (first == std::string_view::npos || (start[first] != '{' && start[first] != '[')) return false;
  const std::size_t second = start.find_first_not_of(kBlanks, first + 1);
  const std::string_view followers = start[first] == '{' ? "\"}" : "{[]";
  return second == std::string_view::npos ||
         followers.find(start[second]) != std::string_view::npos;
}

void read_chrome_events(InputFile& file, const std::function<void(const ChromeEvent&)>& visit) {
  JsonSource source(file);
  const bool has_mark = file.peek().starts_with(kUtf8Mark);
  JsonStream stream(source);
  while (has_mark && stream.Tell() < kUtf8Mark.size()) stream.Take();
  EventAssembler assembler(source, visit);
  const tenure_rapidjson::ParseResult result =
      tenure_rapidjson::Reader().Parse<tenure_rapidjson::kParseNumbersAsStringsFlag>(stream,
                                                                                     assembler);
  if (result.IsError()) {
    file.refuse(
        source.has_ended()
            ? "the profile is truncated; wait until it has been written, or copy or export it again"
            : fmt::format("it is not valid JSON at byte {}; export it again", result.Offset() + 1));
  }
  if (!assembler.has_found_list()) {
    file.refuse(
        "this JSON has no traceEvents; give what torch.profiler's export_chrome_trace writes, or a "
        "CSV file");
  }
}

}  // namespace tenure::detail
