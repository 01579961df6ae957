#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <tuple>

#include "preload/cap/calls/pinned_call.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {

/// A call's arguments as they lie in registers. Those that it lacks are garbage.
using Registers = std::array<long, 6>;

/// What a call does with one of its arguments.
struct Use {
  enum class Kind { Pointer, Array, Mask };

  Kind kind;
  int argument;
  int count_argument = 0;
  int item_bytes = 1;
};

/// A path, or a structure that is no longer than one.
constexpr Use pointer_at(int argument) noexcept { return {Use::Kind::Pointer, argument}; }
constexpr Use array_at(int argument, int count_argument, int item_bytes = 1) noexcept {
  return {Use::Kind::Array, argument, count_argument, item_bytes};
}
/// A mask of signals that holds while the call waits.
constexpr Use mask_at(int argument) noexcept { return {Use::Kind::Mask, argument}; }

inline Operand operand_for(Use use, const Registers& arguments) noexcept {
  const auto* const first = reinterpret_cast<const void*>(arguments[use.argument]);
  if (use.kind == Use::Kind::Mask) return {};
  if (use.kind == Use::Kind::Pointer) return {first, PATH_MAX + 1};
  // The upper half of the register is garbage if the count is an int.
  const std::size_t count = static_cast<std::uint32_t>(arguments[use.count_argument]);
  return {first, count * static_cast<std::size_t>(use.item_bytes) + sizeof(long)};
}

/// The call that the program would have made without us.
inline long make_system_call(long number, const Registers& arguments) {
  return std::apply([=](auto... all) { return call_next<"syscall", long>(number, all...); },
                    arguments);
}

/// For a call of which nothing is known: any argument may point to a path or a structure.
template <class Call>
long call_with_any_pointers(const Registers& arguments, Call call) {
  return std::apply(
      [&](auto... all) {
        return call_with(call, Operand(reinterpret_cast<const void*>(all), PATH_MAX + 1)...);
      },
      arguments);
}

}  // namespace tenure::preload
