// Calls that can fail, or abort, in a process that has a thread of which the program knows nothing.
// Tenure's threads leave for them.

#include <grp.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>

#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/core/next_call.hpp"
#include "preload/has_cap.hpp"
#include "preload/record/recording.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

template <CallName Name, class... Arguments>
int without_our_threads(Arguments... arguments) noexcept {
  const int errno_before = errno;
  // Another user could not make its journal.
  if constexpr (kHasCap) (void)RecorderVisit(/*makes_journal=*/true);
  const detail::Releaser::Pause pause;
  if constexpr (kHasCap) {
    pause_cap_threads();
    keep_access_to_own_pages();
  }
  errno = errno_before;
  const int result = call_next<Name>(arguments...);
  if constexpr (kHasCap) resume_cap_threads();
  return result;
}

}  // namespace

// The kernel lets only a process with one thread enter a user or mount namespace.

TENURE_INTERPOSE int unshare(int flags) noexcept { return without_our_threads<"unshare">(flags); }

TENURE_INTERPOSE int setns(int descriptor, int type) noexcept {
  return without_our_threads<"setns">(descriptor, type);
}

// glibc has every thread repeat these, and aborts if their results differ, as they do once the
// program has changed the capabilities of its own thread.

TENURE_INTERPOSE int setuid(uid_t user) noexcept { return without_our_threads<"setuid">(user); }
TENURE_INTERPOSE int seteuid(uid_t user) noexcept { return without_our_threads<"seteuid">(user); }
TENURE_INTERPOSE int setgid(gid_t group) noexcept { return without_our_threads<"setgid">(group); }
TENURE_INTERPOSE int setegid(gid_t group) noexcept { return without_our_threads<"setegid">(group); }

TENURE_INTERPOSE int setreuid(uid_t real, uid_t effective) noexcept {
  return without_our_threads<"setreuid">(real, effective);
}

TENURE_INTERPOSE int setregid(gid_t real, gid_t effective) noexcept {
  return without_our_threads<"setregid">(real, effective);
}

TENURE_INTERPOSE int setresuid(uid_t real, uid_t effective, uid_t saved) noexcept {
  return without_our_threads<"setresuid">(real, effective, saved);
}

TENURE_INTERPOSE int setresgid(gid_t real, gid_t effective, gid_t saved) noexcept {
  return without_our_threads<"setresgid">(real, effective, saved);
}

TENURE_INTERPOSE int setgroups(std::size_t count, const gid_t* groups) noexcept {
  return without_our_threads<"setgroups">(count, groups);
}

TENURE_INTERPOSE int initgroups(const char* user, gid_t group) {
  return without_our_threads<"initgroups">(user, group);
}

}  // namespace tenure::preload
