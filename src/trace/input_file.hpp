#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "trace/compression/formats.hpp"

namespace tenure::detail {

/// The bytes of a file or a pipe, piece by piece, expanded if it is gzip or zstd. A failure to read
/// throws std::system_error. Another compression, damage, or expansion past a limit throws
/// std::invalid_argument.
class InputFile {
 public:
  static constexpr std::size_t kPieceBytes = std::size_t{64} << 10;

  // A file may expand to kMostExpandedBytes. Beyond kFreelyExpandedBytes it may also expand only
  // kMostExpansion times, which real traces are far from, so that a bomb is refused early.
  static constexpr std::size_t kMostExpandedBytes = std::size_t{8} << 30;
  static constexpr std::size_t kFreelyExpandedBytes = std::size_t{64} << 20;
  static constexpr std::size_t kMostExpansion = 500;

  explicit InputFile(std::filesystem::path path);

  /// The bytes that come next, without taking them. It is empty only at the end.
  [[nodiscard]] std::string_view peek();
  /// Takes up to `most` of those. They are valid until the next call.
  [[nodiscard]] std::string_view take(std::size_t most = kPieceBytes);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Throws std::invalid_argument, with the path before the reason.
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  struct Closer {
    void operator()(std::FILE* file) const noexcept;
  };

  [[nodiscard]] std::string_view read_stored();
  [[nodiscard]] std::string_view expand();
  void require_bounded_expansion() const;
  [[noreturn]] void refuse_as(std::string_view fault) const;
  [[noreturn]] void refuse_to_expand(std::string_view reason) const;
  [[noreturn]] void fail_to_read() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Closer> file_;
  std::vector<char> stored_;
  std::string_view waiting_;  // in stored_, or for a compressed file in expanded_

  const CompressedFormat* format_ = nullptr;  // null for a plain file
  std::unique_ptr<Expander> expander_;
  std::string_view compressed_;  // what is left in stored_
  std::vector<char> expanded_;
  bool is_whole_ = false;
  std::size_t compressed_bytes_ = 0;
  std::size_t expanded_bytes_ = 0;
};

}  // namespace tenure::detail
