#include "preload/cap/cap_lifecycle.hpp"

#include <tenure/base/bytes.hpp>

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>

#include "base/fatal.hpp"
#include "disk/page_file.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/fault_handler.hpp"
#include "preload/cap/file_pages.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/overdraft.hpp"
#include "preload/core/libc_symbols.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_functions.hpp"
#include "swap/own_process.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

constexpr int kExitCodeOfBadOptions = 2;

constinit pid_t own_process = 0;
constinit LoadedObject libc_object;
constinit LoadedObject next_malloc_object;
constinit std::chrono::steady_clock::time_point started_at;

/// The command's own process, rather than one of the many that it may start.
bool is_first_process() noexcept {
  for (const char* const name : {"TENURE_DETAIL_FIRST_PID", "TENURE_SUMMARY_PID"}) {
    const char* const number = std::getenv(name);
    if (number != nullptr && std::strtol(number, nullptr, 10) == getpid()) return true;
  }
  return false;
}

/// So that a process does not run for hours before it finds that it cannot page.
void check_that_it_can_page(const std::filesystem::path& chosen) {
  const std::filesystem::path directory = detail::PageFile::directory_for(chosen);
  // A file of this kind leaves no trace in the folder. Some file systems have none.
  const int trial_file = open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  trial_file >= 0 ? (void)close(trial_file) : (void)detail::PageFile(directory);
  const detail::Uninterrupted uninterrupted;
  const detail::Staging trial(2);
  if (detail::process_memory().peak_bytes == 0) {
    throw std::runtime_error("cannot measure the process; mount /proc, or leave out --memory");
  }
}

std::unique_ptr<Cap> cap_from_environment(bool is_served) {
  const char* const setting = std::getenv("TENURE_MEMORY");
  if (setting == nullptr || *setting == '\0') return nullptr;
  if (!is_served) {
    detail::complain("tenure: {} runs without its cap, because it has a malloc of its own",
                     program_invocation_short_name);
    return nullptr;
  }
  const char* const directory = std::getenv("TENURE_DIRECTORY");
  auto cap = std::make_unique<Cap>(setting, directory != nullptr ? directory : "");
  if (!is_first_process()) return cap->bytes() != 0 ? std::move(cap) : nullptr;
  if (cap->bytes() == 0) {
    detail::complain(
        "tenure: --memory auto found no memory limit on this process's cgroup, so the command runs "
        "without a cap; set a limit on the container, or give --memory a size");
    return nullptr;
  }
  check_that_it_can_page(cap->directory());
  return cap;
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

std::array<detail::Mutex*, 3> list_mutexes() noexcept {
  return {&mapped_files_mutex(), &holds_mutex(), &shared_mappings_mutex()};
}

/// Set from the start of a `fork` to its end, in the thread that forks.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::optional<sigset_t> mask_before_fork;

void prepare_cap_for_fork() noexcept {
  if (!is_cap_on() || (detail::may_hold_locks && swapper() == nullptr)) return;
  pause_cap_threads();
  mask_before_fork = detail::block_all_signals();
  hold_handover();
  for (detail::Mutex* const mutex : list_mutexes()) mutex->lock();
  // Memory that parent and child share would be counted once, and then be copied.
  if (swapper() != nullptr) swapper()->prepare_fork(process_cap->container() != nullptr);
}

void finish_fork(bool is_child) noexcept {
  for (detail::Mutex* const mutex : list_mutexes()) mutex->unlock();
  release_handover(is_child);
  detail::set_signal_mask(*std::exchange(mask_before_fork, std::nullopt));
}

void resume_cap_in_parent() noexcept {
  if (!mask_before_fork) return;
  if (swapper() != nullptr) swapper()->resume_parent();
  finish_fork(/*is_child=*/false);
  resume_cap_threads();
}

void start_cap_in_child() noexcept {
  own_process = getpid();
  if (!is_cap_on()) return;
  const detail::Uninterrupted uninterrupted;
  detail::forget_process_files();
  forget_cap_threads();
  pause_threads_when_main_thread_ends();
  if (!mask_before_fork) return;
  if (swapper() != nullptr) swapper()->start_child();
  if (detail::ContainerShare* const container = process_cap->container()) {
    container->start_child(detail::measure_resident_memory().bytes, held_bytes());
  }
}

void resume_cap_in_child() noexcept {
  start_cap_in_child();
  if (!mask_before_fork) return;
  finish_fork(/*is_child=*/true);
  restart_cap_threads_in_child();
}

}  // namespace

void start_cap(bool is_served, bool (*pin_buffers_of_stdio)(const LoadedObject&)) noexcept try {
  own_process = getpid();
  libc_object = LoadedObject::at(gnu_get_libc_version());
  next_malloc_object = LoadedObject::at(next().malloc);
  std::unique_ptr<Cap> cap = cap_from_environment(is_served);
  if (cap == nullptr) return;
  started_at = std::chrono::steady_clock::now();
  if (!pin_buffers_of_stdio(libc_object)) {
    throw std::runtime_error("cannot page under this C library's stdio; leave out --memory");
  }
  install_fault_handler();
  redirect_other_symbols(libc_object);
  pause_threads_when_main_thread_ends();
  process_cap = cap.release();
  if (static_bytes() > process_cap->bytes() / 8) {
    note_large_mapping();
    start_cap_threads();
  }
} catch (const std::exception& error) {
  detail::complain("tenure: {}", in_words_of_command(error));
  next().exit_at_once(kExitCodeOfBadOptions);
}

void register_cap_fork_handlers() noexcept {
  pthread_atfork(prepare_cap_for_fork, resume_cap_in_parent, resume_cap_in_child);
}

void fail_if_cap_was_passed(bool may_flush) noexcept {
  if (!is_overdrawn() || !is_own_process()) return;
  if (may_flush) std::fflush(nullptr);
  end_overdraft();
}

void describe_paging(fmt::memory_buffer& line) {
  if (!is_cap_on()) return;
  const auto out = fmt::appender(line);
  if (swapper() == nullptr) {
    const bool has_fitted = detail::process_memory().peak_bytes <= process_cap->bytes();
    fmt::format_to(out, "; it {} its cap, and paged nothing", has_fitted ? "fitted" : "passed");
    return;
  }
  const detail::SwapStats stats = swapper()->stats();
  const detail::Seconds lifetime = std::chrono::steady_clock::now() - started_at;
  const double days = lifetime / std::chrono::days(1);
  fmt::format_to(out, "; it read {} and waited {:.1f} s for the disk, and wrote ",
                 format_bytes(stats.read_bytes), stats.waited.count());
  if (stats.written_bytes == 0) {
    fmt::format_to(out, "nothing");
    return;
  }
  fmt::format_to(
      out, "{}, which at this rate is {} a day", format_bytes(stats.written_bytes),
      format_bytes(static_cast<std::size_t>(static_cast<double>(stats.written_bytes) / days)));
}

bool is_own_process() noexcept { return getpid() == own_process; }

bool is_in_libc(const void* code) noexcept { return libc_object.contains(code); }

bool is_in_another_malloc(const void* code) noexcept {
  return !next().is_glibc_malloc && next_malloc_object.contains(code);
}

std::string in_words_of_command(const std::exception& error) {
  constexpr std::string_view kOfAWorkspace = "`directory`";
  std::string text = error.what();
  const std::size_t found = text.find(kOfAWorkspace);
  return found != std::string::npos ? text.replace(found, kOfAWorkspace.size(), "--directory")
                                    : text;
}

}  // namespace tenure::preload
