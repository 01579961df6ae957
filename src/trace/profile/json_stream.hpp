#pragma once

// A file as the JSON parser reads it.

#include <cstddef>
#include <string_view>

#include "trace/input_file.hpp"

// Release 1.1.0 adds to a null pointer to learn that its empty stack must grow.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#define RAPIDJSON_NAMESPACE tenure_rapidjson  // a program may link another release too
#include <rapidjson/reader.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

namespace tenure::detail {

/// Hands out a file's pieces, and bounds what the parser holds at once.
class JsonSource {
 public:
  explicit JsonSource(InputFile& file) : file_(file) {}

  /// Never empty: behind the file's end come zero bytes, which end the parser.
  [[nodiscard]] std::string_view next_piece();
  void note_value() noexcept { bytes_since_value_ = 0; }

  [[nodiscard]] std::size_t bytes_given() const noexcept { return bytes_given_; }
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  [[nodiscard]] const InputFile& file() const noexcept { return file_; }

 private:
  InputFile& file_;
  std::size_t bytes_given_ = 0;
  std::size_t bytes_since_value_ = 0;
  bool has_ended_ = false;
};

/// RapidJSON's concept of a stream. The parser copies it into its loops, where it fits in
/// registers.
class JsonStream {
 public:
  using Ch = char;

  explicit JsonStream(JsonSource& source) : source_(&source) { refill(); }

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON's names
  [[nodiscard]] char Peek() const { return *next_; }
  char Take() {
    const char letter = *next_;
    if (++next_ == end_) [[unlikely]] {
      refill();
    }
    return letter;
  }
  [[nodiscard]] std::size_t Tell() const {
    return source_->bytes_given() - static_cast<std::size_t>(end_ - next_);
  }

  // The concept demands these, which only parsing in place calls.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }
  // NOLINTEND(readability-identifier-naming)

 private:
  void refill() {
    const std::string_view piece = source_->next_piece();
    next_ = piece.data();
    end_ = next_ + piece.size();
  }

  JsonSource* source_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace tenure::detail

template <>
struct tenure_rapidjson::StreamTraits<tenure::detail::JsonStream> {
  enum { copyOptimization = 1 };  // NOLINT(readability-identifier-naming): RapidJSON's
};
