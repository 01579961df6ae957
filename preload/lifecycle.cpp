// What the library does when a process starts, forks and ends.

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <exception>

#include "base/fatal.hpp"
#include "preload/cap/calls/stdio_calls.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/core/cap_settings.hpp"
#include "preload/core/job.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/next_malloc.hpp"
#include "preload/core/process_state.hpp"
#include "preload/core/variables.hpp"
#include "preload/exit_summary.hpp"
#include "preload/has_cap.hpp"
#include "preload/private_calls.hpp"
#include "preload/record/recording.hpp"
#include "workspace/common/releaser.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are glibc's and the sanitizers'
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
void _IO_list_resetlock();
[[gnu::weak, gnu::visibility("default")]] std::size_t __sanitizer_get_allocated_size(const void*);
}

namespace tenure::preload {
namespace {

constinit std::atomic<bool> has_fork_handlers = false;

/// `fork` must take locks in the order in which a thread that allocates does: those of the program
/// and its libraries, the list of stdio's streams, ours, and last the next malloc's. It runs the
/// handlers that were registered last first.
void register_fork_handlers_once() noexcept {
  if (has_fork_handlers.exchange(true)) return;
  own_process = getpid();
  pthread_atfork(nullptr, nullptr, [] { own_process = getpid(); });
  detail::Releaser::register_fork_handlers();
  if constexpr (kHasCap) register_cap_fork_handlers();
  pthread_atfork(nullptr, nullptr, enter_job_after_fork);
  if constexpr (kHasCap)
    pthread_atfork(nullptr, nullptr, [] { record_in_child(/*is_bare=*/false); });
  pthread_atfork(_IO_list_lock, _IO_list_unlock, _IO_list_resetlock);
}

[[maybe_unused]] void say_if_cap_is_asked_for() noexcept try {
  const CapSettings settings = CapSettings::from_environment();
  const bool has_memory = *settings.memory != '\0';
  const bool shares = settings.wants_sharing();
  const bool records = *variable_or_empty("TENURE_RECORD") != '\0';
  if ((!has_memory && !shares && !records) || !settings.claim_first_use()) return;
  detail::complain(
      "tenure: {} is ignored, because libtenure_preload.so {}; name "
      "libtenure_capped.so, from the same folder, in LD_PRELOAD instead",
      has_memory ? "TENURE_MEMORY"
      : shares   ? "TENURE_SHARE"
                 : "TENURE_RECORD",
      has_memory ? "keeps no cap"
      : shares   ? "does not share"
                 : "does not record");
} catch (const std::exception&) {
  return;  // there is no memory to say it with
}

[[gnu::constructor]] void start() {
  const int errno_before = errno;
  register_fork_handlers_once();
  // A sanitizer must see every block.
  const bool has_sanitizer = __sanitizer_get_allocated_size != nullptr;
  const bool can_serve = !has_sanitizer && is_first_malloc();
  prepare_summary(can_serve);
  if (can_serve) {
    direct_libraries_to_malloc();
    take_over_private_calls();
    start_serving();
  }
  if constexpr (kHasCap) {
    const Program program = has_sanitizer ? Program::Sanitized
                            : can_serve   ? Program::Served
                                          : Program::WithOwnMalloc;
    if (start_cap(program) && !pin_buffers_of_stdio()) process_cap->rule_out_frames();
    if (!has_sanitizer) start_recording(can_serve, add_insight_of_cap);
  } else {
    say_if_cap_is_asked_for();
  }
  errno = errno_before;
}

void finish(Ending ending) noexcept {
  if (is_confined) return;
  if constexpr (kHasCap) finish_cap();
  leave_job();
  print_summary(ending);
}

[[gnu::destructor]] void finish_at_exit() { finish(Ending::Exit); }

}  // namespace

/// This is what `pthread_atfork` calls. Libraries that the program links are initialised before
/// this one, and their handlers must still be registered after ours.
TENURE_INTERPOSE int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(),
                                       void* library) noexcept {
  const bool is_ours = LoadedObject::self().contains(library);
  if (!has_fork_handlers && !LoadedObject::at(next_malloc().malloc).contains(library)) {
    next_malloc().free(next_malloc().malloc(1));  // which has the next malloc register its own
    if (!is_ours) register_fork_handlers_once();
  }
  // Without a library, ours stay registered while other libraries' destructors run.
  return call_next<"__register_atfork">(prepare, parent, child, is_ours ? nullptr : library);
}

/// Shells end this way.
TENURE_INTERPOSE void _exit(int status) {
  if constexpr (kHasCap) note_ending_of_process(detail::journal::Ending::Exit, status);
  finish(Ending::AtOnce);
  call_next<"_exit", void>(status);
  __builtin_unreachable();
}

TENURE_INTERPOSE void _Exit(int status) noexcept { _exit(status); }

/// AddressSanitizer would otherwise refuse to run behind another library.
TENURE_INTERPOSE const char* __asan_default_options() { return "verify_asan_link_order=0"; }

}  // namespace tenure::preload
// NOLINTEND(readability-identifier-naming)
