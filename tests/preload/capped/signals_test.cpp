#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include <atomic>
#include <condition_variable>
#include <csetjmp>
#include <csignal>
#include <mutex>
#include <thread>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kBlockBytes = 8 * kMiB;

// Handlers take no argument of ours.
const char* block_for_handler = nullptr;
std::atomic<int> good_looks = 0;
sigjmp_buf before_crash;

void look_at_block(int /*signal*/) {
  if (!is_filled(block_for_handler, kBlockBytes)) std::abort();  // a handler cannot fail a test
  ++good_looks;
}

void crash() {
  auto* const nothing =
      static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  *nothing = 1;
}

TEST_F(Capped, ARealCrashKillsTheProcessAsItWouldHave) {
  crowd_out();
  EXPECT_EXIT(crash(), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(raise(SIGSEGV), testing::KilledBySignal(SIGSEGV), "");
  const Block block = cold_filled(kBlockBytes);
  EXPECT_EXIT(reinterpret_cast<void (*)()>(block.get())(), testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(Capped, TheProgramsHandlerGetsItsOwnCrashesAndNoOtherFault) {
  const Block block = cold_filled(kBlockBytes);
  block_for_handler = block.get();
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    look_at_block(signal);
    siglongjmp(before_crash, 1);
  };
  sigfillset(&action.sa_mask);
  struct sigaction seen {};
  ASSERT_EQ(sigaction(SIGSEGV, &action, &seen), 0);
  EXPECT_EQ(seen.sa_handler, SIG_DFL);

  EXPECT_TRUE(is_filled(cold_filled(kBlockBytes).get(), kBlockBytes));
  EXPECT_EQ(good_looks, 0);
  if (sigsetjmp(before_crash, 1) == 0) crash();
  EXPECT_EQ(good_looks, 1);
  EXPECT_EQ(std::signal(SIGSEGV, SIG_DFL), action.sa_handler);
  EXPECT_TRUE(is_filled(cold_filled(kBlockBytes).get(), kBlockBytes));
}

TEST_F(Capped, AThreadOrHandlerThatBlocksAllSignalsCanTouchABlock) {
  const Block block = cold_filled(kBlockBytes);
  block_for_handler = block.get();
  struct sigaction action {};
  sigfillset(&action.sa_mask);
  std::thread([&] {
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, nullptr);
    look_at_block(0);
  }).join();

  crowd_out();
  action.sa_handler = look_at_block;
  sigaction(SIGUSR1, &action, nullptr);
  sigprocmask(SIG_SETMASK, &action.sa_mask, nullptr);
  raise(SIGUSR1);
  sigdelset(&action.sa_mask, SIGUSR1);
  sigsuspend(&action.sa_mask);
  EXPECT_EQ(good_looks, 2);
}

TEST_F(Capped, AThreadThatBlocksAllSignalsByNumberCanTouchABlock) {
  const Block block = cold_filled(kBlockBytes);
  const std::uint64_t all = UINT64_MAX;
  ASSERT_EQ(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, nullptr, sizeof all), 0);
  EXPECT_TRUE(is_filled(block.get(), kBlockBytes));
}

TEST_F(Capped, TheThreadOfATimerCanTouchABlock) {
  const Block block = cold_filled(kBlockBytes);
  block_for_handler = block.get();
  sigevent notice{.sigev_notify = SIGEV_THREAD};
  notice.sigev_notify_function = [](sigval /*unused*/) { look_at_block(0); };
  timer_t timer{};
  ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &notice, &timer), 0);
  const itimerspec at_once{.it_value = {0, 1}};
  timer_settime(timer, 0, &at_once, nullptr);
  for (int wait = 0; wait < 10'000 && good_looks == 0; ++wait) usleep(1000);
  EXPECT_EQ(good_looks, 1);
}

TEST_F(Capped, AThreadCanBeCancelledInTheMiddleOfAFault) {
  const Block block = filled(2 * kCap);
  const auto touch_for_ever = [](void* first) -> void* {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    for (std::size_t at = 0;; at += 2 * kMiB)
      (void)static_cast<volatile char*>(first)[at % (2 * kCap)];
  };
  for (int round = 0; round < 5; ++round) {
    pthread_t thread{};
    ASSERT_EQ(pthread_create(&thread, nullptr, touch_for_ever, block.get()), 0);
    usleep(20'000);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
  }
  EXPECT_TRUE(is_filled(block.get(), 2 * kCap));
}

TEST_F(Capped, AHandlerThatTouchesABlockMayInterruptAnything) {
  const Block block = cold_filled(kBlockBytes);
  block_for_handler = block.get();
  std::signal(SIGALRM, look_at_block);
  const itimerval often{{0, 20'000}, {0, 20'000}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (good_looks < 30) {
    for (int index = 0; index < 2000; ++index) uninitialized(index % 2 == 0 ? 100 : 100'000)[0] = 1;
    crowd_out();
  }
  std::signal(SIGALRM, SIG_IGN);
}

TEST_F(Capped, StacksFromMallocStayInRam) {
  constexpr std::size_t kStackBytes = 256 << 10;
  const Block signal_stack = uninitialized(kStackBytes);
  const stack_t alternate{.ss_sp = signal_stack.get(), .ss_size = kStackBytes};
  ASSERT_EQ(sigaltstack(&alternate, nullptr), 0);
  static const auto page_something = [] {
    good_looks += is_filled(cold_filled(kBlockBytes).get(), kBlockBytes) ? 1 : 0;
  };

  const Block thread_stack = cold_blank(2 * kStackBytes);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, thread_stack.get(), 2 * kStackBytes);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(
                &thread, &attributes, [](void* none) { return page_something(), none; }, nullptr),
            0);
  pthread_join(thread, nullptr);

  const Block fiber_stack = cold_blank(3 * kStackBytes);
  ucontext_t here{};
  ucontext_t fiber{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = fiber_stack.get(), .ss_size = 3 * kStackBytes};
  fiber.uc_link = &here;
  makecontext(&fiber, page_something, 0);
  swapcontext(&here, &fiber);
  EXPECT_EQ(good_looks, 2);

  const stack_t none{.ss_flags = SS_DISABLE};
  sigaltstack(&none, nullptr);
}

TEST_F(Capped, AThreadThatWaitsInABlockSurvivesAStop) {
  struct Meeting {
    std::mutex lock;
    std::condition_variable change;
    bool is_over = false;
  };
  const pid_t child = start_child([] {
    const Block block = uninitialized(kBlockBytes);
    Meeting& meeting = *new (block.get()) Meeting();
    std::thread waiter([&] {
      std::unique_lock guard(meeting.lock);
      meeting.change.wait(guard, [&] { return meeting.is_over; });
    });
    usleep(50'000);
    crowd_out();
    raise(SIGSTOP);
    usleep(50'000);
    std::unique_lock(meeting.lock), meeting.is_over = true;
    meeting.change.notify_all();
    waiter.join();
  });
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
  kill(child, SIGCONT);
  EXPECT_EQ(wait_for(child), 0);
}

}  // namespace
}  // namespace tenure::test
