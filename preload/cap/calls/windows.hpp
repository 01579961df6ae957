#pragma once

// A read or write can be larger than the cap, and no thread can be stopped in the middle of one. So
// it is made as several calls, each on a *window* of the memory that is pinned for that call alone.

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>

#include "preload/cap/calls/pinned_call.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {

struct Stream {
  int descriptor = -1;
  /// Write if the data comes into memory.
  detail::Access access = detail::Access::Read;
  int socket_flags = 0;
  /// Whether each call is one system call through libc, which writes only this beside the window.
  bool is_plain_call = false;
  std::span<const detail::Extent> also_written;

  /// Whether a second call would make a second message.
  [[nodiscard]] bool keeps_boundaries() const noexcept;
  /// Whether the call would now wait for data, perhaps for hours.
  [[nodiscard]] bool would_wait() const noexcept;
  /// Whether one call would have gone on after a full window, rather than return what it had.
  [[nodiscard]] bool goes_on() const noexcept;
};

template <CallName Name>
Stream stream_of(int descriptor, detail::Access access, int socket_flags = 0,
                 std::span<const detail::Extent> also_written = {}) noexcept {
  return {descriptor, access, socket_flags, NextCall<Name>::is_of_libc(), also_written};
}

using Parts = std::span<const iovec>;

inline constexpr std::size_t kWindowBytes = 2 * detail::kFrameBytes;

/// Makes a call on memory that is open.
template <class Call>
[[gnu::always_inline]] inline ssize_t call_on_stream(Parts window, const Stream& stream,
                                                     Call call) {
  static_assert(sizeof(iovec) == sizeof(detail::Extent));
  if (!stream.is_plain_call) return call();
  const std::span filled(reinterpret_cast<const detail::Extent*>(window.data()),
                         stream.access == detail::Access::Write ? window.size() : 0);
  return call_waiting({filled, stream.also_written}, call);
}

/// As many as io_uring registers at once.
inline constexpr std::size_t kMostHeldParts = 1 << 14;

/// For a call after which the kernel goes on using the parts, and perhaps their list.
inline void pin_parts_for_long(const iovec* parts, std::size_t count) noexcept {
  if (parts == nullptr || count > kMostHeldParts) return;  // the kernel will refuse
  pin_buffer_for_long({detail::address_of(parts), count * sizeof(iovec)}, LongPinKind::Open);
  for (const iovec& part : Parts(parts, count))
    pin_buffer_for_long({detail::address_of(part.iov_base), part.iov_len});
}

[[nodiscard]] std::size_t total_bytes(Parts parts) noexcept;
/// Whether the parts can be pinned at once, or have to be.
[[nodiscard]] bool is_one_window(Parts parts, const Stream& stream) noexcept;

/// Cuts parts into windows.
class WindowCutter {
 public:
  static constexpr std::size_t kMostParts = 16;

  explicit WindowCutter(Parts parts) noexcept : parts_(parts) {}

  /// Empty at the end. It holds until the next call.
  [[nodiscard]] Parts next_window() noexcept;
  [[nodiscard]] std::size_t window_bytes() const noexcept { return window_bytes_; }

 private:
  Parts parts_;
  std::size_t done_in_part_ = 0;
  std::size_t window_bytes_ = 0;
  std::array<iovec, kMostParts> window_{};
};

/// The list of parts may lie in a large block too.
template <class Call>
ssize_t call_on_window(Parts window, detail::Access access, Call call) {
  auto* const operands =
      static_cast<Operand*>(__builtin_alloca((window.size() + 1) * sizeof(Operand)));
  for (std::size_t index = 0; index < window.size(); ++index) {
    operands[index] = {window[index].iov_base, window[index].iov_len, access};
  }
  operands[window.size()] = {window.data(), window.size_bytes(), detail::Access::Read};
  return call_pinned({operands, window.size() + 1}, call);
}

/// Memory that takes none until data comes. It stands in for a window, which is then not pinned.
struct BounceBuffer {
  /// Its base is null if there are no addresses for it.
  [[nodiscard]] static iovec open(Parts window) noexcept;
  static void deliver(const iovec& bounce, std::size_t bytes, Parts window) noexcept;
  static void close(void* bounce) noexcept;
};

/// Makes `call(window)`, or one that has the same effect.
template <class Call>
ssize_t move_window(Parts window, const Stream& stream, Call call) {
  iovec bounce = stream.would_wait() ? BounceBuffer::open(window) : iovec{};
  const auto call_on = [&](Parts open) {
    return call_on_stream(open, stream, [&] { return call(open); });
  };
  if (bounce.iov_base == nullptr)
    return call_on_window(window, stream.access, [&] { return call_on(window); });
  _pthread_cleanup_buffer cleanup{};
  _pthread_cleanup_push(&cleanup, BounceBuffer::close, &bounce);
  const ssize_t moved = call_on(Parts(&bounce, 1));
  if (moved > 0) BounceBuffer::deliver(bounce, static_cast<std::size_t>(moved), window);
  _pthread_cleanup_pop(&cleanup, 1);
  return moved;
}

/// False also for a list that the kernel will refuse.
inline bool may_get_frames(Parts parts) noexcept {
  const auto is_ours = [](const iovec& part) { return may_get_frames(part.iov_base); };
  return parts.size() <= IOV_MAX && parts.data() != nullptr &&
         (may_get_frames(parts.data()) || std::any_of(parts.begin(), parts.end(), is_ours));
}

/// Moves the bytes that one call on all the parts would. `call(window, done)` makes one, after
/// `done` bytes.
template <class Call>
ssize_t move_in_windows(Parts parts, const Stream& stream, Call call) {
  if (parts.size() > IOV_MAX || parts.data() == nullptr || detail::may_hold_locks)
    return call(parts, 0);
  if (is_one_window(parts, stream)) {
    return move_window(parts, stream, [&](Parts all) { return call(all, 0); });
  }
  WindowCutter cutter(parts);
  for (std::size_t done = 0;;) {
    const Parts window = cutter.next_window();
    if (window.empty() || (done != 0 && !stream.goes_on())) return static_cast<ssize_t>(done);
    const ssize_t moved = move_window(window, stream, [&](Parts part) { return call(part, done); });
    if (moved < 0) return done != 0 ? static_cast<ssize_t>(done) : moved;
    done += static_cast<std::size_t>(moved);
    if (is_sharing_on() && stream.access == detail::Access::Write) share_if_filled(moved);
    if (static_cast<std::size_t>(moved) != cutter.window_bytes()) return static_cast<ssize_t>(done);
  }
}

/// The same for one buffer, with `call(buffer, bytes, done)`.
template <class Call>
[[gnu::always_inline]] inline ssize_t move_in_windows(const void* buffer, std::size_t bytes,
                                                      const Stream& stream, Call call) {
  const iovec part{const_cast<void*>(buffer), bytes};
  if (bytes <= kWindowBytes && !may_get_frames(buffer)) [[likely]]
    return call_on_stream({&part, 1}, stream, [&] { return call(part.iov_base, bytes, 0); });
  return move_in_windows({&part, 1}, stream, [&](Parts window, std::size_t done) {
    return call(window[0].iov_base, window[0].iov_len, done);
  });
}

}  // namespace tenure::preload
