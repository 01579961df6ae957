// Where a preloaded allocator can deadlock or abort, although glibc's would not.

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <csignal>
#include <cstdio>
#include <functional>
#include <string>

#include "preload/early_library.hpp"
#include "preload/served.hpp"
#include "support/child.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

/// Does something over and over on another thread, for as long as the result lives.
std::jthread keep_doing(const std::function<void()>& action) {
  return std::jthread([action](const std::stop_token& stop) {
    while (!stop.stop_requested()) action();
  });
}

void fork_many_times() {
  for (int i = 0; i < 100; ++i) {
    const pid_t child = fork();
    if (child == 0) alarm(60), _exit(serves_a_request() ? 0 : 1);
    ASSERT_EQ(wait_for(child), 0);
  }
}

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

TEST(PreloadAnyMalloc, ForkRunsAnEarlierLibrarysHandlersBeforeItTakesOurLocks) {
  in_child([] {
    const std::jthread under_their_lock = keep_doing([] {
      allocate_under_early_lock();
      std::this_thread::yield();
    });
    const std::jthread with_the_releaser = keep_doing([] { std::free(std::malloc(20 * kMiB)); });
    fork_many_times();
  });
}

/// One thread holds a stream while it reallocates, and another the list of streams while it waits
/// for that one. `fork` needs the list too.
TEST(Preload, ForkDoesNotDeadlockWithStdio) {
  in_child([] {
    std::string text(kMiB, 'x');
    std::FILE* const stream = fmemopen(text.data(), text.size(), "r");
    const std::jthread reader = keep_doing([&] {
      char* line = nullptr;
      std::size_t capacity = 0;
      EXPECT_EQ(std::fseek(stream, 0, SEEK_SET), 0);
      EXPECT_EQ(getline(&line, &capacity, stream), kMiB);
      std::free(line);
    });
    const std::jthread flusher = keep_doing([] {
      std::fflush(nullptr);
      std::this_thread::yield();
    });
    fork_many_times();
  });
}

TEST(Preload, AChildOfVforkStartsNoThreadForItsParent) {
  in_child([] {
    const pid_t child = vfork();  // NOLINT(bugprone-unsafe-functions): shells do this
    if (child == 0) leave_idle_pages(), _exit(0);
    EXPECT_EQ(wait_for(child), 0);
    const std::size_t before = resident_bytes();
    EXPECT_TRUE(serves_a_request());
    EXPECT_TRUE(eventually([&] { return resident_bytes() < before - 30 * kMiB; }));
    fork_many_times();
  });
}

TEST(PreloadAnyMalloc, SpawningWorksWhileOtherThreadsAllocate) {
  const std::jthread busy = keep_doing(leave_idle_pages);
  std::string name = "true";
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  for (int i = 0; i < 30; ++i) {
    pid_t child = 0;
    ASSERT_EQ(posix_spawnp(&child, "true", nullptr, nullptr, arguments.data(), environ), 0);
    EXPECT_EQ(wait_for(child), 0);
  }
}

/// glibc frees the storage of a thread whose stack is too large to cache under the lock that
/// starting a thread needs.
TEST(Preload, AThreadWithLargeStorageOfItsOwnCanEnd) {
  in_child([] {
    void* const plugin = dlopen(TENURE_PLUGIN, RTLD_NOW);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 100 * kMiB);
    pthread_t thread{};
    const auto run = [](void* library) {
      return function_in<void*()>(library, "fill_thread_storage")();
    };
    ASSERT_EQ(pthread_create(&thread, &attributes, run, plugin), 0);
    EXPECT_EQ(pthread_join(thread, nullptr), 0);
  });
}

TEST(PreloadAnyMalloc, DestructorsMayAllocateAtTheEndOfAThreadALibraryAndTheProcess) {
  in_child([] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* block) {
      std::free(block);
      EXPECT_TRUE(serves_a_request());
    });
    for (int i = 0; i < 10; ++i) {
      std::thread([&] { pthread_setspecific(key, malloc_filled(20 * kMiB, 1)); }).join();
      EXPECT_EQ(dlclose(dlopen(TENURE_PLUGIN, RTLD_NOW)), 0);
    }
    EXPECT_NE(dlopen(TENURE_PLUGIN, RTLD_NOW), nullptr);
    keep_doing(leave_idle_pages).detach();
    std::atexit([] { serves_a_request() ? leave_idle_pages() : _exit(1); });
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  });
}

TEST(Preload, ADeepBoundLibraryAndLibcsOwnHandleTakeOurBlocks) {
  void* const plugin = dlopen(TENURE_PLUGIN, RTLD_LAZY | RTLD_DEEPBIND);
  void* const libc = dlopen("libc.so.6", RTLD_NOW);
  using Names = std::array<const char*, 4>;
  for (const auto& [library, names] :
       {std::pair(plugin,
                  Names{"plugin_malloc", "plugin_realloc", "plugin_usable_size", "plugin_free"}),
        std::pair(libc, Names{"malloc", "realloc", "malloc_usable_size", "free"})}) {
    void* const theirs = function_in<void*(std::size_t)>(library, names[0])(kLarge);
    EXPECT_TRUE(is_served(theirs, kLarge));
    std::free(theirs);
    void* const ours = function_in<void*(void*, std::size_t)>(library, names[1])(
        malloc_filled(kLarge, 1), 3 * kLarge);
    EXPECT_TRUE(is_filled(ours, kLarge, 1));
    EXPECT_EQ(function_in<std::size_t(void*)>(library, names[2])(ours), malloc_usable_size(ours));
    function_in<void(void*)>(library, names[3])(ours);
  }
}

