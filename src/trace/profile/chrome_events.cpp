#include "trace/profile/chrome_events.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <istream>
#include <stdexcept>
#include <streambuf>

namespace tenure::detail {
namespace {

/// The parser keeps all that it has read since the last text or number, so that is bounded.
constexpr std::size_t kMostBytesBetweenValues = std::size_t{16} << 20;

class JsonBuffer final : public std::streambuf {
 public:
  explicit JsonBuffer(InputFile& file) : file_(file) {}

  void note_value() noexcept { bytes_since_value_ = 0; }
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }

  [[noreturn]] void fail(std::string_view reason) const {
    throw std::invalid_argument(fmt::format("{}: {}", file_.path().string(), reason));
  }

 private:
  int_type underflow() override {
    if (bytes_since_value_ > kMostBytesBetweenValues) {
      fail(fmt::format("a value or a blank in it is past the limit of {}; export it again",
                       format_bytes(kMostBytesBetweenValues)));
    }
    const std::string_view piece = file_.take();
    bytes_since_value_ += piece.size();
    has_ended_ = piece.empty();
    if (has_ended_) return traits_type::eof();
    char* const first = const_cast<char*>(piece.data());  // nothing is ever put back
    setg(first, first, first + piece.size());
    return traits_type::to_int_type(*first);
  }

  InputFile& file_;
  std::size_t bytes_since_value_ = 0;
  bool has_ended_ = false;
};

/// Gathers the parser's tokens into events. The list of them is the file's `traceEvents`, or else
/// the whole file.
class EventAssembler final : public nlohmann::json::json_sax_t {
 public:
  EventAssembler(JsonBuffer& buffer, const std::function<void(const ChromeEvent&)>& visit)
      : buffer_(buffer), visit_(visit) {}

  [[nodiscard]] bool has_found_list() const noexcept { return has_found_list_; }

  bool start_array(std::size_t /*size*/) override {
    if (depth_ == 0 || (list_depth_ == 0 && depth_ == 1 && key_ == "traceEvents")) {
      list_depth_ = depth_ + 1;
      has_found_list_ = true;
    }
    return descend();
  }

  bool end_array() override {
    if (depth_ == list_depth_) list_depth_ = 0;
    return ascend();
  }

  bool start_object(std::size_t /*size*/) override {
    if (is_below_list(0)) event_ = {};
    if (is_below_list(1)) is_in_arguments_ = key_ == "args";
    return descend();
  }

  bool end_object() override {
    if (is_below_list(1)) visit_(event_);
    if (is_below_list(2)) is_in_arguments_ = false;
    return ascend();
  }

  bool key(std::string& text) override {
    key_ = text;
    buffer_.note_value();
    return true;
  }

  bool string(std::string& text) override {
    buffer_.note_value();
    if (!is_below_list(1)) return true;
    if (key_ == "name") event_.name = text;
    if (key_ == "cat") event_.category = text;
    // Older releases write a thread's number as text.
    if (key_ == "tid") event_.thread = static_cast<std::int64_t>(std::hash<std::string>()(text));
    return true;
  }

  bool number_integer(std::int64_t value) override {
    take_integer(value);
    return take_number(static_cast<double>(value));
  }

  bool number_unsigned(std::uint64_t value) override {
    if (is_argument() && key_ == "Addr") event_.address = value;
    if (value <= INT64_MAX) take_integer(static_cast<std::int64_t>(value));
    return take_number(static_cast<double>(value));
  }

  bool number_float(double value, const std::string& /*text*/) override {
    return take_number(value);
  }

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    if (buffer_.has_ended()) {
      buffer_.fail(
          "the profile is truncated; wait until it has been written, or copy or export it again");
    }
    buffer_.fail(fmt::format("it is not valid JSON at byte {}; export it again", position));
  }

 private:
  /// Level 0 holds the events, 1 their fields, and 2 their arguments.
  [[nodiscard]] bool is_below_list(std::size_t levels) const noexcept {
    return list_depth_ != 0 && depth_ == list_depth_ + levels;
  }

  [[nodiscard]] bool is_argument() const noexcept { return is_in_arguments_ && is_below_list(2); }

  bool descend() {
    ++depth_;
    key_.clear();
    return true;
  }

  bool ascend() {
    --depth_;
    key_.clear();
    return true;
  }

  void take_integer(std::int64_t value) {
    if (is_below_list(1) && key_ == "tid") event_.thread = value;
    if (!is_argument()) return;
    if (key_ == "Bytes") event_.bytes = value;
    if (key_ == "Addr") event_.address = static_cast<std::uint64_t>(value);
    if (key_ == "Total Allocated") event_.total_allocated = value;
    if (key_ == "Device Type") event_.device_type = value;
    if (key_ == "Device Id") event_.device_index = value;
    if (key_ == "Sequence number") event_.has_sequence_number = value >= 0;
  }

  bool take_number(double value) {
    buffer_.note_value();
    if (!is_below_list(1)) return true;
    if (key_ == "ts") event_.time = value;
    if (key_ == "dur") event_.duration = value;
    return true;
  }

  JsonBuffer& buffer_;
  const std::function<void(const ChromeEvent&)>& visit_;
  std::size_t depth_ = 0;
  std::size_t list_depth_ = 0;  // 0 outside the list
  bool has_found_list_ = false;
  bool is_in_arguments_ = false;
  std::string key_;
  ChromeEvent event_;
};

}  // namespace

bool starts_as_json(std::string_view start) {
  constexpr std::string_view kBlanks = " \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (start.starts_with(kByteOrderMark)) start.remove_prefix(kByteOrderMark.size());
  const std::size_t first = start.find_first_not_of(kBlanks);
  if (first == std::string_view::npos || (start[first] != '{' && start[first] != '[')) return false;
  const std::size_t second = start.find_first_not_of(kBlanks, first + 1);
  const std::string_view followers = start[first] == '{' ? "\"}" : "{[]";
  return second == std::string_view::npos ||
         followers.find(start[second]) != std::string_view::npos;
}

void read_chrome_events(InputFile& file, const std::function<void(const ChromeEvent&)>& visit) {
  JsonBuffer buffer(file);
  std::istream stream(&buffer);
  EventAssembler assembler(buffer, visit);
  nlohmann::json::sax_parse(stream, &assembler);
  if (!assembler.has_found_list()) {
    buffer.fail(
        "this JSON has no traceEvents; give what torch.profiler's export_chrome_trace writes, or a "
        "CSV file");
  }
}

}  // namespace tenure::detail
