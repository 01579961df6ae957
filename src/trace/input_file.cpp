#include "trace/input_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <cerrno>
#include <span>
#include <stdexcept>
#include <utility>

#include "base/system_error.hpp"
#include "trace/foreign_capture.hpp"

namespace tenure::detail {

void InputFile::Closer::operator()(std::FILE* file) const noexcept { std::fclose(file); }

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (!file_) fail_to_read();
  stored_.resize(kPieceBytes);
  waiting_ = read_stored();
  refuse_foreign_capture(*this, waiting_);  // expanding one would be the wrong advice
  format_ = format_to_read(path_, waiting_);
  if (format_ == nullptr) return;

  expander_ = format_->make_expander();
  compressed_ = std::exchange(waiting_, {});
  expanded_.resize(kPieceBytes);
}

std::string_view InputFile::peek() {
  if (waiting_.empty()) waiting_ = expander_ ? expand() : read_stored();
  return waiting_;
}

std::string_view InputFile::take(std::size_t most) {
  const std::string_view taken = peek().substr(0, most);
  waiting_.remove_prefix(taken.size());
  return taken;
}

std::string_view InputFile::read_stored() {
  const std::size_t count = std::fread(stored_.data(), 1, stored_.size(), file_.get());
  if (std::ferror(file_.get()) != 0) fail_to_read();
  return {stored_.data(), count};
}

std::string_view InputFile::expand() {
  using State = Expander::State;
  std::span<char> room(expanded_);
  while (!room.empty()) {
    if (compressed_.empty()) compressed_ = read_stored();
    const std::size_t offered = compressed_.size();
    if (offered == 0 && is_whole_) break;
    const std::size_t room_before = room.size();
    const State state = expander_->expand(compressed_, room);
    compressed_bytes_ += offered - compressed_.size();
    is_whole_ = state == State::Whole;
    if (state == State::Damaged) refuse_as("damaged");
    if (state == State::NeedsTooMuchMemory) refuse_to_expand("it needs a very long window");
    if (offered == 0 && room.size() == room_before && !is_whole_) refuse_as("truncated");
  }
  const std::size_t count = expanded_.size() - room.size();
  expanded_bytes_ += count;
  require_bounded_expansion();
  return {expanded_.data(), count};
}

void InputFile::require_bounded_expansion() const {
  const bool is_too_large = expanded_bytes_ > kMostExpandedBytes;
  const bool is_too_dense = expanded_bytes_ > kFreelyExpandedBytes &&
                            expanded_bytes_ / kMostExpansion > compressed_bytes_;
  if (!is_too_large && !is_too_dense) return;
  refuse_to_expand("it expands past the limit of " +
                   (is_too_large ? format_bytes(kMostExpandedBytes)
                                 : fmt::format("{} times its size", kMostExpansion)));
}

void InputFile::refuse(std::string_view reason) const {
  throw std::invalid_argument(fmt::format("{}: {}", path_.string(), reason));
}

void InputFile::refuse_as(std::string_view fault) const {
  refuse(fmt::format("the {} file is {}; copy or write it again", format_->name, fault));
}

void InputFile::refuse_to_expand(std::string_view reason) const {
  refuse(fmt::format("{}; if you trust it, expand it with {} and open that", reason,
                     format_->expanding_command));
}

void InputFile::fail_to_read() const {
  const int cause = errno;
  throw SystemError(cause, "cannot read '" + path_.string() + "'",
                    "check the path and its permissions");
}

}  // namespace tenure::detail
