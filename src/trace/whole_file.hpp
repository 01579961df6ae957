#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "trace/compression/codec.hpp"

namespace tenure::detail {

/// Writes a file that appears whole, on commit, or not at all. Devices and pipes cannot be
/// replaced, and are written directly. It is compressed if its name ends in .gz or .zst. The name
/// of another compression throws std::invalid_argument, and other failures std::system_error.
class WholeFile {
 public:
  explicit WholeFile(std::filesystem::path path);
  WholeFile(const WholeFile&) = delete;
  WholeFile& operator=(const WholeFile&) = delete;
  ~WholeFile();

  void write(std::string_view text);
  void commit();

 private:
  void store(std::string_view bytes);
  void store_compressed();
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path target_;  // path_ with its links followed
  std::filesystem::path draft_;   // empty when writing directly, and once committed
  std::FILE* file_ = nullptr;

  std::unique_ptr<Compressor> compressor_;  // null for a plain file
  std::vector<char> compressed_;
  std::span<char> room_;  // the unused end of compressed_
};

}  // namespace tenure::detail
