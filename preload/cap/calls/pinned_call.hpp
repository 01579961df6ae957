#pragma once

#include <pthread.h>

#include <array>
#include <cstddef>
#include <span>

#include "base/fork.hpp"
#include "os/cleanup.hpp"
#include "preload/cap/pins.hpp"
#include "remap/waiting_calls.hpp"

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

/// The same, at next to no cost if none of them can get frames.
template <class Call, class... Operands>
[[gnu::always_inline]] inline auto call_with(Call call, Operands... operands) {
  if (!(may_get_frames(detail::pointer_to(operands.memory.address)) || ...)) [[likely]]
    return call();
  std::array<Operand, sizeof...(Operands)> all{operands...};
  return call_pinned(all, call);
}

/// Makes a call that a stop would cut short. See waiting_calls.hpp.
template <class Call>
[[gnu::always_inline]] inline long call_waiting(const detail::Written& written, Call call) {
  if (detail::may_hold_locks) return call();  // it may be the helper's own
  const auto make = [](void* context) -> long { return (*static_cast<Call*>(context))(); };
  return detail::make_waiting_call(written, make, &call);
}

}  // namespace tenure::preload
