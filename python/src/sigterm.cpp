#include "sigterm.hpp"

#include <poll.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <future>
#include <thread>
#include <utility>

namespace tenure::python {
namespace {

/// How long the interrupted thread stands still, so that the program gets no further than the
/// signal. It must go on in the end, because it may hold a lock that the last words need.
constexpr int kStandstillMilliseconds = 2000;
/// The process ends even if they never finish, as when nobody reads the pipe that they write to.
constexpr std::chrono::seconds kLongestLastWords(20);

pid_t watched_process = 0;
sem_t has_arrived;
std::atomic<bool> is_ending = false;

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

void await_sigterm(const std::function<void()>& last_words) {
  while (sem_wait(&has_arrived) != 0) {
  }
  std::future<void> spoken;  // destroying it would wait for them
  try {
    spoken = std::async(std::launch::async, last_words);
    spoken.wait_for(kLongestLastWords);
  } catch (const std::exception&) {
    end_as_sigterm_would();  // there is no room for another thread
  }
  end_as_sigterm_would();
}

/// While this lives, new threads inherit a mask with which they never take a signal of the
/// program's.
class AllSignalsBlocked {
 public:
  AllSignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  AllSignalsBlocked(const AllSignalsBlocked&) = delete;
  AllSignalsBlocked& operator=(const AllSignalsBlocked&) = delete;
  ~AllSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

void run_at_sigterm(std::function<void()> last_words) {
  sem_init(&has_arrived, 0, 0);
  {
    const AllSignalsBlocked blocked;
    std::thread(await_sigterm, std::move(last_words)).detach();
  }
  watched_process = getpid();
  catch_sigterm();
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
