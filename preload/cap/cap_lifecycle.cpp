#include "preload/cap/cap_lifecycle.hpp"

#include <tenure/base/bytes.hpp>

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "base/fatal.hpp"
#include "device/machine.hpp"
#include "disk/page_file.hpp"
#include "limit/command_words.hpp"
#include "os/give_up.hpp"
#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/fault_handler.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/cap_settings.hpp"
#include "preload/core/job.hpp"
#include "preload/core/libc_symbols.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/next_malloc.hpp"
#include "preload/core/variables.hpp"
#include "remap/waiting_calls.hpp"
#include "store/scattered_writer.hpp"

namespace tenure::preload {
namespace {

using detail::in_words_of_command;

constexpr int kExitCodeOfBadOptions = 2;

constinit LoadedObject libc_object;
constinit LoadedObject next_malloc_object;
constinit std::chrono::steady_clock::time_point started_at;

void check_directory(const std::filesystem::path& chosen) {
  const std::filesystem::path directory = detail::PageFile::directory_for(chosen);
  // A file of this kind leaves no trace in the folder. An overlay needs a closer look.
  struct statfs system {};
  const bool is_plain =
      statfs(directory.c_str(), &system) == 0 && system.f_type != OVERLAYFS_SUPER_MAGIC;
  const int trial_file =
      is_plain ? open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1;
  trial_file >= 0 ? (void)close(trial_file) : (void)detail::PageFile(directory);
}

/// So that a process does not run for hours before it finds that it cannot page.
void check_that_it_can_page(const std::filesystem::path& directory) {
  check_directory(directory);
  if (detail::process_memory().peak_bytes == 0)
    throw std::runtime_error("it cannot measure the process; mount Linux's /proc");
}

void say_that_cap_is_off(std::string_view reason) noexcept {
  detail::complain("tenure: {} runs without a cap: {}", program_invocation_short_name, reason);
}

/// Throws std::invalid_argument. `what` is as in "a cap".
std::size_t parse_size(std::string_view size, std::string_view what) {
  constexpr std::size_t kLeastBytes = std::size_t{32} << 20;
  const std::size_t bytes = std::min(parse_bytes(size), detail::kMaxBytes);
  if (bytes >= kLeastBytes) return bytes;
  throw std::invalid_argument(
      fmt::format("{} of {} is too low to page in; give {}MiB or more, with its unit", what,
                  format_bytes(bytes), detail::mebibytes(kLeastBytes)));
}

/// `tenure run` begins a job, or else the first process with some setting does. Its descendants
/// belong to that for as long as they have the same. The variable reads "NUMBER:SETTING".
std::uint64_t number_of_job(const char* variable, std::string_view setting) {
  char* rest = nullptr;
  const std::uint64_t known = std::strtoull(variable_or_empty(variable), &rest, 10);
  if (*rest == ':' && setting == rest + 1) return known;
  const auto time = std::chrono::steady_clock::now().time_since_epoch().count();
  const std::uint64_t number = static_cast<std::uint64_t>(time) << 22 | getpid();
  set_variable(variable, fmt::format("{}:{}", number, setting).c_str());
  return number;
}

/// Only the first process with these settings checks them, and speaks of them.
std::unique_ptr<Cap> cap_from_environment(Program program) noexcept {
  const CapSettings settings = CapSettings::from_environment();
  if (*settings.memory == '\0') return nullptr;
  if (program == Program::Sanitized) return say_that_cap_is_off("it has a sanitizer"), nullptr;
  bool is_first = false;
  bool are_options_good = false;
  try {
    is_first = settings.claim_first_use();
    const detail::MemoryLimit::Settings limit{
        .bytes =
            std::string_view(settings.memory) == "auto" ? 0 : parse_size(settings.memory, "a cap"),
        .disk_bytes = *settings.disk != '\0' ? parse_size(settings.disk, "a --disk") : SIZE_MAX,
        .job = number_of_job("TENURE_DETAIL_CAPPED_JOB", settings.memory)};
    auto cap = std::make_unique<Cap>(limit, settings.directory,
                                     *variable_or_empty("TENURE_DETAIL_QUIET") != '\0');
    const std::size_t bytes = cap->limit().bytes();
    if (!is_first) return bytes != 0 ? std::move(cap) : nullptr;
    if (*settings.directory != '\0') check_directory(settings.directory);
    are_options_good = true;
    if (bytes == 0) {
      throw std::runtime_error(
          "--memory auto found no memory limit on its cgroup; set a limit on the container, or "
          "give --memory a size");
    }
    check_that_it_can_page(cap->directory());
    if (limit.bytes > bytes) {
      detail::complain("tenure: the cap of {} is lowered to the container's limit, {}",
                       format_bytes(limit.bytes), format_bytes(bytes));
    }
    return cap;
  } catch (const std::exception& error) {
    if (is_first && !are_options_good && is_command_of_tenure_run()) {
      detail::complain("tenure: {}", in_words_of_command(error).data());
      call_next<"_exit", void>(kExitCodeOfBadOptions);
    }
    if (is_first) say_that_cap_is_off(in_words_of_command(error).data());
    return nullptr;
  }
}

std::uint64_t number_of_sharing_job() noexcept try {
  return number_of_job("TENURE_DETAIL_SHARING_JOB", "");
} catch (const std::exception&) {
  return getpid();
}

/// Sharing needs all that a cap knows of the process.
std::unique_ptr<Cap> cap_without_limit(std::uint64_t job) noexcept try {
  auto cap = std::make_unique<Cap>(detail::MemoryLimit::Settings{.job = job, .is_unlimited = true},
                                   std::filesystem::path(), /*is_quiet=*/true);
  cap->rule_out_frames();
  return cap;
} catch (const std::bad_alloc&) {
  return nullptr;
}

/// The program's static arrays, which grow as they are touched.
std::size_t static_bytes() noexcept {
  std::size_t bytes = 0;
  LoadedObject::for_each([&](const LoadedObject& object) {
    for (const LoadedObject::Segment& segment : object.segments) {
      if (segment.p_type == PT_LOAD) bytes += segment.p_memsz - segment.p_filesz;
    }
  });
  return bytes;
}

void note_when_main_thread_ends() noexcept {
  static constinit std::optional<pthread_key_t> key;
  pthread_key_t made{};
  if (!key && pthread_key_create(&made, [](void*) { note_end_of_main_thread(); }) == 0) key = made;
  if (key) pthread_setspecific(*key, &key);
}

/// Set from the start of a `fork` to its end, in the thread that forks.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::optional<sigset_t> mask_before_fork;

/// False in a signal handler that has interrupted the workspace, for which the poll may be waiting.
bool may_lock_for_fork() noexcept { return is_cap_on() && !detail::may_hold_locks; }

void lock_for_fork() noexcept {
  mask_before_fork = detail::block_all_signals();
  const detail::InsideTenure inside;
  process_cap->governor().mutex().lock();
  process_cap->governor().prepare_fork();
  mapped_files_mutex().lock();
  long_pins_mutex().lock();
  rings_mutex().lock();
}

void unlock_after_fork() noexcept {
  rings_mutex().unlock();
  long_pins_mutex().unlock();
  mapped_files_mutex().unlock();
  process_cap->governor().mutex().unlock();
}

void forget_parent(bool has_paused_threads) noexcept {
  const detail::Uninterrupted uninterrupted;
  // After a fork that took no lock, the pager finds out for itself that it is in a child.
  if (has_frames()) frame_pager()->withdraw();
  detail::process_files.forget_in_child();
  detail::forget_waiting_calls();
  detail::forget_aio_ring();
  detail::programs_tracer = 0;
  forget_cap_threads(has_paused_threads);
  for (detail::RankedMutex* const mutex :
       {&mapped_files_mutex(), &long_pins_mutex(), &rings_mutex()})
    mutex->reset();
  disown_rings_in_child();
  keep_only_long_pins();
  process_cap->start_child();
}

void finish_fork(bool is_child, bool has_paused_threads) noexcept {
  if (!is_cap_on()) return;
  if (mask_before_fork) unlock_after_fork();
  if (is_child) forget_parent(has_paused_threads);
  if (mask_before_fork) detail::set_signal_mask(*std::exchange(mask_before_fork, std::nullopt));
}

void prepare_cap_for_fork() noexcept {
  if (!may_lock_for_fork()) return;
  pause_cap_threads(/*is_for_fork=*/true);
  report_paging_to_job();
  lock_for_fork();
}

void resume_cap_after_fork(bool is_child) noexcept {
  const bool was_prepared = mask_before_fork.has_value();
  finish_fork(is_child, was_prepared);
  if (is_child && is_cap_on()) note_when_main_thread_ends();
  if (was_prepared) resume_cap_threads();
  if (was_prepared && is_child) share_in_child();
}

}  // namespace

bool start_cap(Program program) noexcept {
  libc_object = LoadedObject::at(gnu_get_libc_version());
  next_malloc_object = LoadedObject::at(next_malloc().malloc);
  std::unique_ptr<Cap> cap = cap_from_environment(program);
  const bool wants_sharing = CapSettings::from_environment().wants_sharing();
  const bool shares = wants_sharing && program == Program::Served;
  const std::uint64_t job = wants_sharing ? number_of_sharing_job() : 0;
  if (cap == nullptr && shares) cap = cap_without_limit(job);
  if (cap == nullptr) return false;
  const bool has_limit = !cap->limit().is_unlimited();
  started_at = std::chrono::steady_clock::now();
  if (has_limit) direct_mpi_to_copy();
  if (program == Program::Served && has_limit) install_fault_handler();
  redirect_other_symbols(libc_object);
  note_when_main_thread_ends();
  detail::paging_layer = process_cap = cap.release();
  if (shares) start_sharing(job);
  // Nothing tells of the growth of a malloc of its own.
  program == Program::Served ? watch_if_needed(static_bytes()) : start_cap_threads();
  return true;
}

void prepare_bare_fork() noexcept {
  if (may_lock_for_fork()) lock_for_fork();
}

void finish_bare_fork(bool is_child) noexcept {
  finish_fork(is_child, /*has_paused_threads=*/false);
  if (is_child) record_in_child(/*is_bare=*/true);
}

void register_cap_fork_handlers() noexcept {
  pthread_atfork(
      prepare_cap_for_fork, [] { resume_cap_after_fork(/*is_child=*/false); },
      [] { resume_cap_after_fork(/*is_child=*/true); });
}

void keep_access_to_own_pages() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  const detail::Uninterrupted uninterrupted;
  detail::process_files.keep_open(/*with_folder=*/false);
  keep_files_for_searches(/*with_folder=*/false);
}

