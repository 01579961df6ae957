#pragma once

// The two directions of a compressed format. Each call works until its input is used up or its
// output is full, and drops from the front of both what it has used.

#include <memory>
#include <span>
#include <string_view>

namespace tenure::detail {

class Expander {
 public:
  enum class State {
    Unfinished,
    Whole,  ///< the file may end here, or go on with another that was joined to it
    Damaged,
    NeedsTooMuchMemory,
  };

  virtual ~Expander() = default;

  [[nodiscard]] virtual State expand(std::string_view& input, std::span<char>& output) = 0;
};

class Compressor {
 public:
  virtual ~Compressor() = default;

  virtual void take(std::string_view& input, std::span<char>& output) = 0;
  /// Ends the file. Call it again, with more room, until it returns true.
  [[nodiscard]] virtual bool finish(std::span<char>& output) = 0;
};

[[nodiscard]] std::unique_ptr<Expander> make_gzip_expander();
[[nodiscard]] std::unique_ptr<Compressor> make_gzip_compressor();
[[nodiscard]] std::unique_ptr<Expander> make_zstd_expander();
[[nodiscard]] std::unique_ptr<Compressor> make_zstd_compressor();

}  // namespace tenure::detail
