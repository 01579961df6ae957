// The calls that read and write files, in their plain, positional, vector and fortified forms.

#include "preload/cap/calls/file_records.hpp"
#include "preload/cap/calls/windows.hpp"
#include "preload/core/next_call.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is glibc's
extern "C" [[noreturn]] void __chk_fail();

namespace tenure::preload {
namespace {

using detail::Access;

/// The offset -1 stands for the file's own position.
off_t advanced(off_t offset, std::size_t done) noexcept {
  return offset < 0 ? offset : offset + static_cast<off_t>(done);
}

ssize_t refuse_offset() noexcept { return errno = EINVAL, -1; }

template <CallName Name, Access Needed>
ssize_t move_buffer(int file, const void* buffer, std::size_t bytes, off_t offset = -1) {
  if (bytes > kWindowBytes) {
    const iovec whole{const_cast<void*>(buffer), bytes};
    if (const auto moved = move_as_one_record({&whole, 1}, {file, Needed}, offset, 0))
      return *moved;
  }
  return move_in_windows(buffer, bytes, stream_of<Name>(file, Needed),
                         [=](void* part, std::size_t length, std::size_t done) {
                           return call_next<Name, ssize_t>(file, part, length,
                                                           advanced(offset, done));
                         });
}

template <CallName Name, Access Needed>
ssize_t move_parts(int file, const iovec* parts, int count, off_t offset = -1, int flags = 0) {
  const Parts all(parts, static_cast<unsigned>(count));
  if (const auto moved = move_as_one_record(all, {file, Needed}, offset, flags)) return *moved;
  return move_in_windows(all, stream_of<Name>(file, Needed), [=](Parts window, std::size_t done) {
    return call_next<Name, ssize_t>(file, window.data(), static_cast<int>(window.size()),
                                    advanced(offset, done), flags);
  });
}

}  // namespace

// The arguments that a form lacks are passed all the same, in registers that it does not read.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENURE_PLAIN(name, access)                                             \
  TENURE_REPLACE(ssize_t, name, (int file, void* buffer, std::size_t bytes)) { \
    return move_buffer<#name, access>(file, buffer, bytes);                    \
  }
#define TENURE_POSITIONAL(name, access)                                                            \
  TENURE_REPLACE(ssize_t, name, (int file, void* buffer, std::size_t bytes, off_t offset)) {       \
    return offset < 0 ? refuse_offset() : move_buffer<#name, access>(file, buffer, bytes, offset); \
  }
#define TENURE_VECTOR(name, access)                                          \
  TENURE_REPLACE(ssize_t, name, (int file, const iovec* parts, int count)) { \
    return move_parts<#name, access>(file, parts, count);                    \
  }
#define TENURE_POSITIONAL_VECTOR(name, access)                                                   \
  TENURE_REPLACE(ssize_t, name, (int file, const iovec* parts, int count, off_t offset)) {       \
    return offset < 0 ? refuse_offset() : move_parts<#name, access>(file, parts, count, offset); \
  }
#define TENURE_FLAGGED_VECTOR(name, access)                                            \
  TENURE_REPLACE(ssize_t, name,                                                        \
                 (int file, const iovec* parts, int count, off_t offset, int flags)) { \
    return offset < -1 ? refuse_offset()                                               \
                       : move_parts<#name, access>(file, parts, count, offset, flags); \
  }
// NOLINTEND(bugprone-macro-parentheses)

TENURE_PLAIN(read, Access::Write)
TENURE_PLAIN(__read, Access::Write)
TENURE_PLAIN(write, Access::Read)
TENURE_PLAIN(__write, Access::Read)
TENURE_POSITIONAL(pread, Access::Write)
TENURE_POSITIONAL(pread64, Access::Write)
TENURE_POSITIONAL(pwrite, Access::Read)
TENURE_POSITIONAL(pwrite64, Access::Read)
TENURE_VECTOR(readv, Access::Write)
TENURE_VECTOR(writev, Access::Read)
TENURE_POSITIONAL_VECTOR(preadv, Access::Write)
TENURE_POSITIONAL_VECTOR(preadv64, Access::Write)
TENURE_FLAGGED_VECTOR(preadv2, Access::Write)
TENURE_FLAGGED_VECTOR(preadv64v2, Access::Write)
TENURE_POSITIONAL_VECTOR(pwritev, Access::Read)
TENURE_POSITIONAL_VECTOR(pwritev64, Access::Read)
TENURE_FLAGGED_VECTOR(pwritev2, Access::Read)
TENURE_FLAGGED_VECTOR(pwritev64v2, Access::Read)

TENURE_REPLACE(ssize_t, __read_chk, (int file, void* buffer, std::size_t bytes, std::size_t room)) {
  if (bytes > room) __chk_fail();
  return tenure_read(file, buffer, bytes);
}

TENURE_REPLACE(ssize_t, __pread_chk,
               (int file, void* buffer, std::size_t bytes, off_t offset, std::size_t room)) {
  if (bytes > room) __chk_fail();
  return tenure_pread(file, buffer, bytes, offset);
}

TENURE_REPLACE(ssize_t, __pread64_chk,
               (int file, void* buffer, std::size_t bytes, off_t offset, std::size_t room)) {
  return tenure___pread_chk(file, buffer, bytes, offset, room);
}

TENURE_REPLACE(ssize_t, getrandom, (void* buffer, std::size_t bytes, unsigned flags)) {
  return move_in_windows(buffer, bytes, {-1, Access::Write},
                         [=](void* part, std::size_t length, std::size_t) {
                           return call_next<"getrandom", ssize_t>(part, length, flags);
                         });
}

TENURE_REPLACE(void, arc4random_buf, (void* buffer, std::size_t bytes)) {
  move_in_windows(buffer, bytes, {-1, Access::Write},
                  [](void* part, std::size_t length, std::size_t) {
                    call_next<"arc4random_buf">(part, length);
                    return static_cast<ssize_t>(length);
                  });
}

}  // namespace tenure::preload
