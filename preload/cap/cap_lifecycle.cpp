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

#include "base/fatal.hpp"
#include "device/machine.hpp"
#include "disk/page_file.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/fault_handler.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/library_pages.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/cap_settings.hpp"
#include "preload/core/job.hpp"
#include "preload/core/libc_symbols.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_functions.hpp"
#include "preload/core/variables.hpp"
#include "swap/own_process.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

constexpr int kExitCodeOfBadOptions = 2;

constinit LoadedObject libc_object;
constinit LoadedObject next_malloc_object;
constinit std::chrono::steady_clock::time_point started_at;

/// Whether `tenure run` has just become this process, so that nothing of the command has run yet.
bool is_command_of_tenure_run() noexcept {
  const char* const number = std::getenv("TENURE_DETAIL_FIRST_PID");
  return number != nullptr && std::strtol(number, nullptr, 10) == getpid();
}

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
  const detail::Uninterrupted uninterrupted;
  const detail::Staging trial(2);
  if (detail::process_memory().peak_bytes == 0)
    throw std::runtime_error("it cannot measure the process; mount Linux's /proc");
}

void say_that_cap_is_off(std::string_view reason) noexcept {
  detail::complain("tenure: {} runs without a cap: {}", program_invocation_short_name, reason);
}

/// Only the first process with these settings checks them, and speaks of them.
std::unique_ptr<Cap> cap_from_environment(bool is_served) noexcept {
  const CapSettings settings = CapSettings::from_environment();
  if (*settings.memory == '\0') return nullptr;
  if (!is_served) return say_that_cap_is_off("it has a malloc of its own"), nullptr;
  bool is_first = false;
  bool are_options_good = false;
  try {
    is_first = settings.claim_first_use();
    auto cap = std::make_unique<Cap>(settings.memory, settings.directory);
    if (!is_first) return cap->bytes() != 0 ? std::move(cap) : nullptr;
    if (*settings.directory != '\0') check_directory(settings.directory);
    are_options_good = true;
    if (cap->bytes() == 0) {
      throw std::runtime_error(
          "--memory auto found no memory limit on its cgroup; set a limit on the container, or "
          "give --memory a size");
    }
    check_that_it_can_page(cap->directory());
    if (cap->asked_bytes() > cap->bytes()) {
      detail::complain("tenure: the cap of {} is lowered to the container's limit, {}",
                       format_bytes(cap->asked_bytes()), format_bytes(cap->bytes()));
    }
    return cap;
  } catch (const std::exception& error) {
    if (is_first && !are_options_good && is_command_of_tenure_run()) {
      detail::complain("tenure: {}", in_words_of_command(error).data());
      next().exit_at_once(kExitCodeOfBadOptions);
    }
    if (is_first) say_that_cap_is_off(in_words_of_command(error).data());
    return nullptr;
  }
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

/// A process whose main thread has called `pthread_exit` ends with its last thread, and ours would
/// never end.
void pause_threads_when_main_thread_ends() noexcept {
  static constinit std::optional<pthread_key_t> key;
  pthread_key_t made{};
  if (!key && pthread_key_create(&made, [](void*) { pause_cap_threads(); }) == 0) key = made;
  if (key) pthread_setspecific(*key, &key);
}

/// Those between the handover's and the swapper's.
std::array<detail::RankedMutex*, 3> middle_mutexes() noexcept {
  return {&mapped_files_mutex(), &holds_mutex(), &process_cap->mutex()};
}

/// Set from the start of a `fork` to its end, in the thread that forks.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::optional<sigset_t> mask_before_fork;

/// False in a signal handler that has interrupted the workspace, for which a handover would wait.
bool may_lock_for_fork() noexcept {
  return is_cap_on() && (!detail::may_hold_locks || swapper() != nullptr);
}

void lock_for_fork() noexcept {
  mask_before_fork = detail::block_all_signals();
  hold_handover();
  for (detail::RankedMutex* const mutex : middle_mutexes()) mutex->lock();
  // Memory that parent and child share would be counted once, and then be copied.
  if (swapper() != nullptr) swapper()->prepare_fork(process_cap->container() != nullptr);
  rings_mutex().lock();
}

void unlock_after_fork(bool is_child) noexcept {
  const detail::InsideTenure inside;
  if (is_child) disown_rings_in_child();
  rings_mutex().unlock();
  if (swapper() != nullptr) is_child ? swapper()->start_child() : swapper()->resume_parent();
  for (detail::RankedMutex* const mutex : middle_mutexes()) mutex->unlock();
  release_handover(is_child);
  if (!is_child) return;
  keep_only_held_pins();
  review_mapped_files_in_child();
  if (process_cap->container() != nullptr)
    process_cap->container()->start_child(detail::measure_own_memory().anonymous_bytes,
                                          held_bytes());
}

void forget_parents_threads() noexcept {
  const detail::Uninterrupted uninterrupted;
  detail::forget_process_files();
  forget_cap_threads();
  MappingChange::forget_all();
}

void prepare_cap_for_fork() noexcept {
  if (!may_lock_for_fork()) return;
  pause_cap_threads();
  report_paging_to_job();
  lock_for_fork();
}

void resume_cap_in_parent() noexcept {
  if (!mask_before_fork) return;
  finish_bare_fork(/*is_child=*/false);
  resume_cap_threads();
}

void resume_cap_in_child() noexcept {
  if (!is_cap_on()) return;
  const bool was_locked = mask_before_fork.has_value();
  finish_bare_fork(/*is_child=*/true);
  pause_threads_when_main_thread_ends();
  if (was_locked) restart_cap_threads_in_child();
}

}  // namespace

