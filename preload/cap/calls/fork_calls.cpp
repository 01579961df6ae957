// The ways to copy a process that do not run the handlers of `fork`. The child needs a store of
// its own all the same.

#include "preload/cap/calls/fork_calls.hpp"

#include <sched.h>
#include <sys/syscall.h>

#include <cstdint>

#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

bool makes_a_plain_copy(std::uint64_t flags) noexcept {
  return (flags & (CLONE_VM | CLONE_FILES | CLONE_SETTLS)) == 0;
}

template <class Call>
auto fork_barely(Call call) {
  prepare_bare_fork();
  const auto child = call();
  finish_bare_fork(/*is_child=*/child == 0);
  return child;
}

struct CloneStart {
  int (*function)(void*);
  void* argument;
};

int start_clone(void* start) {
  finish_bare_fork(/*is_child=*/true);
  const auto [function, argument] = *static_cast<const CloneStart*>(start);
  return function(argument);
}

}  // namespace

std::optional<long> make_fork_call(long number, const Registers& arguments) {
  constexpr long kClone3 = 435;  // its structure starts with the flags
  bool is_fork = (number == SYS_clone && makes_a_plain_copy(arguments[0])) ||
                 (number == kClone3 && arguments[0] != 0 && arguments[1] != 0 &&
                  makes_a_plain_copy(*reinterpret_cast<const std::uint64_t*>(arguments[0])));
#ifdef SYS_fork
  is_fork |= number == SYS_fork;
#endif
  if (!is_fork) return std::nullopt;
  return call_with_any_pointers(
      arguments, [&] { return fork_barely([&] { return make_system_call(number, arguments); }); });
}

TENURE_REPLACE(pid_t, _Fork, ()) {
  return fork_barely([] { return call_next<"_Fork">(); });
}

TENURE_REPLACE(int, clone,
               (int (*function)(void*), char* stack_end, int flags, void* argument,
                pid_t* parents_id, void* storage, pid_t* childs_id)) {
  pin_for_long(block_at(detail::address_of(stack_end) - 1), LongPinKind::Open);
  if ((flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM)
    stop_paging("it cannot be paged after sharing its memory with another process by `clone`");
  if (function == nullptr || !makes_a_plain_copy(static_cast<unsigned>(flags)))
    return call_next<"clone">(function, stack_end, flags, argument, parents_id, storage, childs_id);
  CloneStart start{function, argument};
  return fork_barely([&] {
    return call_next<"clone">(start_clone, stack_end, flags, &start, parents_id, storage,
                              childs_id);
  });
}

}  // namespace tenure::preload
