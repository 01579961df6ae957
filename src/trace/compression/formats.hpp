#pragma once

// Which compressed format a file has. Both functions return null for a plain file, and throw
// std::invalid_argument for a format that Tenure can name but has no codec for.

#include <filesystem>
#include <memory>
#include <string_view>

#include "trace/compression/codec.hpp"

namespace tenure::detail {

struct CompressedFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view expanding_command;
  bool (*is_start)(std::string_view bytes);
  std::unique_ptr<Expander> (*make_expander)() = nullptr;
  std::unique_ptr<Compressor> (*make_compressor)() = nullptr;
};

/// By the file's first bytes, whatever its name.
[[nodiscard]] const CompressedFormat* format_to_read(const std::filesystem::path& path,
                                                     std::string_view start);

/// By the end of the file's name.
[[nodiscard]] const CompressedFormat* format_to_write(const std::filesystem::path& path);

}  // namespace tenure::detail
