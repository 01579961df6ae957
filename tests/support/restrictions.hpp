#pragma once

// Ways to make this process's kernel less obliging, for good: use them in a child.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <system_error>
#include <vector>

#include "support/without_libc.hpp"

namespace tenure::test {

inline void check_call(int result, const char* name) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), name);
}

using InstallFilter = int (*)(const sock_fprog& program);

/// A preloaded library does not see this, just as it does not see a container's filter arrive.
inline int install_filter_unseen(const sock_fprog& program) {
  const auto address = reinterpret_cast<long>(&program);
  errno = static_cast<int>(
      -call_without_libc(SYS_prctl, {PR_SET_SECCOMP, SECCOMP_MODE_FILTER, address}));
  return errno;
}

/// From now on, these system calls meet with one seccomp action, and all the others with another.
inline void filter_system_calls(const std::vector<std::uint32_t>& numbers, std::uint32_t action,
                                std::uint32_t action_for_others,
                                InstallFilter install = install_filter_unseen) {
  std::vector<sock_filter> filter = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)}};
  for (const std::uint32_t number : numbers) {
    filter.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, number});
    filter.push_back({BPF_RET | BPF_K, 0, 0, action});
  }
  filter.push_back({BPF_RET | BPF_K, 0, 0, action_for_others});
  const sock_fprog program{static_cast<std::uint16_t>(filter.size()), filter.data()};
  check_call(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "PR_SET_NO_NEW_PRIVS");
  check_call(install(program), "PR_SET_SECCOMP");
}

inline void refuse_system_call(std::uint32_t number, std::uint32_t error) {
  filter_system_calls({number}, SECCOMP_RET_ERRNO | error, SECCOMP_RET_ALLOW);
}

/// Any system call but these and `_exit` then kills the process.
inline void forbid_system_calls(std::vector<std::uint32_t> allowed) {
  allowed.push_back(SYS_exit_group);
  filter_system_calls(allowed, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

inline void disable_huge_pages() {
  check_call(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "PR_SET_THP_DISABLE");
}

inline void set_limit(decltype(RLIMIT_AS) resource, std::size_t value) {
  rlimit limit{};
  check_call(getrlimit(resource, &limit), "getrlimit");
  limit.rlim_cur = value;
  check_call(setrlimit(resource, &limit), "setrlimit");
}

}  // namespace tenure::test
