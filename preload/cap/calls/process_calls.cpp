// The calls that start a program, whose arguments can lie in a large block as they do in `xargs`,
// those that copy between processes, and `chroot`.

#include <spawn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>
#include <mutex>

#include "os/uninterrupted.hpp"
#include "preload/cap/calls/windows.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

Operand string_operand(const char* text) noexcept {
  return may_get_frames(text) ? Operand(text, std::strlen(text) + 1, detail::Access::Read)
                              : Operand();
}

/// Calls `visit(operand)` for a list of strings that ends with a null, and for each of them.
template <class Visit>
void for_each_operand(char* const* strings, Visit visit) {
  if (strings == nullptr) return;
  std::size_t count = 0;
  for (; strings[count] != nullptr; ++count) visit(string_operand(strings[count]));
  const auto* const list = static_cast<const void*>(strings);
  visit(Operand(list, (count + 1) * sizeof(char*), detail::Access::Read));
}

/// If the call succeeds in a child of `vfork`, those few frames stay pinned in the parent.
template <class Call>
int call_to_start(const char* path, char* const* arguments, char* const* environment, Call call) {
  const auto for_each_frame = [&](auto visit) {
    const auto visit_operand = [&](const Operand& operand) {
      if (may_get_frames(detail::pointer_to(operand.memory.address)))
        operand.memory.for_each_frame(visit);
    };
    visit_operand(string_operand(path));
    for_each_operand(arguments, visit_operand);
    for_each_operand(environment, visit_operand);
  };
  // The kernel takes a few mebibytes of them at most.
  std::array<Operand, 32> frames;
  std::size_t count = 0;
  for_each_frame([&](std::uintptr_t frame) {
    const auto is_same = [&](const Operand& other) { return other.memory.address == frame; };
    if (count == frames.size() || std::any_of(frames.begin(), frames.begin() + count, is_same))
      return;
    frames[count++] = {detail::pointer_to(frame), detail::kFrameBytes, detail::Access::Read};
  });
  return call_pinned({frames.data(), count}, call);
}

/// A helper that lived through `exec` would be left behind as a zombie.
template <class Call>
int call_to_become(const char* path, char* const* arguments, char* const* environment, Call call) {
  std::unique_lock<detail::RankedMutex> guard;
  if (is_cap_on() && is_own_process() && !detail::may_hold_locks)
    guard = std::unique_lock(process_cap->governor().mutex());
  note_ending_of_process(detail::journal::Ending::Exec, 0);
  const int failure = call_to_start(path, arguments, environment, call);
  note_failed_exec();
  return failure;
}

/// glibc uses the first four arguments with all signals blocked.
template <CallName Name>
int spawn(pid_t* child, const char* path, const void* actions, const void* attributes,
          char* const* arguments, char* const* environment) {
  const auto call = [=] {
    return call_next<Name>(child, path, actions, attributes, arguments, environment);
  };
  return call_with([=] { return call_to_start(path, arguments, environment, call); },
                   Operand(child, sizeof(pid_t)),
                   Operand(actions, sizeof(posix_spawn_file_actions_t)),
                   Operand(attributes, sizeof(posix_spawnattr_t)));
}

/// Gathers the arguments of `execl` and its kin, and calls `start(arguments, what_follows_them)`.
template <class Start>
int start_with_list(char* first, va_list rest, Start start) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  for (char* word = first; word != nullptr; word = va_arg(counted, char*)) ++count;
  va_end(counted);
  char** const arguments = static_cast<char**>(__builtin_alloca(count * sizeof(char*)));
  arguments[0] = first;
  for (std::size_t index = 1; index < count; ++index) arguments[index] = va_arg(rest, char*);
  return start(arguments, rest);
}

/// Only this process's side can be pinned.
template <CallName Name, detail::Access Needed>
ssize_t copy_between(pid_t other, const iovec* own, unsigned long own_count, const iovec* theirs,
                     unsigned long their_count, unsigned long flags) {
  const auto call = [=] {
    std::atomic<pid_t>* announced = nullptr;
    if (Needed == detail::Access::Read && is_cap_on()) {
      const detail::InsideTenure inside;
      announced = &process_cap->limit().ledger().begin_write_to(other);
    }
    const auto moved = call_next<Name, ssize_t>(other, own, own_count, theirs, their_count, flags);
    if (announced != nullptr) *announced = 0;
    return moved;
  };
  return own != nullptr && own_count <= IOV_MAX ? call_on_window({own, own_count}, Needed, call)
                                                : call();
}

}  // namespace

