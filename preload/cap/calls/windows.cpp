#include "preload/cap/calls/windows.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"

namespace tenure::preload {
namespace {

/// A write to a pipe or a log that is this small is meant to arrive in one piece.
constexpr std::size_t kLongestRecord = std::size_t{64} << 10;

}  // namespace

bool Stream::keeps_boundaries() const noexcept {
  const int errno_before = errno;
  int type = SOCK_STREAM;
  socklen_t length = sizeof type;
  getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &length);
  errno = errno_before;
  return type != SOCK_STREAM;
}

bool Stream::would_wait() const noexcept {
  if (access != detail::Access::Write || descriptor < 0 || !has_frames()) return false;
  const detail::InsideTenure inside;
  pollfd asked{descriptor, POLLIN, 0};
  return poll(&asked, 1, 0) == 0;
}

bool Stream::goes_on() const noexcept {
  if (access == detail::Access::Read || descriptor < 0) return true;
  if ((socket_flags & MSG_PEEK) != 0) return false;
  struct stat status {};
  return (socket_flags & MSG_WAITALL) != 0 ||
         (fstat(descriptor, &status) == 0 && !S_ISSOCK(status.st_mode) &&
          !S_ISFIFO(status.st_mode));
}

std::size_t total_bytes(Parts parts) noexcept {
  std::size_t bytes = 0;
  for (const iovec& part : parts) bytes += std::min(part.iov_len, detail::kMaxBytes);
  return bytes;
}

bool is_one_window(Parts parts, const Stream& stream) noexcept {
  if (!is_cap_on()) return true;
  const std::size_t bytes = total_bytes(parts);
  const bool is_compact =
      bytes <= kWindowBytes && (parts.size() <= WindowCutter::kMostParts || !has_frames());
  if (is_compact || bytes <= kLongestRecord) return true;
  // No datagram is longer than a window.
  const bool is_first_enough =
      stream.access == detail::Access::Write && parts.size() <= WindowCutter::kMostParts;
  return !is_first_enough && stream.keeps_boundaries();
}

iovec BounceBuffer::open(Parts window) noexcept {
  const detail::InsideTenure inside;
  const std::size_t bytes = total_bytes(window);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return {};
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return {memory, bytes};
}

void BounceBuffer::deliver(const iovec& bounce, std::size_t bytes, Parts window) noexcept {
  std::size_t done = 0;
  for (const iovec& part : window) {
    const std::size_t length = std::min(part.iov_len, bytes - done);
    std::copy_n(static_cast<const char*>(bounce.iov_base) + done, length,
                static_cast<char*>(part.iov_base));
    done += length;
  }
}

void BounceBuffer::close(void* bounce) noexcept {
  const detail::InsideTenure inside;
  munmap(static_cast<iovec*>(bounce)->iov_base, static_cast<iovec*>(bounce)->iov_len);
}

Parts WindowCutter::next_window() noexcept {
  std::size_t count = 0;
  window_bytes_ = 0;
  while (!parts_.empty() && count < window_.size() && window_bytes_ < kWindowBytes) {
    const iovec& part = parts_.front();
    const std::size_t taken = std::min(part.iov_len - done_in_part_, kWindowBytes - window_bytes_);
    if (taken != 0) window_[count++] = {static_cast<char*>(part.iov_base) + done_in_part_, taken};
    window_bytes_ += taken;
    done_in_part_ += taken;
    if (done_in_part_ != part.iov_len) continue;
    parts_ = parts_.subspan(1);
    done_in_part_ = 0;
  }
  return {window_.data(), count};
}

}  // namespace tenure::preload
