#include "store/fork_witnesses.hpp"

#include <gtest/gtest.h>
#include <sys/syscall.h>

#include <csignal>

#include "pager/store_rig.hpp"

namespace tenure::test {
namespace {

TEST(ForkWitnesses, CountOnlyTheChildrenThatCameAfterAMomentAndStillLive) {
  const auto bare_fork = [] { return static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)); };
  detail::ForkWitnesses witnesses;
  const auto first = witnesses.now();
  EXPECT_FALSE(witnesses.has_child_since(first));
  const WaitingChild elder(bare_fork, [] {});
  const auto second = witnesses.now();
  EXPECT_TRUE(witnesses.has_child_since(first));
  EXPECT_FALSE(witnesses.has_child_since(second));

  const WaitingChild younger(bare_fork, [] {});
  EXPECT_TRUE(witnesses.has_child_since(second));
  younger.release();
  EXPECT_FALSE(witnesses.has_child_since(second));
  EXPECT_TRUE(witnesses.has_child_since(first));
  elder.release();
  EXPECT_FALSE(witnesses.has_child_since(first));
  EXPECT_EQ(witnesses.now().witness, first.witness);
}

}  // namespace
}  // namespace tenure::test
