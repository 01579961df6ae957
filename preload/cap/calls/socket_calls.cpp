// The calls that send and receive on sockets.

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "preload/cap/calls/windows.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/core/next_call.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is glibc's
extern "C" [[noreturn]] void __chk_fail();

namespace tenure::preload {
namespace {

using detail::Access;

Parts parts_of(const msghdr& message) noexcept { return {message.msg_iov, message.msg_iovlen}; }

/// With MSG_ZEROCOPY the kernel goes on reading the pages after the call.
void pin_if_not_copied(Parts parts, int flags) noexcept {
  if ((flags & MSG_ZEROCOPY) != 0) pin_parts_for_long(parts.data(), parts.size());
}

/// The address and the ancillary data go with the first window.
template <CallName Name>
ssize_t move_message(int socket, msghdr& message, Access access, int flags) {
  const auto move_part = [&](Parts window, std::size_t done) {
    msghdr part = done == 0 ? message : msghdr{};
    part.msg_iov = const_cast<iovec*>(window.data());
    part.msg_iovlen = window.size();
    const ssize_t moved = call_next<Name, ssize_t>(socket, &part, flags);
    if (done == 0 && moved >= 0) {
      message.msg_namelen = part.msg_namelen;
      message.msg_controllen = part.msg_controllen;
      message.msg_flags = part.msg_flags;
    }
    return moved;
  };
  const std::array<detail::Extent, 3> written{
      {{detail::address_of(&message), sizeof message},
       {detail::address_of(message.msg_name), message.msg_namelen},
       {detail::address_of(message.msg_control), message.msg_controllen}}};
  return call_with(
      [&] {
        return move_in_windows(parts_of(message), stream_of<Name>(socket, access, flags, written),
                               move_part);
      },
      Operand(message.msg_name, message.msg_namelen, access),
      Operand(message.msg_control, message.msg_controllen, access));
}

bool may_use_frames(const msghdr& message) noexcept {
  return may_get_frames(&message) || may_get_frames(message.msg_name) ||
         may_get_frames(message.msg_control) || may_get_frames(parts_of(message));
}

/// Pins one message after another, and makes the call at the bottom.
template <class Call>
int call_on_messages(std::span<mmsghdr> messages, Access access, const Call& call) {
  if (messages.empty()) return call();
  const msghdr& first = messages.front().msg_hdr;
  const auto call_on_rest = [&] { return call_on_messages(messages.subspan(1), access, call); };
  if (!may_use_frames(first) || first.msg_iovlen > IOV_MAX) return call_on_rest();
  return call_with(
      [&] { return static_cast<int>(call_on_window(parts_of(first), access, call_on_rest)); },
      Operand(messages.data(), sizeof(mmsghdr)), Operand(first.msg_name, first.msg_namelen, access),
      Operand(first.msg_control, first.msg_controllen, access));
}

/// Moving fewer messages than were asked for is allowed, and bounds what is pinned.
template <CallName Name>
int move_messages(int socket, mmsghdr* messages, unsigned count, Access access, int flags,
                  timespec* timeout) {
  constexpr unsigned kMostPinnedMessages = 32;
  const auto is_ours = [](const mmsghdr& one) { return may_use_frames(one.msg_hdr); };
  if (messages == nullptr ||
      std::none_of(messages, messages + std::min<unsigned>(count, IOV_MAX), is_ours)) {
    return call_next<Name>(socket, messages, count, flags, timeout);
  }
  count = std::min(count, kMostPinnedMessages);
  return call_on_messages({messages, count}, access,
                          [&] { return call_next<Name>(socket, messages, count, flags, timeout); });
}

}  // namespace

TENURE_REPLACE(ssize_t, sendto,
               (int socket, const void* buffer, std::size_t bytes, int flags, const sockaddr* peer,
                socklen_t peer_bytes)) {
  const iovec whole{const_cast<void*>(buffer), bytes};
  pin_if_not_copied({&whole, 1}, flags);
  const auto send_part = [=](void* part, std::size_t length, std::size_t /*done*/) {
    return call_next<"sendto", ssize_t>(socket, part, length, flags, peer, peer_bytes);
  };
  return call_with(
      [&] {
        return move_in_windows(buffer, bytes, stream_of<"sendto">(socket, Access::Read, flags),
                               send_part);
      },
      Operand(peer, peer_bytes, Access::Read));
}

TENURE_REPLACE(ssize_t, send, (int socket, const void* buffer, std::size_t bytes, int flags)) {
  const iovec whole{const_cast<void*>(buffer), bytes};
  pin_if_not_copied({&whole, 1}, flags);
  return move_in_windows(buffer, bytes, stream_of<"send">(socket, Access::Read, flags),
                         [=](void* part, std::size_t length, std::size_t /*done*/) {
                           return call_next<"send", ssize_t>(socket, part, length, flags);
                         });
}

TENURE_REPLACE(ssize_t, recvfrom,
               (int socket, void* buffer, std::size_t bytes, int flags, sockaddr* peer,
                socklen_t* peer_bytes)) {
  const auto receive_part = [=](void* part, std::size_t length, std::size_t /*done*/) {
    return call_next<"recvfrom", ssize_t>(socket, part, length, flags, peer, peer_bytes);
  };
  const std::array<detail::Extent, 2> written{
      {{detail::address_of(peer), sizeof(sockaddr_storage)},
       {detail::address_of(peer_bytes), sizeof(socklen_t)}}};
  return call_with(
      [&] {
        return move_in_windows(buffer, bytes,
                               stream_of<"recvfrom">(socket, Access::Write, flags, written),
                               receive_part);
      },
      Operand(peer, sizeof(sockaddr_storage)), Operand(peer_bytes, sizeof(socklen_t)));
}

TENURE_REPLACE(ssize_t, recv, (int socket, void* buffer, std::size_t bytes, int flags)) {
  return move_in_windows(buffer, bytes, stream_of<"recv">(socket, Access::Write, flags),
                         [=](void* part, std::size_t length, std::size_t /*done*/) {
                           return call_next<"recv", ssize_t>(socket, part, length, flags);
                         });
}

TENURE_REPLACE(ssize_t, __recv_chk,
               (int socket, void* buffer, std::size_t bytes, std::size_t room, int flags)) {
  if (bytes > room) __chk_fail();
  return tenure_recv(socket, buffer, bytes, flags);
}

TENURE_REPLACE(ssize_t, __recvfrom_chk,
               (int socket, void* buffer, std::size_t bytes, std::size_t room, int flags,
                sockaddr* peer, socklen_t* peer_bytes)) {
  if (bytes > room) __chk_fail();
  return tenure_recvfrom(socket, buffer, bytes, flags, peer, peer_bytes);
}

TENURE_REPLACE(ssize_t, sendmsg, (int socket, const msghdr* message, int flags)) {
  if (message == nullptr) {
    return call_next<"sendmsg", ssize_t>(socket, message, flags);
  }
  pin_if_not_copied(parts_of(*message), flags);
  msghdr copy = *message;
  return move_message<"sendmsg">(socket, copy, Access::Read, flags);
}

TENURE_REPLACE(ssize_t, recvmsg, (int socket, msghdr* message, int flags)) {
  if (message == nullptr) {
    return call_next<"recvmsg", ssize_t>(socket, message, flags);
  }
  return move_message<"recvmsg">(socket, *message, Access::Write, flags);
}

TENURE_REPLACE(int, sendmmsg, (int socket, mmsghdr* messages, unsigned count, int flags)) {
  for (unsigned index = 0; index < count && (flags & MSG_ZEROCOPY) != 0; ++index) {
    pin_if_not_copied(parts_of(messages[index].msg_hdr), flags);
  }
  return move_messages<"sendmmsg">(socket, messages, count, Access::Read, flags, nullptr);
}

TENURE_REPLACE(int, recvmmsg,
               (int socket, mmsghdr* messages, unsigned count, int flags, timespec* timeout)) {
  return move_messages<"recvmmsg">(socket, messages, count, Access::Write, flags, timeout);
}

}  // namespace tenure::preload