void give_up_cap(const char* reason) noexcept {
  if (!is_cap_on()) return;
  if (process_cap->governor().has_paged() ||
      (is_command_of_tenure_run() && !process_cap->limit().is_unlimited()))
    say_that_cap_is_off(reason);
  stop_paging(reason);
  pause_cap_threads();
  report_paging_to_job();
}

void report_paging_to_job() noexcept {
  detail::Governor& governor = process_cap->governor();
  const detail::PagingTotals totals = governor.totals();
  report_paging(
      {totals.read_bytes, totals.written_bytes, totals.waited, governor.notices().was_overdrawn()});
}

void finish_cap() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  const detail::Uninterrupted uninterrupted;
  process_cap->governor().finish();
  tell_obstacle_to_sharing();
  report_paging_to_job();
}

void describe_paging(const PagingFigures& job, fmt::memory_buffer& line) {
  if (!is_cap_on() || process_cap->limit().is_unlimited()) return;
  const auto out = fmt::appender(line);
  if (job.read_bytes == 0 && job.written_bytes == 0) {
    const bool has_peaked_below =
        detail::process_memory().peak_bytes <= process_cap->limit().bytes() / 50 * 51;
    fmt::format_to(
        out, "; it {} its cap{}, and paged nothing", job.has_passed_cap ? "passed" : "fitted",
        job.has_passed_cap || has_peaked_below ? "" : " but for the files that it mapped");
    return;
  }
  const detail::Seconds lifetime = std::chrono::steady_clock::now() - started_at;
  const double days = lifetime / std::chrono::days(1);
  fmt::format_to(out, "; it read {} and waited {:.1f} s for the disk, and wrote ",
                 format_bytes(job.read_bytes), job.waited.count());
  if (job.written_bytes == 0) {
    fmt::format_to(out, "nothing");
    return;
  }
  fmt::format_to(
      out, "{}, which at this rate is {} a day", format_bytes(job.written_bytes),
      format_bytes(static_cast<std::size_t>(static_cast<double>(job.written_bytes) / days)));
}

void add_insight_of_cap(Recorder::Insight& insight) noexcept {
  if (!is_cap_on()) return;
  insight.copy_bytes = shared_piece_bytes();
  insight.saved_bytes = saved_by_sharing();
  insight.cap_bytes = process_cap->limit().is_unlimited() ? 0 : process_cap->limit().bytes();
  insight.has_paged = process_cap->governor().has_paged();
}

bool is_in_libc(const void* code) noexcept { return libc_object.contains(code); }

bool is_in_another_malloc(const void* code) noexcept {
  return !next_malloc().is_glibcs && next_malloc_object.contains(code);
}

}  // namespace tenure::preload
