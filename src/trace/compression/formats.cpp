#include "trace/compression/formats.hpp"

#include <tenure/trace/trace_file.hpp>

#include <fmt/format.h>

#include <array>
#include <stdexcept>

namespace tenure::detail {
namespace {

constexpr auto kCompressedFormats = std::to_array<CompressedFormat>({
    {"gzip", ".gz", "gunzip", [](std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); },
     make_gzip_expander, make_gzip_compressor},
    // pzstd starts with a frame that readers skip.
    {"zstd", ".zst", "unzstd",
     [](std::string_view bytes) {
       return bytes.starts_with("\x28\xb5\x2f\xfd") || bytes.starts_with("\x50\x2a\x4d\x18");
     },
     make_zstd_expander, make_zstd_compressor},
    {"xz", ".xz", "unxz", [](std::string_view bytes) { return bytes.starts_with("\3757zXZ"); }},
    // A title could start with the three letters, so the mark of the first block counts too.
    {"bzip2", ".bz2", "bunzip2",
     [](std::string_view bytes) { return bytes.starts_with("BZh") && bytes.find("1AY&SY") == 4; }},
    {"lz4", ".lz4", "unlz4",
     [](std::string_view bytes) { return bytes.starts_with("\x04\x22\x4d\x18"); }},
    {"zip", ".zip", "unzip, or save it as CSV if it is a spreadsheet",
     [](std::string_view bytes) { return bytes.starts_with("PK\x03\x04"); }},
});

}  // namespace

const CompressedFormat* format_to_read(const std::filesystem::path& path, std::string_view start) {
  for (const CompressedFormat& format : kCompressedFormats) {
    if (!format.is_start(start)) continue;
    if (format.make_expander != nullptr) return &format;
    throw std::invalid_argument(fmt::format(
        "{}: it is compressed as {}, and only gzip and zstd are read; expand it with {}",
        path.string(), format.name, format.expanding_command));
  }
  return nullptr;
}

const CompressedFormat* format_to_write(const std::filesystem::path& path) {
  for (const CompressedFormat& format : kCompressedFormats) {
    if (!path.native().ends_with(format.extension)) continue;
    if (format.make_compressor != nullptr) return &format;
    throw std::invalid_argument(fmt::format(
        "{}: that name is for {}, and only gzip and zstd are written; end it in .gz or .zst, or "
        "leave out {}",
        path.string(), format.name, format.extension));
  }
  return nullptr;
}

void require_writable_format(const std::filesystem::path& path) { (void)format_to_write(path); }

}  // namespace tenure::detail
