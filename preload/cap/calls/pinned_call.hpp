#pragma once

#include <pthread.h>

#include <cstddef>
#include <span>

#include "preload/cap/pins.hpp"

// glibc's oldest form of cleanup, which needs no unwinder, and which `longjmp` runs too.
// NOLINTBEGIN(readability-identifier-naming): the names are glibc's
extern "C" {
void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*cleanup)(void*), void* argument);
void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int runs_cleanup);
}
// NOLINTEND(readability-identifier-naming)

namespace tenure::preload {

/// Memory that a call reads, or that it may write to.
struct Operand {
  detail::Extent memory;
  detail::Access access = detail::Access::Write;

  Operand() = default;
  Operand(const void* first, std::size_t bytes,
          detail::Access wanted = detail::Access::Write) noexcept
      : memory{detail::address_of(first), bytes}, access(wanted) {}
};

/// Makes the call with its operands pinned, and unpins them even if the thread is cancelled in it.
template <class Call>
auto call_pinned(std::span<Operand> operands, Call call) {
  for (Operand& operand : operands) operand.memory = pin(operand.memory, operand.access);
  const auto unpin_all = [](void* pinned) {
    for (const Operand& operand : *static_cast<std::span<Operand>*>(pinned)) unpin(operand.memory);
  };
  _pthread_cleanup_buffer cleanup{};
  _pthread_cleanup_push(&cleanup, unpin_all, &operands);
  const auto result = call();
  _pthread_cleanup_pop(&cleanup, 1);
  return result;
}

/// The same, at next to no cost if none of them can be swapped.
template <class Call, class... Operands>
[[gnu::always_inline]] inline auto call_with(Call call, Operands... operands) {
  if (!(may_be_swapped(detail::pointer_to(operands.memory.address)) || ...)) [[likely]]
    return call();
  std::array<Operand, sizeof...(Operands)> all{operands...};
  return call_pinned(all, call);
}

}  // namespace tenure::preload
