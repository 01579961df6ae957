#include "remap/thread_stop.hpp"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <optional>
#include <string_view>

#include "base/clock.hpp"
#include "os/direct_mapping.hpp"
#include "os/folder_entries.hpp"
#include "remap/waiting_calls.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are glibc's
extern "C" {
/// `clone` by a name that a cap does not replace.
int __clone(int (*function)(void*), void* stack_end, int flags, void* argument, ...);
/// Where the kernel tells a thread which core it runs on, from glibc 2.35 on.
[[gnu::weak, gnu::visibility("default")]] extern const std::ptrdiff_t __rseq_offset;
[[gnu::weak, gnu::visibility("default")]] extern const unsigned __rseq_size;
}
// NOLINTEND(readability-identifier-naming)

namespace tenure::detail {
namespace {

constexpr std::size_t kMostThreads = std::size_t{1} << 16;
constexpr std::size_t kStackBytes = std::size_t{256} << 10;

long trace(int request, pid_t thread, void* data = nullptr) noexcept {
  return syscall(SYS_ptrace, long{request}, long{thread}, nullptr, data);
}

std::string_view read_file_of(int folder, pid_t thread, const char* name,
                              std::span<char> text) noexcept {
  std::snprintf(text.data(), text.size(), "%d/%s", thread, name);
  const long file = syscall(SYS_openat, folder, text.data(), O_RDONLY);
  const long length = syscall(SYS_read, file, text.data(), text.size() - 1);
  syscall(SYS_close, file);
  text[std::max(length, 0L)] = '\0';
  return text.data();
}

bool has_ended(int folder, pid_t thread) noexcept {
  std::array<char, 128> buffer{};
  const std::string_view text = read_file_of(folder, thread, "stat", buffer);
  const std::string_view state = text.substr(std::min(text.rfind(')'), text.size()));
  return text.empty() || state.starts_with(") Z") || state.starts_with(") X");
}

/// The report stays with the kernel, so a signal that the thread has stopped for is not lost.
bool has_stopped_or_ended(pid_t thread) noexcept {
  siginfo_t report{};
  constexpr int kOptions = WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL;
  return syscall(SYS_waitid, P_PID, thread, &report, kOptions, nullptr) != 0 || report.si_pid != 0;
}

std::optional<user_regs_struct> registers_of(pid_t thread) noexcept {
  user_regs_struct registers{};
  iovec place{&registers, sizeof registers};
  if (syscall(SYS_ptrace, long{PTRACE_GETREGSET}, long{thread}, long{NT_PRSTATUS}, &place) != 0)
    return std::nullopt;
  return registers;
}

#if defined(__x86_64__)
std::uintptr_t stack_in(const user_regs_struct& registers) noexcept { return registers.rsp; }
bool is_in_call(const user_regs_struct& registers) noexcept {
  return static_cast<long>(registers.orig_rax) >= 0;
}

/// For a call that was not announced. The kernel then makes it again, unless a handler runs first.
void restart_if_interrupted(pid_t thread, user_regs_struct registers) noexcept {
  constexpr long kRestartUnlessHandled = 514;  // ERESTARTNOHAND
  const auto call = static_cast<long>(registers.orig_rax);
  if (call < 0 || call == SYS_close || static_cast<long>(registers.rax) != -EINTR) return;
  registers.rax = -kRestartUnlessHandled;
  trace(PTRACE_SETREGS, thread, &registers);
}
#else
std::uintptr_t stack_in(const user_regs_struct& registers) noexcept { return registers.sp; }
/// Nothing tells, so it counts as busy.
bool is_in_call(const user_regs_struct& /*registers*/) noexcept { return false; }

/// The call's first argument is lost by now.
void restart_if_interrupted(pid_t /*thread*/, const user_regs_struct& /*registers*/) noexcept {}
#endif

void append(OwnVector<Extent>& list, Extent memory) {
  reserve_amply(list, list.size() + 1);
  list.push_back(memory);
}

/// What libc and the kernel write for a thread around any call.
void append_storage(OwnVector<Extent>& list, std::uintptr_t errno_address,
                    std::uintptr_t thread_pointer, std::uintptr_t control_block) {
  // The thread's number, its robust locks and its state of cancellation lie in the first kilobyte.
  // The whole block takes 2,304 bytes on x86-64, and there the stack's mapping ends with it.
  constexpr std::size_t kWrittenBlockBytes = 2048;
  append(list, {errno_address, sizeof errno});
  append(list, {control_block, kWrittenBlockBytes});
  constexpr unsigned kLeastRseqBytes = 32;  // which glibc registers though it may report fewer
  if (&__rseq_offset != nullptr)
    append(list, {thread_pointer + __rseq_offset, std::max(kLeastRseqBytes, __rseq_size)});
}

/// The part of the caller's stack that stays in RAM, so that the next stop waits for no disk. A
/// thread's stack ends at its control block, and a block of the program's may come next.
Extent stack_around(std::uintptr_t frame) noexcept {
  constexpr std::size_t kReach = std::size_t{64} << 10;
  const std::uintptr_t control_block = pthread_self();
  const std::size_t above = control_block > frame ? control_block - frame : kReach;
  return {frame - kReach, kReach + std::min(above, kReach)};
}

/// Under Yama, a process must name those that may trace it. Naming itself admits its children.
class TracingAllowed {
 public:
  explicit TracingAllowed(pid_t process) noexcept { allow(process); }
  TracingAllowed(const TracingAllowed&) = delete;
  TracingAllowed& operator=(const TracingAllowed&) = delete;
  ~TracingAllowed() { allow(programs_tracer); }

