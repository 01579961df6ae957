#include "trace/whole_file.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <utility>

#include "base/system_error.hpp"
#include "trace/compression/formats.hpp"

namespace tenure::detail {

WholeFile::WholeFile(std::filesystem::path path) : path_(std::move(path)) {
  if (const CompressedFormat* const format = format_to_write(path_)) {
    compressor_ = format->make_compressor();
    compressed_.resize(std::size_t{64} << 10);
    room_ = compressed_;
  }
  struct stat existing {};
  const bool exists = ::stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file_ = std::fopen(path_.c_str(), "we");
  } else if (!exists || ::access(path_.c_str(), W_OK) == 0) {
    target_ = exists ? std::filesystem::canonical(path_) : path_;
    draft_ = target_.parent_path() / fmt::format(".tenure-{:08x}", std::random_device()());
    file_ = std::fopen(draft_.c_str(), "wxe");
    if (file_ != nullptr && exists) ::fchmod(::fileno(file_), existing.st_mode);
  }
  if (file_ == nullptr) fail();
}

WholeFile::~WholeFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void WholeFile::write(std::string_view text) {
  if (!compressor_) return store(text);
  while (!text.empty()) {
    if (room_.empty()) store_compressed();
    compressor_->take(text, room_);
  }
}

void WholeFile::commit() {
  if (compressor_) {
    while (!compressor_->finish(room_)) store_compressed();
    store_compressed();
  }
  if (std::fflush(file_) != 0) fail();
  if (draft_.empty()) return;
  if (::fsync(::fileno(file_)) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) fail();
  draft_.clear();
}

void WholeFile::store(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail();
}

void WholeFile::store_compressed() {
  store({compressed_.data(), compressed_.size() - room_.size()});
  room_ = compressed_;
}

void WholeFile::fail() const {
  const int cause = errno;
  throw SystemError(cause, "cannot write '" + path_.string() + "'",
                    "name a file in a writable directory that has room");
}

}  // namespace tenure::detail
