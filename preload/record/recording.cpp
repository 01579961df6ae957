#include "preload/record/recording.hpp"

#include <gnu/libc-version.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "base/clock.hpp"
#include "base/fatal.hpp"
#include "base/thread.hpp"
#include "device/machine.hpp"
#include "os/uninterrupted.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/process_state.hpp"
#include "preload/core/variables.hpp"
#include "preload/record/process_title.hpp"
#include "preload/record/python_hooks.hpp"
#include "record/journal_folder.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

using detail::Seconds;

/// What a forked child keeps. It is set at the start, and never destroyed.
struct RecordingSettings {
  std::string folder;
  std::uint64_t run = 0;
  pid_t leader = 0;
  std::string title;
  std::optional<detail::journal::PythonStack> python;
  AddInsight add_insight = nullptr;
  LoadedObject libc = LoadedObject::at(gnu_get_libc_version());
  bool is_served = false;
  bool is_command = is_command_of_tenure_run();
};
constinit const RecordingSettings* recording = nullptr;

constinit std::atomic<Recorder*> process_recorder = nullptr;
constinit std::atomic<bool> may_make_journal = false;
constinit std::atomic<bool> is_being_sampled = false;
constinit std::size_t inherited_bytes = 0;
constinit Seconds next_sample{};  // the releaser's

bool is_leader() noexcept { return getpid() == recording->leader; }

/// Where the variable is set for a whole container, each probe and shell begins a run of its own.
bool leads_notable_run() noexcept {
  constexpr long kMostKibibytesOfATool = 8 << 10;
  rusage children{};
  return is_leader() && (recording->is_command || (getrusage(RUSAGE_CHILDREN, &children) == 0 &&
                                                   children.ru_maxrss > kMostKibibytesOfATool));
}

void sample_process(Recorder& recorder) noexcept {
  Recorder::Insight insight{.pool_bytes = detail::resident_bytes_in_workspaces(),
                            .arena_bytes = python_arena_bytes()};
  recording->add_insight(insight);
  allow_looks_at_native_calls();
  recorder.take_sample(insight);
}

[[gnu::noinline]] Recorder* make_recorder() noexcept try {
  if (!is_own_process() || !may_make_journal.exchange(false)) return nullptr;
  const auto first = std::make_unique<detail::journal::Header>();
  first->run = recording->run;
  first->started_ms = detail::milliseconds_of(CLOCK_REALTIME);
  first->process = getpid();
  first->parent = getppid();
  first->is_leader = is_leader() ? 1 : 0;
  first->is_forked = inherited_bytes != 0 ? 1 : 0;
  first->inherited_bytes = inherited_bytes;
  recording->title.copy(first->title.data(), first->title.size() - 1);
  detail::journal::prune_journals(recording->folder);
  return process_recorder = new Recorder(recording->folder, *first, recording->python);
} catch (const std::system_error& error) {
  // Of a job's many processes, one is enough to say it.
  if (is_leader() || getppid() == recording->leader) {
    detail::complain("tenure: {} is not recorded, because it cannot write to {} ({})",
                     program_invocation_short_name, recording->folder,
                     std::strerror(error.code().value()));
  }
  return nullptr;
} catch (const std::bad_alloc&) {
  return nullptr;
}

/// A block is touched after its request, so the process is watched between its calls too.
std::optional<Seconds> poll_recorder(const detail::Observation& seen) noexcept {
  // Each look holds up a team of threads that has all the cores, and an old process's windows are
  // long.
  constexpr Seconds kShortestWait{0.1};
  constexpr Seconds kLongestWait{1};
  Recorder* const recorder = process_recorder;
  if (!is_being_sampled || recorder == nullptr) return std::nullopt;
  if (seen.now >= next_sample) {
    sample_process(*recorder);
    next_sample = seen.now + std::clamp(recorder->age() / 64, kShortestWait, kLongestWait);
  }
  return next_sample - seen.now;
}

constinit detail::Releaser::Chore recorder_chore{poll_recorder,
                                                 []() noexcept { is_being_sampled = false; }};

void start_watching() noexcept {
  if (is_being_sampled.exchange(true)) return;
  detail::Releaser::ask();
  detail::Releaser::wake_if_asked();
}

/// glibc, the loader and a program's own malloc call us under locks that starting a thread needs.
bool may_start_thread_for(const void* caller) noexcept {
  return caller != nullptr && serves(caller) && !recording->libc.contains(caller) &&
         !detail::is_inside_loader;
}

void freeze_journal() noexcept {
  const RecorderVisit recorder;
  if (!recorder || !is_own_process()) return;
  sample_process(*process_recorder);
  recorder->freeze();
}

/// `exit` destroys this before the program's statics.
struct JournalFreezer {
  ~JournalFreezer() { freeze_journal(); }
};

