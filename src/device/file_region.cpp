#include <system_error>
#include <utility>

#include "base/system_error.hpp"
#include "device/backing_file.hpp"
#include "device/host_region.hpp"
#include "device/machine.hpp"

namespace tenure::detail {
namespace {

using Kind = BackingFile::Kind;

std::filesystem::path temporary_directory() {
  std::error_code error;
  std::filesystem::path directory = std::filesystem::temp_directory_path(error);
  if (error) {
    throw SystemError(error.value(), "cannot use the temporary directory",
                      "set TMPDIR or `directory` to one that exists");
  }
  return directory;
}

/// A window on a file, from `start` on.
class FileRegion final : public HostRegion {
 public:
  FileRegion(std::shared_ptr<const BackingFile> file, std::size_t start, std::size_t bytes)
      : HostRegion(bytes), file_(std::move(file)), start_(start) {
    file_->map(data(), start_, size());
  }

  ~FileRegion() override { file_->discard(start_, size()); }

  void commit(std::size_t offset, std::size_t bytes) override {
    file_->allocate(start_ + offset, bytes);
  }

  bool release(std::size_t offset, std::size_t bytes) noexcept override {
    return drop_pages(offset, bytes) && file_->discard(start_ + offset, bytes);
  }

  bool move_frame_from(Region& /*source*/, std::size_t /*source_offset*/,
                       std::size_t /*offset*/) override {
    return false;
  }

 private:
  std::shared_ptr<const BackingFile> file_;
  std::size_t start_;
};

/// Gives each region the next stretch of one file. What is never committed stays a hole.
class FileBacking final : public Backing {
 public:
  FileBacking(Kind kind, const std::filesystem::path& path, std::filesystem::path directory)
      : file_(std::make_shared<BackingFile>(kind, path)),
        directory_(std::move(directory)),
        existing_bytes_(file_->size()) {}

  [[nodiscard]] MemoryTraits traits() const noexcept override {
    return {.is_zero_when_fresh = file_->kind() != Kind::Named};
  }
  [[nodiscard]] std::size_t existing_bytes() const noexcept override { return existing_bytes_; }

  [[nodiscard]] std::unique_ptr<Backing> make_separate() const override {
    return file_->kind() == Kind::SharedMemory ? shared_memory_backing()
                                               : nameless_file_backing(directory_);
  }

 private:
  void check_room(std::size_t bytes) const override {
    if (file_->kind() == Kind::SharedMemory) {
      check_machine_has(bytes);
    } else {
      file_->check_room(next_start_, bytes);
    }
  }

  std::unique_ptr<Region> make_region(std::size_t bytes) override {
    auto region = std::make_unique<FileRegion>(file_, next_start_, bytes);
    next_start_ += region->size();
    return region;
  }

  std::shared_ptr<const BackingFile> file_;
  std::filesystem::path directory_;
  std::size_t existing_bytes_;
  std::size_t next_start_ = 0;
};

}  // namespace

std::unique_ptr<Backing> shared_memory_backing() {
  return std::make_unique<FileBacking>(Kind::SharedMemory, "", "");
}

std::unique_ptr<Backing> named_file_backing(const std::filesystem::path& file,
                                            const std::filesystem::path& directory) {
  return std::make_unique<FileBacking>(Kind::Named, file, directory);
}

std::unique_ptr<Backing> nameless_file_backing(const std::filesystem::path& directory) {
  return std::make_unique<FileBacking>(
      Kind::Nameless, directory.empty() ? temporary_directory() : directory, directory);
}

}  // namespace tenure::detail