bool start_cap(bool is_served) noexcept {
  libc_object = LoadedObject::at(gnu_get_libc_version());
  next_malloc_object = LoadedObject::at(next().malloc);
  std::unique_ptr<Cap> cap = cap_from_environment(is_served);
  if (cap == nullptr) return false;
  started_at = std::chrono::steady_clock::now();
  direct_mpi_to_copy();
  install_fault_handler();
  redirect_other_symbols(libc_object);
  pause_threads_when_main_thread_ends();
  process_cap = cap.release();
  if (static_bytes() > process_cap->bytes() / 8) {
    note_large_mapping();
    start_cap_threads();
  }
  return true;
}

void prepare_bare_fork() noexcept {
  if (may_lock_for_fork()) lock_for_fork();
}

void finish_bare_fork(bool is_child) noexcept {
  if (is_child && is_cap_on()) forget_parents_threads();
  if (!mask_before_fork) return;
  unlock_after_fork(is_child);
  detail::set_signal_mask(*std::exchange(mask_before_fork, std::nullopt));
}

void register_cap_fork_handlers() noexcept {
  pthread_atfork(prepare_cap_for_fork, resume_cap_in_parent, resume_cap_in_child);
}

void keep_access_to_own_pages() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  const detail::Uninterrupted uninterrupted;
  detail::open_process_files();
}

void give_up_cap(const char* reason) noexcept {
  if (!is_cap_on()) return;
  if (is_paging() || is_command_of_tenure_run()) say_that_cap_is_off(reason);
  stop_paging(reason);
  pause_cap_threads();
  report_paging_to_job();
}

void report_paging_to_job() noexcept {
  const detail::SwapStats stats = swapper() != nullptr ? swapper()->stats() : detail::SwapStats();
  report_paging(
      {stats.read_bytes, stats.written_bytes, stats.waited, process_cap->was_overdrawn()});
}

void finish_cap() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  report_paging_to_job();
  if (!process_cap->was_overdrawn()) return;
  const detail::Uninterrupted uninterrupted;
  process_cap->tell_of_overdraft();
}

void describe_paging(const PagingFigures& job, fmt::memory_buffer& line) {
  if (!is_cap_on()) return;
  const auto out = fmt::appender(line);
  if (job.read_bytes == 0 && job.written_bytes == 0) {
    const std::size_t peak_bytes = detail::process_memory().peak_bytes;
    const bool has_peaked_below = peak_bytes <= process_cap->bytes();
    if (peak_bytes == 0 && !job.has_passed_cap)
      return (void)fmt::format_to(out, "; it paged nothing");
    const bool has_fitted =
        !job.has_passed_cap && (has_peaked_below || process_cap->has_library_bound());
    fmt::format_to(out, "; it {} its cap{}, and paged nothing", has_fitted ? "fitted" : "passed",
                   has_fitted && !has_peaked_below ? " but for the files that it mapped" : "");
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

bool is_in_libc(const void* code) noexcept { return libc_object.contains(code); }

bool is_in_another_malloc(const void* code) noexcept {
  return !next().is_glibc_malloc && next_malloc_object.contains(code);
}

std::array<char, 512> in_words_of_command(const std::exception& error) noexcept {
  constexpr std::string_view kOfAWorkspace = "`directory`";
  const std::string_view text = error.what();
  const std::size_t found = std::min(text.find(kOfAWorkspace), text.size());
  const bool has_option = found != text.size();
  std::array<char, 512> words{};
  std::snprintf(words.data(), words.size(), "%.*s%s%s", static_cast<int>(found), error.what(),
                has_option ? "--directory" : "",
                has_option ? error.what() + found + kOfAWorkspace.size() : "");
  return words;
}

}  // namespace tenure::preload
