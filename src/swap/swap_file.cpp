#include "swap/swap_file.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/system_error.hpp"
#include "device/region.hpp"
#include "disk/page_file.hpp"
#include "swap/own_process.hpp"

namespace tenure::detail {
namespace {

/// Growing the file waits for the transfers that are under way, so it goes in steps.
constexpr std::size_t kPlacesInAStep = 32;

struct flock lock_on_forks(short type, std::uint32_t first, std::uint32_t end) noexcept {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first};
}

}  // namespace

const char* remedy_for(int error) noexcept {
  return error == ENOSPC || error == EDQUOT
             ? "free some space there, or give --directory one on a larger disk"
         : error == EFBIG ? "raise `ulimit -f`"
         : error == EBADF ? "the program has closed Tenure's descriptor, so run it without --memory"
                          : "check that disk, or give --directory one on another";
}

SwapFile::SwapFile(const std::filesystem::path& directory)
    : directory_(std::filesystem::absolute(PageFile::directory_for(directory))),
      scratch_name_(directory_ / "tenure-XXXXXX") {
  const std::optional<PrivateFile> file = PrivateFile::duplicate(PageFile(directory_).disk_file());
  if (!file) throw SystemError(EMFILE, "cannot open a file to page to", "raise `ulimit -n`");
  file_ = *file;
}

int SwapFile::make_scratch_file() noexcept {
  std::fill_n(scratch_name_.rbegin(), std::strlen("XXXXXX"), 'X');
  const int file = mkostemp(scratch_name_.data(), O_CLOEXEC);
  if (file >= 0) unlink(scratch_name_.c_str());
  return file;
}

bool SwapFile::has_room_for(std::size_t bytes) const noexcept {
  struct statvfs disk {};
  return fstatvfs(file_.disk_file.descriptor, &disk) != 0 || disk.f_blocks == 0 ||
         bytes <= disk.f_bavail * disk.f_frsize;
}

int SwapFile::make_free_place() noexcept {
  if (free_.empty()) reclaim_retired();
  if (!free_.empty()) return 0;
  return add_places(kPlacesInAStep) == 0 || !free_.empty() ? 0 : add_places(1);
}

int SwapFile::add_places(std::size_t count) noexcept try {
  if (creation_error_ != 0) return creation_error_;
  if (!file_.is_intact()) return EBADF;
  // Trying would fill the disk for everyone before it failed.
  if (!has_room_for(count * kFrameBytes)) return ENOSPC;
  const std::size_t most_places = end_ / kFrameBytes + count;
  reserve_amply(free_, most_places);
  reserve_amply(holes_, most_places);
  reserve_amply(retired_, most_places);

  for (; count != 0 && !holes_.empty(); --count) {
    if (const int error = allocate(holes_.back(), kFrameBytes)) return error;
    free_.push_back(holes_.back());
    holes_.pop_back();
  }
  if (count == 0) return 0;
  if (const int error = allocate(end_, count * kFrameBytes)) return error;
  end_ += count * kFrameBytes;
  for (std::size_t place = 1; place <= count; ++place) free_.push_back(end_ - place * kFrameBytes);
  return 0;
} catch (const std::bad_alloc&) {
  return ENOMEM;
}

int SwapFile::allocate(std::size_t offset, std::size_t bytes) const noexcept {
  if (offset + bytes > largest_file_bytes()) return EFBIG;
  const auto change = [&](int mode) {
    return fallocate(file_.disk_file.descriptor, mode, static_cast<off_t>(offset),
                     static_cast<off_t>(bytes));
  };
  if (change(0) == 0 || errno == EOPNOTSUPP) return 0;
  const int error = errno;
  change(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
  return error;
}

void SwapFile::release_some_space() noexcept {
  reclaim_retired();
  if (free_.empty() || !file_.is_intact()) return;
  for (std::size_t done = 0; done < kPlacesInAStep && !free_.empty(); ++done) {
    fallocate(file_.disk_file.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(free_.back()), kFrameBytes);
    holes_.push_back(free_.back());
    free_.pop_back();
  }
}

int SwapFile::take(DiskCopy& copy) noexcept {
  if (const int error = make_free_place()) return error;
  // The program may have lowered its limit since the place was made.
  if (free_.back() + kFrameBytes > largest_file_bytes()) return EFBIG;
  copy = {.file = file_, .offset = free_.back(), .forks_before = forks_};
  free_.pop_back();
  ++taken_;
  return 0;
}

void SwapFile::give_back(const DiskCopy& copy) noexcept {
  if (!owns(copy)) return;
  --taken_;
  if (copy.forks_before == forks_) return free_.push_back(copy.offset);
  retired_.push_back({copy.offset, copy.forks_before, forks_});
}

void SwapFile::reclaim_retired() noexcept {
  Retired asked{};
  bool is_read = false;
  std::erase_if(retired_, [&](const Retired& place) {
    if (place.first_fork < forks_without_lock_) return false;
    if (place.first_fork != asked.first_fork || place.end_fork != asked.end_fork) {
      struct flock lock = lock_on_forks(F_WRLCK, place.first_fork, place.end_fork);
      is_read =
          fcntl(file_.disk_file.descriptor, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
      asked = place;
    }
    if (!is_read) free_.push_back(place.offset);
    return !is_read;
  });
}

void SwapFile::prepare_fork() noexcept {
  if (taken_ == 0) return;
  childs_view_ = file_.reopen();
  struct flock lock = lock_on_forks(F_RDLCK, forks_, forks_ + 1);
  ++forks_;
  if (!childs_view_ || fcntl(childs_view_->disk_file.descriptor, F_OFD_SETLK, &lock) != 0) {
    forks_without_lock_ = forks_;
  }
}

void SwapFile::resume_parent() noexcept {
  if (childs_view_) childs_view_->close();
  childs_view_.reset();
}

void SwapFile::start_child() noexcept {
  // The copies keep their descriptor's number, which now holds the lock, and stays open for good.
  if (childs_view_) dup3(childs_view_->disk_file.descriptor, file_.disk_file.descriptor, O_CLOEXEC);
  resume_parent();
  if (taken_ == 0) file_.close();
  const bool was_direct = std::exchange(file_, {}).disk_file.is_direct;
  end_ = taken_ = forks_ = forks_without_lock_ = 0;
  free_.clear();
  holes_.clear();
  retired_.clear();
  // A failure matters only once the child has to write.
  const int made = make_scratch_file();
  creation_error_ = made < 0 ? errno : EMFILE;
  if (made < 0) return;
  const DiskFile like_parents{made, was_direct && fcntl(made, F_SETFL, O_DIRECT) == 0};
  if (const std::optional<PrivateFile> file = PrivateFile::duplicate(like_parents)) {
    file_ = *file;
    creation_error_ = 0;
  }
  close(made);
}

}  // namespace tenure::detail
