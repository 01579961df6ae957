#include "sigterm.hpp"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <future>
#include <utility>

#include "base/background_thread.hpp"

namespace tenure::python {
namespace {

/// How long the interrupted thread stands still, so that the program gets no further than the
/// signal. It must go on in the end, because it may hold a lock that the last words need.
constexpr int kStandstillMilliseconds = 2000;
/// The process ends even if they never finish, as when nobody reads the pipe that they write to.
constexpr std::chrono::seconds kLongestLastWords(20);

std::atomic<pid_t> watched_process = 0;
sem_t has_arrived;
std::atomic<bool> is_ending = false;

void await_sigterm(void* /*unused*/);

/// The thread that awaits the signal. It is never destroyed, because it runs during exit.
struct Waiter {
  std::function<void()> last_words;
  detail::BackgroundThread thread{"tenure-sigterm", await_sigterm};
  int pauses = 0;
};
Waiter* waiter = nullptr;

/// Inside the handler, the signal is delivered when that returns.
void raise_with_default_action() {
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
}

void on_sigterm(int /*signal*/) {
  if (getpid() != watched_process) return raise_with_default_action();
  const int interrupted_errno = errno;
  if (!is_ending.exchange(true)) {
    sem_post(&has_arrived);
    poll(nullptr, 0, kStandstillMilliseconds);
  }
  errno = interrupted_errno;
}

[[noreturn]] void end_as_sigterm_would() {
  sigset_t sigterm;
  sigemptyset(&sigterm);
  sigaddset(&sigterm, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &sigterm, nullptr);
  raise_with_default_action();
  // The kernel spares the first process of a container. This is how a shell reports the signal.
  _exit(128 + SIGTERM);
}

void await_sigterm(void* /*unused*/) {
  while (sem_wait(&has_arrived) != 0) {
  }
  if (!is_ending) return;    // a pause has begun
  std::future<void> spoken;  // destroying it would wait for them
  try {
    spoken = std::async(std::launch::async, waiter->last_words);
    spoken.wait_for(kLongestLastWords);
  } catch (const std::exception&) {
    end_as_sigterm_would();  // there is no room for another thread
  }
  end_as_sigterm_would();
}

/// If there is no room for a thread, the program runs on, and the signal simply ends it.
void start_waiter() noexcept {
  if (waiter->thread.start() == 0) return;
  watched_process = 0;
  if (is_ending) end_as_sigterm_would();
}

void stop_waiter() {
  sem_post(&has_arrived);
  waiter->thread.await_end();
}

/// After the main thread's `pthread_exit`, a process ends with its last thread, so this one must
/// go. The signal then simply ends the process.
void stop_waiter_with_this_thread() {
  const auto stop = [](void* /*unused*/) {
    if (getpid() != watched_process) return;
    stop_waiter();
    watched_process = 0;
  };
  pthread_key_t key{};
  if (pthread_key_create(&key, stop) == 0) pthread_setspecific(key, waiter);
}

}  // namespace

void run_at_sigterm(std::function<void()> last_words) {
  if (getpid() == watched_process) {  // a debugger has restarted the launcher
    const SigtermThreadPause pause;
    waiter->last_words = std::move(last_words);
    return;
  }
  sem_init(&has_arrived, 0, 0);
  waiter = new Waiter{std::move(last_words)};
  watched_process = getpid();
  start_waiter();
  stop_waiter_with_this_thread();
  catch_sigterm();
}

SigtermThreadPause::SigtermThreadPause() {
  if (getpid() == watched_process && waiter->pauses++ == 0) stop_waiter();
}

SigtermThreadPause::~SigtermThreadPause() {
  if (getpid() == watched_process && --waiter->pauses == 0) start_waiter();
}

void catch_sigterm() noexcept {
  struct sigaction action {};
  sigaction(SIGTERM, nullptr, &action);
  if (getpid() != watched_process || action.sa_handler != SIG_DFL) return;
  action.sa_handler = on_sigterm;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);  // another signal would cut the standstill short
  sigaction(SIGTERM, &action, nullptr);
}

void yield_to_sigterm() noexcept {
  while (is_ending && getpid() == watched_process) pause();
}

}  // namespace tenure::python
