#include "trace/whole_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <string>
#include <utility>

#include "base/system_error.hpp"

namespace tenure::detail {

WholeFile::WholeFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat existing {};
  const bool exists = ::stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    file_ = std::fopen(path_.c_str(), "we");
  } else if (!exists || ::access(path_.c_str(), W_OK) == 0) {
    target_ = exists ? std::filesystem::canonical(path_) : path_;
    draft_ = target_.parent_path() / (".tenure-" + std::to_string(std::random_device()()));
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
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void WholeFile::commit() {
  if (std::fflush(file_) != 0) fail();
  if (draft_.empty()) return;
  if (::fsync(::fileno(file_)) != 0 || std::rename(draft_.c_str(), target_.c_str()) != 0) fail();
  draft_.clear();
}

void WholeFile::fail() const {
  const int cause = errno;
  throw SystemError(cause, "cannot write '" + path_.string() + "'",
                    "name a file in a writable directory that has room");
}

}  // namespace tenure::detail