/// glibc gives large blocks mappings of their own, so under it this is harmless.
TEST(Preload, ASignalHandlerThatInterruptsARequestMayFreeForkAndExit) {
  for (int attempt = 0; attempt < 30; ++attempt) {
    in_child([] {
      static void* const kept = std::malloc(kLarge);
      std::free(std::malloc(3 * kMiB));
      std::signal(SIGPROF, [](int) {
        std::free(kept);  // NOLINT(bugprone-signal-handler): that is the point
        const pid_t child = fork();
        _exit(child == 0 ? 0 : wait_for(child));
      });
      const itimerval soon{.it_value = {.tv_usec = 1000}};
      setitimer(ITIMER_PROF, &soon, nullptr);
      for (;;) std::free(std::malloc(3 * kMiB));
    });
  }
}

TEST(Preload, ALimitOnAddressesThatComesLaterLeavesTheProgramItsShare) {
  in_child([] {
    leave_idle_pages();
    set_limit(RLIMIT_AS, kGiB);
    EXPECT_LT(mapped_bytes(), 256 * kMiB);
    EXPECT_TRUE(serves_a_request());
    std::free(malloc_filled(600 * kMiB, 1));
    // The idle addresses must go to the next malloc when that needs them.
    for (int i = 0; i < 20'000; ++i) ASSERT_NE(std::malloc(30'000), nullptr) << i;
    errno = 0;
    EXPECT_EQ(std::malloc(600 * kMiB), nullptr);
    EXPECT_EQ(errno, ENOMEM);
  });
}

TEST(Preload, TheNextMallocServesWhatTheWorkspaceCannot) {
  in_child([] {
    void* const ours = malloc_filled(kLarge, 1);
    refuse_system_call(SYS_mprotect, ENOMEM);
    void* const theirs = std::calloc(9 * kMiB + 1, 1);
    EXPECT_TRUE(theirs != nullptr && !is_served(theirs, 9 * kMiB + 1));
    EXPECT_TRUE(is_filled(std::realloc(ours, 9 * kMiB), kLarge, 1));
  });
}

TEST(Preload, TheReleaserLeavesForACallThatNeedsASingleThread) {
  in_child([] {
    leave_idle_pages();
    EXPECT_EQ(thread_count(), 2);
    // Unlike a namespace, this needs no privilege. It changes nothing, but only a lone thread may.
    EXPECT_EQ(unshare(CLONE_THREAD), 0);
    leave_idle_pages();
    EXPECT_EQ(thread_count(), 2);
    EXPECT_EQ(setresgid(getgid(), getgid(), getgid()), 0);
    EXPECT_EQ(thread_count(), 1);
  });
}

TEST(Preload, AChildMayRegisterForkHandlersWhateverItsParentWasDoing) {
  const std::jthread in_the_loader = keep_doing([] {
    dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return sched_yield(); }, nullptr);
  });
  for (int i = 0; i < 20; ++i) in_child([] { pthread_atfork(nullptr, nullptr, nullptr); });
}

TEST(Preload, AdviceAboutForkEndsWithItsBlock) {
  for (const int advice : {MADV_DONTFORK, MADV_WIPEONFORK}) {
    void* const advised = valloc(kLarge);
    void* const neighbour = std::malloc(kLarge);  // so that the frame is not given back
    EXPECT_EQ(madvise(advised, kLarge, advice), 0);
    std::free(advised);
    void* const later = malloc_filled(kLarge, 1);
    ASSERT_EQ(later, advised);
    in_child([&] { EXPECT_TRUE(is_filled(later, kLarge, 1)); });
    std::free(later);
    std::free(neighbour);
  }
}

TEST(Preload, LockingAllMemoryIsNotChargedForOurReservation) {
  in_child([] {
    void* const block = malloc_filled(kLarge, 1);
    mlockall(MCL_CURRENT | MCL_ONFAULT);  // whether that is allowed depends on the user
    EXPECT_LT(mapped_bytes(), 256 * kMiB);
    munlockall();
    EXPECT_FALSE(serves_a_request());
    EXPECT_TRUE(is_filled(std::realloc(block, 2 * kLarge), kLarge, 1));
  });
}

TEST(PreloadAnyMalloc, AProgramsOwnWorkspacesWorkBesideOurs) {
  for (const DebugMode debug :
       {DebugMode::Disabled, DebugMode::Guard, DebugMode::SpillEverything}) {
    Workspace workspace("own", {.debug = debug});
    const std::jthread busy = keep_doing([&] { run_touching_cycle(workspace, 3 * kMiB); });
    void* const from_malloc = malloc_filled(kLarge, 1);
    EXPECT_FALSE(owns(from_malloc));
    std::free(from_malloc);
    fork_many_times();
  }
}

}  // namespace
}  // namespace tenure::test
