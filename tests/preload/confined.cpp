// Confines itself to what glibc's malloc needs, in the way that its argument names, and goes on
// allocating. It does so in a child, so that it is part of a job.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <string_view>
#include <vector>

#include "support/restrictions.hpp"

namespace {

int install_by_prctl(const sock_fprog& program) {
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int install_by_number(const sock_fprog& program) {
  return static_cast<int>(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
}

void* filled(std::size_t bytes) { return std::memset(std::malloc(bytes), 1, bytes); }

[[noreturn]] void work(tenure::test::InstallFilter install) {
  constexpr std::size_t kLarge = 40 << 20;
  void* const earlier = filled(kLarge);
  std::free(filled(kLarge));
  tenure::test::filter_system_calls({SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_madvise,
                                     SYS_mprotect, SYS_futex, SYS_exit_group},
                                    SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, install);
  std::vector<void*> blocks(20'000);
  for (void*& block : blocks) block = filled(1000);
  blocks.push_back(filled(kLarge));
  for (void* const block : blocks) std::free(block);
  const char* const grown = static_cast<char*>(std::realloc(earlier, 2 * kLarge));
  std::exit(grown[kLarge - 1] == 1 ? 0 : 1);
}

}  // namespace

int main(int /*count*/, char** arguments) try {
  const auto install =
      std::string_view(arguments[1]) == "prctl" ? install_by_prctl : install_by_number;
  if (fork() == 0) work(install);
  int status = 1;
  wait(&status);
  if (status == 0) work(install);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
