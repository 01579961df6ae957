#include "trace/input_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <new>
#include <stdexcept>
#include <utility>

#include "base/system_error.hpp"

namespace tenure::detail {

void InputFile::Closer::operator()(std::FILE* file) const noexcept { std::fclose(file); }

void InputFile::Closer::operator()(z_stream* stream) const noexcept {
  inflateEnd(stream);
  delete stream;
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (!file_) fail_to_read();
  stored_.resize(kPieceBytes);
  waiting_ = read_stored();
  if (!waiting_.starts_with("\x1f\x8b")) return;

  constexpr int kGzipFormat = 16;  // added to the bits of the window
  gzip_.reset(new z_stream{.next_in = reinterpret_cast<Bytef*>(stored_.data()),
                           .avail_in = static_cast<uInt>(std::exchange(waiting_, {}).size())});
  if (inflateInit2(gzip_.get(), MAX_WBITS + kGzipFormat) != Z_OK) throw std::bad_alloc();
  expanded_.resize(kPieceBytes);
}

std::string_view InputFile::peek() {
  if (waiting_.empty()) waiting_ = gzip_ ? expand() : read_stored();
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
  z_stream& stream = *gzip_;
  stream.next_out = reinterpret_cast<Bytef*>(expanded_.data());
  stream.avail_out = static_cast<uInt>(expanded_.size());
  while (stream.avail_out != 0) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(stored_.data());
      stream.avail_in = static_cast<uInt>(read_stored().size());
      if (stream.avail_in == 0 && !is_inside_member_) break;
    }
    if (!is_inside_member_ && *stream.next_in == 0) {  // gzip allows padding behind a member
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    const uInt offered = stream.avail_in;
    const int status = inflate(&stream, Z_NO_FLUSH);
    compressed_bytes_ += offered - stream.avail_in;
    is_inside_member_ = status != Z_STREAM_END;
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) {
      inflateReset(&stream);
    } else if (status != Z_OK) {
      throw std::invalid_argument(fmt::format("{}: the gzip file is {}; copy or write it again",
                                              path_.string(),
                                              status == Z_BUF_ERROR ? "truncated" : "damaged"));
    }
  }
  const std::size_t count = expanded_.size() - stream.avail_out;
  expanded_bytes_ += count;
  require_bounded_expansion();
  return {expanded_.data(), count};
}

void InputFile::require_bounded_expansion() const {
  const bool is_too_large = expanded_bytes_ > kMostExpandedBytes;
  const bool is_too_dense = expanded_bytes_ > kFreelyExpandedBytes &&
                            expanded_bytes_ / kMostExpansion > compressed_bytes_;
  if (!is_too_large && !is_too_dense) return;
  throw std::invalid_argument(fmt::format(
      "{}: it expands past the limit of {}; if you trust it, expand it with gunzip and open that",
      path_.string(),
      is_too_large ? format_bytes(kMostExpandedBytes)
                   : fmt::format("{} times its size", kMostExpansion)));
}

void InputFile::fail_to_read() const {
  const int cause = errno;
  throw SystemError(cause, "cannot read '" + path_.string() + "'",
                    "check the path and its permissions");
}

}  // namespace tenure::detail
