#include "trace/profile/json_stream.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

namespace tenure::detail {

std::string_view JsonSource::next_piece() {
  // The parser keeps the whole of a text or a number, so that is bounded.
  constexpr std::size_t kMostBytesBetweenValues = std::size_t{16} << 20;
  if (bytes_since_value_ > kMostBytesBetweenValues) {
    file_.refuse(fmt::format("a value or a blank in it is past the limit of {}; export it again",
                             format_bytes(kMostBytesBetweenValues)));
  }
  std::string_view piece = file_.take();
  has_ended_ = piece.empty();
  if (has_ended_) piece = std::string_view("\0", 1);
  bytes_given_ += piece.size();
  bytes_since_value_ += piece.size();
  return piece;
}

}  // namespace tenure::detail
