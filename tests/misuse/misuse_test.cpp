// Each misuse is committed by misuse.cpp, in a process of its own.

#include <sys/resource.h>

#include <csignal>
#include <string>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using testing::ExitedWithCode;
using testing::KilledBySignal;

struct Culprit {
  const char* program;
  const char* debug_mode;

  void commit(const char* misuse, const char* placement, const char* bytes) const {
    set_limit(RLIMIT_CORE, 0);
    setenv("TENURE_DEBUG", debug_mode, 1);
    setenv("ASAN_OPTIONS", "symbolize=0:handle_segv=0", 1);
    setenv("TSAN_OPTIONS", "handle_segv=0", 1);
    execl(program, program, placement, misuse, bytes, nullptr);
  }
};

constexpr Culprit kPlain{MISUSE, ""};
constexpr Culprit kGuarded{MISUSE, "GUARD"};
constexpr std::array kPlacements = {"adaptive", "shared", "file", "budget", "arena", "ring"};

TEST(Misuse, AFreeOfWhatIsNoLiveBlockIsDiagnosed) {
  for (const Culprit& culprit : {kPlain, kGuarded}) {
    for (const char* misuse :
         {"free-twice", "free-the-middle", "free-a-foreigner", "free-an-arrays-block"}) {
      for (const auto& [placement, bytes] : {std::pair("adaptive", "1000"),
                                             {"adaptive", "1MiB"},
                                             {"file", "1MiB"},
                                             {"budget", "1000"}}) {
        EXPECT_EXIT(culprit.commit(misuse, placement, bytes), KilledBySignal(SIGABRT),
                    "cannot free 0x.*not a live block")
            << misuse;
      }
    }
  }
}

TEST(Misuse, AStaleArrayOrLeavingOnAnotherThreadIsDiagnosed) {
  EXPECT_DEATH(kPlain.commit("use-a-stale-array", "arena", "1"), "is stale");
  EXPECT_EXIT(kPlain.commit("leave-on-another-thread", "adaptive", "1"), KilledBySignal(SIGABRT),
              "on another thread");
}

TEST(Guard, LetsACorrectProgramRun) {
  for (const char* placement : kPlacements) {
    EXPECT_EXIT(kGuarded.commit("none", placement, "1001"), ExitedWithCode(0), "^$") << placement;
  }
}

TEST(Guard, StopsAnAccessBeyondABlock) {
  for (const char* placement : kPlacements) {
    for (const char* misuse : {"write-after-end", "read-after-end"}) {
      EXPECT_EXIT(kGuarded.commit(misuse, placement, "640"), KilledBySignal(SIGSEGV),
                  "out of bounds: an access at byte 640 of a block of 640 bytes in workspace "
                  "'victim'.*allocated at:.*misuse")
          << placement;
    }
  }
  EXPECT_DEATH(kGuarded.commit("write-far-after-end", "adaptive", "64"), "at byte 60064 of");
  EXPECT_EXIT(kGuarded.commit("write-before-start", "adaptive", "1MiB"), KilledBySignal(SIGSEGV),
              "out of bounds: an access at byte -1 of");
}

TEST(Guard, FindsAWriteInThePaddingWhenTheBlockIsFreed) {
  for (const char* placement : kPlacements) {
    EXPECT_EXIT(kGuarded.commit("write-after-end", placement, "1001"), KilledBySignal(SIGABRT),
                "out of bounds: a write.* at byte 1001 of")
        << placement;
    EXPECT_EXIT(kGuarded.commit("write-before-start", placement, "1001"), KilledBySignal(SIGABRT),
                "out of bounds: a write.* at byte -1 of")
        << placement;
  }
}

TEST(Guard, StopsAUseAfterFree) {
  for (const char* placement : kPlacements) {
    for (const char* misuse : {"write-after-free", "read-after-free"}) {
      EXPECT_EXIT(kGuarded.commit(misuse, placement, "6"), KilledBySignal(SIGSEGV),
                  "use after free: an access at byte 5 of.*freed at:.*allocated at:")
          << placement;
    }
  }
}

TEST(Guard, PassesOtherFaultsOnInSilence) {
  for (const char* misuse :
       {"unrelated-fault", "unrelated-fault-with-a-one-shot-handler", "sent-signal"}) {
    EXPECT_EXIT(kGuarded.commit(misuse, "adaptive", "8"), KilledBySignal(SIGSEGV), "^$");
  }
  EXPECT_EXIT(kGuarded.commit("unrelated-fault-with-a-handler", "adaptive", "8"), ExitedWithCode(7),
              "^$");
}

TEST(Guard, KeepsEveryAlignment) {
  Workspace workspace("w", {.alignment = 1, .debug = DebugMode::Guard});
  for (std::size_t alignment = 1; alignment <= 2 * kMiB; alignment *= 2) {
    for (const std::size_t bytes : {1, 4096, 70'001}) {
      void* const block = std::memset(workspace.allocate(bytes, alignment), 1, bytes);
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % alignment, 0);
      deallocate(block);
    }
  }
}

TEST(Guard, HoldsNoMemoryForFreedBlocksAndGivesTheirAddressesBack) {
  SKIP_IF_SANITIZED();
  in_child([] {
    Workspace workspace("w", {.debug = DebugMode::Guard});
    const std::size_t resident = resident_bytes();
    const std::size_t mapped = mapped_bytes();
    for (int block = 0; block < 40'000; ++block) deallocate(allocate_filled(workspace, 100, 1));
    EXPECT_LT(resident_bytes(), resident + 16 * kMiB);
    EXPECT_LT(mapped_bytes(), mapped + 20'000 * (192 * kKiB));

    set_limit(RLIMIT_AS, mapped + 256 * kMiB + (mapped_bytes() - mapped));
    for (int block = 0; block < 1000; ++block) deallocate(workspace.allocate(64 * kMiB));
    EXPECT_ERROR(workspace.allocate(8 * kGiB), OutOfMemory, "cannot");
  });
}

#ifdef MISUSE_WITH_ASAN
constexpr Culprit kWatched{MISUSE_WITH_ASAN, ""};

TEST(Poison, ShowsAsanEveryByteThatIsInNoBlock) {
  for (const char* placement : kPlacements) {
    for (const char* bytes : {"1001", "1MiB"}) {
      EXPECT_EXIT(kWatched.commit("none", placement, bytes), ExitedWithCode(0), "^$") << placement;
      for (const char* misuse : {"write-after-end", "read-after-free"}) {
        EXPECT_DEATH(kWatched.commit(misuse, placement, bytes),
                     "AddressSanitizer: use-after-poison")
            << placement << ", " << misuse << ", " << bytes;
      }
    }
  }
  for (const char* placement : {"spill", "shared-spill"}) {
    EXPECT_DEATH(kWatched.commit("write-after-end", placement, "1001"), "AddressSanitizer");
  }
  const Culprit spilling{MISUSE_WITH_ASAN, "SPILL_EVERYTHING"};
  EXPECT_DEATH(spilling.commit("write-before-start", "adaptive", "64"), "heap-buffer-overflow");
  EXPECT_DEATH(kWatched.commit("write-after-stash", "budget", "1MiB"), "use-after-poison");
}

TEST(Poison, IsGoneFromAddressesThatAreGivenBack) {
  for (const char* placement : kPlacements) {
    EXPECT_EXIT(kWatched.commit("map-again", placement, "1001"), ExitedWithCode(0), "^$")
        << placement;
  }
}
#endif

}  // namespace
}  // namespace tenure::test