/// The first process with this folder begins a run, to which its descendants belong.
void join_run(RecordingSettings& settings) {
  constexpr const char* kMark = "TENURE_DETAIL_RECORDED_RUN";  // as "NUMBER:LEADER:FOLDER"
  char* rest = nullptr;
  settings.run = std::strtoull(variable_or_empty(kMark), &rest, 10);
  if (*rest == ':') settings.leader = static_cast<pid_t>(std::strtol(rest + 1, &rest, 10));
  if (*rest == ':' && settings.folder == rest + 1) return;
  mkdir(settings.folder.c_str(), S_IRWXU);
  // Its children may have other working folders.
  if (std::string whole(PATH_MAX, '\0');
      !settings.folder.starts_with('/') && getcwd(whole.data(), whole.size()) != nullptr)
    settings.folder = fmt::format("{}/{}", whole.c_str(), settings.folder);
  settings.run =
      static_cast<std::uint64_t>(detail::milliseconds_of(CLOCK_REALTIME)) << 22 | getpid();
  settings.leader = getpid();
  set_variable("TENURE_RECORD", settings.folder.c_str());
  set_variable(kMark, fmt::format("{}:{}:{}", settings.run, getpid(), settings.folder).c_str());
}

}  // namespace

RecorderVisit::RecorderVisit(bool makes_journal, const void* caller) noexcept : caller_(caller) {
  if (recording == nullptr || detail::may_hold_locks || is_confined) return;
  is_inside_ = detail::may_hold_locks = true;
  errno_before_ = errno;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  recorder_ = process_recorder.load(std::memory_order_acquire);
  if (recorder_ == nullptr && makes_journal && may_make_journal) recorder_ = make_recorder();
}

RecorderVisit::~RecorderVisit() {
  if (!is_inside_) return;
  if (recorder_ != nullptr && recorder_->is_sample_due() && is_own_process())
    sample_process(*recorder_);
  if (recorder_ != nullptr && !is_being_sampled && recorder_->is_worth_watching() &&
      may_start_thread_for(caller_))
    start_watching();
  pthread_setcancelstate(cancel_state_, nullptr);
  errno = errno_before_;
  detail::may_hold_locks = false;
}

void start_recording(bool is_served, AddInsight add_insight) noexcept try {
  // Where the variable is set for a whole container, a report must not be about itself.
  if (*variable_or_empty("TENURE_RECORD") == '\0' ||
      std::string_view(program_invocation_short_name) == "tenure")
    return;
  auto settings = std::make_unique<RecordingSettings>(
      RecordingSettings{.folder = variable_or_empty("TENURE_RECORD"),
                        .title = process_title(),
                        .add_insight = add_insight,
                        .is_served = is_served});
  join_run(*settings);
  settings->python = hook_python();
  recording = settings.release();
  may_make_journal = true;
  detail::Releaser::add_chore(recorder_chore);
  on_exit([](int status, void*) { note_ending_of_process(detail::journal::Ending::Exit, status); },
          nullptr);
  thread_local const JournalFreezer freezer;
  const RecorderVisit first_visit(/*makes_journal=*/is_leader() || !is_served);
  // Nothing tells of the growth of a malloc of its own.
  if (first_visit && !is_served) start_watching();
} catch (const std::exception&) {
  return;
}

/// The parent's tables stay as they are, since another thread may have been changing them.
void record_in_child(bool is_bare) noexcept {
  constexpr std::size_t kLeastBytesOfAWorker = std::size_t{4} << 20;
  if (recording == nullptr || is_confined) return;
  {
    const detail::InsideTenure inside;
    if (const Recorder* const parents = process_recorder.exchange(nullptr)) {
      parents->abandon();
      detail::journal::LiveBlocks::forget_all();
    }
    is_being_sampled = false;
    next_sample = {};
    may_make_journal = !is_bare;
    inherited_bytes = detail::anonymous_resident_bytes();
  }
  const RecorderVisit first_visit(/*makes_journal=*/inherited_bytes >= kLeastBytesOfAWorker);
  // It can grow without a call, by copying pages or by filling a mapping of its parent's.
  if (first_visit && recording->is_served) start_watching();
}

/// A signal handler may call it, so it takes no lock.
void note_ending_of_process(detail::journal::Ending ending, int status) noexcept {
  Recorder* const recorder = process_recorder;
  if (recorder == nullptr || (!is_confined && !is_own_process())) return;
  recorder->note_ending(ending, status & 0xFF);
  if (ending == detail::journal::Ending::Exit && !is_confined && !leads_notable_run())
    recorder->remove_if_small();
}

void note_failed_exec() noexcept { note_ending_of_process(detail::journal::Ending::Unknown, 0); }

void stop_recording() noexcept {
  if (const RecorderVisit recorder; recorder) recorder->freeze(detail::journal::Gap::Confined);
}

/// Shells and servers wait in signal handlers, which may have interrupted `malloc`.
void note_killed_child(pid_t child, int signal) noexcept {
  if (recording == nullptr || is_confined) return;
  const detail::InsideTenure inside;
  detail::journal::note_fatal_signal(recording->folder, recording->run, child, signal);
}

bool is_recording_on() noexcept { return recording != nullptr; }

}  // namespace tenure::preload
