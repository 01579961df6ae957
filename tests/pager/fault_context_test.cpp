#include "os/fault_context.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

namespace tenure::test {
namespace {

constexpr int kTakenForARead = 10;
constexpr int kTakenForAWrite = 11;

/// From now on, a fault ends the process with one of those codes.
volatile char& byte_that_faults(int protection) {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int /*signal*/, siginfo_t* /*info*/, void* context) {
    const bool is_write = detail::is_known_as_write(*static_cast<ucontext_t*>(context));
    _exit(is_write ? kTakenForAWrite : kTakenForARead);
  };
  sigaction(SIGSEGV, &action, nullptr);
  return *static_cast<char*>(mmap(nullptr, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

TEST(FaultContext, TellsAWriteFromAReadAtTheFirstFault) {
  using testing::ExitedWithCode;
  EXPECT_EXIT(_exit(byte_that_faults(PROT_NONE)), ExitedWithCode(kTakenForARead), "");
  EXPECT_EXIT(byte_that_faults(PROT_NONE) = 1, ExitedWithCode(kTakenForAWrite), "");
  EXPECT_EXIT(byte_that_faults(PROT_READ) = 1, ExitedWithCode(kTakenForAWrite), "");
}

}  // namespace
}  // namespace tenure::test