 private:
  static void allow(long tracer) noexcept {
    if (programs_tracer != static_cast<long>(PR_SET_PTRACER_ANY))
      syscall(SYS_prctl, PR_SET_PTRACER, tracer, 0L, 0L, 0L);
  }
};

}  // namespace

ThreadStop::ThreadStop() {
  threads_.reserve(kMostThreads);
  stacks_.reserve(kMostThreads);
  stack_ = {map_private({0, kStackBytes}, kReadAndWrite, 0), kStackBytes};
  if (stack_.address == 0) throw std::bad_alloc();
}

ThreadStop::~ThreadStop() { unmap(stack_); }

ThreadStop::Outcome ThreadStop::run(const std::function<void()>& work) noexcept {
  process_ = getpid();
  caller_ = static_cast<pid_t>(syscall(SYS_gettid));
  work_ = &work;
  callers_frame_ = address_of(__builtin_frame_address(0));
  outcome_ = Outcome::Failed;
  threads_.clear();
  stacks_.clear();
  const TracingAllowed allowed(process_);
  const CallsHeld held;
  const auto start = [](void* self) { return static_cast<ThreadStop*>(self)->run_helper(), 0; };
  const int helper = __clone(start, pointer_to(stack_.end()),
                             CLONE_VM | CLONE_VFORK | CLONE_FS | CLONE_UNTRACED, this);
  if (helper < 0) return errno == EAGAIN || errno == ENOMEM ? Outcome::Failed : Outcome::Forbidden;
  while (syscall(SYS_wait4, helper, nullptr, __WCLONE, nullptr) < 0 && errno == EINTR) {
  }
  return outcome_;
}

void ThreadStop::run_helper() noexcept try {
  syscall(SYS_prctl, PR_SET_PDEATHSIG, long{SIGKILL}, 0L, 0L, 0L);
  // The program may have asked not to hear of children that stop.
  const std::array<long, 4> by_default{};
  syscall(SYS_rt_sigaction, SIGCHLD, &by_default, nullptr, _NSIG / 8);
  const Outcome outcome = getppid() == process_ ? stop_all() : Outcome::Forbidden;
  if (outcome == Outcome::Done) (*work_)();
  std::size_t busy = 0;
  for (const Thread& thread : threads_) {
    const std::optional<user_regs_struct> registers = registers_of(thread.id);
    if (!registers) continue;
    busy += is_in_call(*registers) ? 0 : 1;
    restart_if_interrupted(thread.id, *registers);
    if (stacks_.size() < stacks_.capacity()) stacks_.push_back(stack_in(*registers));
  }
  busy_threads_ = std::max(busy, busy_threads_ * 7 / 8);
  outcome_ = outcome;
} catch (const std::bad_alloc&) {
  return;
}

ThreadStop::Outcome ThreadStop::stop_all() {
  const Seconds started_at = read_clock(CLOCK_MONOTONIC);
  in_use_.clear();
  append(in_use_, stack_);
  append(in_use_, table_of_waiting_calls());
  append(in_use_, stack_around(callers_frame_));
  append(in_use_, {address_of(threads_.data()), kMostThreads * sizeof(Thread)});
  append(in_use_, {address_of(stacks_.data()), kMostThreads * sizeof(std::uintptr_t)});
  append(in_use_, {address_of(in_use_.data()), in_use_.capacity() * sizeof(Extent)});
  append_storage(in_use_, address_of(&errno), address_of(__builtin_thread_pointer()),
                 pthread_self());

  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task", process_);
  const auto folder = static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.data(), O_RDONLY));
  if (folder < 0) return errno == EMFILE ? Outcome::Failed : Outcome::Forbidden;
  for (bool is_complete = false; !is_complete;) {
    const Outcome outcome = seize_new_threads(folder, is_complete);
    if (outcome != Outcome::Done) return outcome;
    if (!settle_all(folder, started_at)) return Outcome::Failed;
  }
  return Outcome::Done;
}