TENURE_REPLACE(int, execve, (const char* path, char* const* arguments, char* const* environment)) {
  return call_to_become(path, arguments, environment,
                        [=] { return call_next<"execve">(path, arguments, environment); });
}

TENURE_REPLACE(int, execvpe, (const char* file, char* const* arguments, char* const* environment)) {
  return call_to_become(file, arguments, environment,
                        [=] { return call_next<"execvpe">(file, arguments, environment); });
}

TENURE_REPLACE(int, fexecve, (int file, char* const* arguments, char* const* environment)) {
  return call_to_become(nullptr, arguments, environment,
                        [=] { return call_next<"fexecve">(file, arguments, environment); });
}

TENURE_REPLACE(int, execveat,
               (int folder, const char* path, char* const* arguments, char* const* environment,
                int flags)) {
  return call_to_become(path, arguments, environment, [=] {
    return call_next<"execveat">(folder, path, arguments, environment, flags);
  });
}

TENURE_REPLACE(int, execv, (const char* path, char* const* arguments)) {
  return call_to_become(path, arguments, environ,
                        [=] { return call_next<"execv">(path, arguments); });
}

TENURE_REPLACE(int, execvp, (const char* file, char* const* arguments)) {
  return call_to_become(file, arguments, environ,
                        [=] { return call_next<"execvp">(file, arguments); });
}

#define TENURE_LISTED(name, call)                                                             \
  TENURE_REPLACE(int, name, (const char* path, char* first, ...)) {                           \
    va_list words;                                                                            \
    va_start(words, first);                                                                   \
    const int result = start_with_list(                                                       \
        first, words, [=](char** arguments, [[maybe_unused]] va_list rest) { return call; }); \
    va_end(words);                                                                            \
    return result;                                                                            \
  }

TENURE_LISTED(execl, tenure_execv(path, arguments))
TENURE_LISTED(execlp, tenure_execvp(path, arguments))
TENURE_LISTED(execle, tenure_execve(path, arguments, va_arg(rest, char**)))

#define TENURE_SPAWN(name)                                                                   \
  TENURE_REPLACE(int, name,                                                                  \
                 (int* child, const char* path, const void* actions, const void* attributes, \
                  char* const* arguments, char* const* environment)) {                       \
    return spawn<#name>(child, path, actions, attributes, arguments, environment);           \
  }

TENURE_SPAWN(posix_spawn)
TENURE_SPAWN(posix_spawnp)
TENURE_SPAWN(pidfd_spawn)
TENURE_SPAWN(pidfd_spawnp)

TENURE_REPLACE(int, system, (const char* command)) {
  return call_to_start(command, nullptr, environ, [=] { return call_next<"system">(command); });
}

TENURE_REPLACE(void*, popen, (const char* command, const char* mode)) {
  return call_with([=] { return call_next<"popen", void*>(command, mode); },
                   string_operand(command));
}

/// The new root may have no /proc.
TENURE_REPLACE(int, chroot, (const char* path)) {
  pause_cap_threads();
  keep_access_to_own_pages();
  const int result = call_with([=] { return call_next<"chroot">(path); }, string_operand(path));
  resume_cap_threads();
  return result;
}

TENURE_REPLACE(ssize_t, process_vm_readv,
               (pid_t other, const iovec* own, unsigned long own_count, const iovec* theirs,
                unsigned long their_count, unsigned long flags)) {
  return copy_between<"process_vm_readv", detail::Access::Write>(other, own, own_count, theirs,
                                                                 their_count, flags);
}

TENURE_REPLACE(ssize_t, process_vm_writev,
               (pid_t other, const iovec* own, unsigned long own_count, const iovec* theirs,
                unsigned long their_count, unsigned long flags)) {
  return copy_between<"process_vm_writev", detail::Access::Read>(other, own, own_count, theirs,
                                                                 their_count, flags);
}

}  // namespace tenure::preload
