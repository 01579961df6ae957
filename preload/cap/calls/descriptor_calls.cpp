// A program that closes every descriptor, as a daemon does, must not close those of the cap. To the
// program they seem not to be open.

#include "preload/cap/calls/descriptor_calls.hpp"

#include <algorithm>
#include <climits>

#include "base/fork.hpp"
#include "os/private_file.hpp"
#include "preload/cap/calls/argument_uses.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

bool is_private(int descriptor) noexcept {
  return !detail::may_hold_locks && descriptor >= 0 &&
         detail::PrivateFile::first_descriptor_from(descriptor) == descriptor;
}

}  // namespace

int close_programs_descriptors(unsigned first, unsigned last, int flags) {
  const auto close_up_to = [&](unsigned end) {
    return static_cast<int>(make_system_call(kCloseRange, {first, end, flags}));
  };
  while (first <= last) {
    const auto spared = static_cast<unsigned>(detail::PrivateFile::first_descriptor_from(first));
    if (spared == UINT_MAX || spared > last) break;
    if (spared != first && close_up_to(spared - 1) != 0) return -1;
    if (spared == last) return 0;
    first = spared + 1;
  }
  return close_up_to(last);
}

TENURE_REPLACE(int, close, (int descriptor)) {
  return is_private(descriptor) ? (errno = EBADF, -1) : call_next<"close">(descriptor);
}

TENURE_REPLACE(int, close_range, (unsigned first, unsigned last, int flags)) {
  return close_programs_descriptors(first, last, flags);
}

TENURE_REPLACE(void, closefrom, (int first)) {
  for (first = std::max(first, 0); detail::PrivateFile::first_descriptor_from(first) >= 0;
       ++first) {
    tenure_close(first);
  }
  call_next<"closefrom">(first);
}

TENURE_REPLACE(int, dup2, (int descriptor, int target)) {
  return is_private(target) ? (errno = EBUSY, -1) : call_next<"dup2">(descriptor, target);
}

TENURE_REPLACE(int, dup3, (int descriptor, int target, int flags)) {
  return is_private(target) ? (errno = EBUSY, -1) : call_next<"dup3">(descriptor, target, flags);
}

}  // namespace tenure::preload