/// The list is complete if it had no new thread, and none was skipped because another had ended.
ThreadStop::Outcome ThreadStop::seize_new_threads(int folder, bool& is_complete) {
  alignas(8) std::array<char, 4096> names{};
  const std::size_t known = threads_.size();
  std::size_t entries = 0;
  bool has_caller = false;  // /proc may be that of another namespace
  bool is_refused = false;
  const bool has_listed = for_each_entry(folder, names, [&](const char* name) {
    ++entries;
    const auto id = static_cast<pid_t>(std::strtol(name, nullptr, 10));
    has_caller |= id == caller_;
    const auto place = std::ranges::lower_bound(threads_, id, {}, &Thread::id);
    if (id == 0 || id == caller_ || (place != threads_.end() && place->id == id)) return;
    if (is_refused || threads_.size() == kMostThreads || trace(PTRACE_SEIZE, id) != 0) {
      is_refused = is_refused || !has_ended(folder, id);
      return;
    }
    Thread& thread = *threads_.insert(place, {id});
    if (has_announced_a_call(id)) return;
    trace(PTRACE_INTERRUPT, id);
    thread.state = Thread::State::Interrupted;
  });
  struct stat status {};
  if (!has_listed || syscall(SYS_fstat, folder, &status) != 0) return Outcome::Failed;
  const bool has_seen_all = entries == status.st_nlink;
  is_complete = threads_.size() == known && has_seen_all;
  return is_refused || (has_seen_all && !has_caller) ? Outcome::Forbidden : Outcome::Done;
}

/// A thread that cannot stop is waiting for a disk, or perhaps for a thread that has stopped.
bool ThreadStop::settle_all(int folder, Seconds started_at) {
  constexpr Seconds kLongestWait{1};
  constexpr Seconds kLongestRunInACall{0.05};
  for (;;) {
    const Seconds waited = read_clock(CLOCK_MONOTONIC) - started_at;
    if (waited > kLongestWait) return false;
    bool are_all_settled = true;
    for (Thread& thread : threads_) {
      if (thread.state == Thread::State::Seized) {
        bool is_running = false;
        if (is_left_in_call(folder, thread.id, is_running)) {
          thread.state = Thread::State::Settled;
        } else if (!is_running || waited > kLongestRunInACall) {
          trace(PTRACE_INTERRUPT, thread.id);
          thread.state = Thread::State::Interrupted;
        }
      }
      if (thread.state == Thread::State::Interrupted && has_stopped_or_ended(thread.id))
        thread.state = Thread::State::Settled;
      are_all_settled &= thread.state == Thread::State::Settled;
    }
    if (are_all_settled) return true;
    const std::uint64_t report = std::uint64_t{1} << (SIGCHLD - 1);
    const timespec pause{.tv_nsec = 100'000};
    syscall(SYS_rt_sigtimedwait, &report, nullptr, &pause, sizeof report);
  }
}

/// A thread that has been seized stops for any signal, so no handler can begin to run on it.
bool ThreadStop::is_left_in_call(int folder, pid_t thread, bool& is_running) {
  if (!has_announced_a_call(thread)) return false;
  // The file reads "NUMBER ARGUMENTS... STACK CODE" while the thread sleeps in a call.
  std::array<char, 256> buffer{};
  const std::string_view text = read_file_of(folder, thread, "syscall", buffer);
  is_running = text.starts_with("running") || text.starts_with('-');
  const std::size_t before_stack = text.rfind(' ', text.rfind(' ') - 1);
  if (is_running || before_stack == std::string_view::npos) return false;
  const std::uintptr_t stack = std::strtoul(&buffer[before_stack], nullptr, 16);
  const WaitingCall* const call = waiting_call_of(thread, stack);
  if (call == nullptr) return false;

  // The thread may have woken since. It cannot get further than its next wait, so this still holds.
  constexpr std::size_t kReachOfCall = 2048;
  const Written written = call->written;
  const std::array storage{call->errno_address, call->thread_pointer, call->control_block};
  if (call->thread != thread) return false;
  append(in_use_, {stack - kReachOfCall, 2 * kReachOfCall});
  append_storage(in_use_, storage[0], storage[1], storage[2]);
  for (const std::span<const Extent> list : written) {
    for (const Extent memory : list) append(in_use_, memory);
  }
  stacks_.push_back(stack);
  return true;
}

}  // namespace tenure::detail
