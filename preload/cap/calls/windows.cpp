#include "preload/cap/calls/windows.hpp"

#include <sys/stat.h>

#include <cerrno>

namespace tenure::preload {
namespace {

constexpr std::size_t kWindowBytes = 2 * detail::kFrameBytes;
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

bool Stream::goes_on() const noexcept {
  if (access == detail::Access::Read || descriptor < 0) return true;
  if ((socket_flags & MSG_PEEK) != 0) return false;
  struct stat status {};
  return (socket_flags & MSG_WAITALL) != 0 ||
         (fstat(descriptor, &status) == 0 && !S_ISSOCK(status.st_mode) &&
          !S_ISFIFO(status.st_mode));
}

bool is_one_window(Parts parts, const Stream& stream) noexcept {
  if (!has_handed_over()) return true;
  std::size_t bytes = 0;
  for (const iovec& part : parts) bytes += std::min(part.iov_len, detail::kMaxBytes);
  const bool is_compact = bytes <= kWindowBytes && parts.size() <= WindowCutter::kMostParts;
  return is_compact || bytes <= kLongestRecord || stream.keeps_boundaries();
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
