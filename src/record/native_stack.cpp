#include "record/native_stack.hpp"

#include <unwind.h>

#include <algorithm>

#include "base/align.hpp"
#include "record/python_stack.hpp"

namespace tenure::detail::journal {
namespace {

/// On x86-64, a return address is the last word of the callee's frame. On AArch64 it is near the
/// start. Null if it is in neither place, or if the two ends are on different stacks.
[[gnu::no_sanitize_address]] const std::uintptr_t* find_in_frame(
    std::uintptr_t address, const std::uintptr_t* first, const std::uintptr_t* end) noexcept {
  constexpr std::ptrdiff_t kLongestFrame = 1 << 17;
  constexpr std::ptrdiff_t kMostSearched = 32;
  if (end <= first || end - first > kLongestFrame) return nullptr;
  if (end[-1] == address) return end - 1;
  for (const std::uintptr_t* word = first; word < std::min(end, first + kMostSearched); ++word) {
    if (*word == address) return word;
  }
  return nullptr;
}

}  // namespace

void NativeStack::unwind(const void* caller, const void* depth) noexcept {
  const auto* const base = static_cast<const std::uintptr_t*>(depth);
  const std::uintptr_t* frame_start = base;
  depth_ = depth, count_ = 0;
  auto visit = [&](_Unwind_Context* context) {
    const std::uintptr_t address = _Unwind_GetIP(context);
    const auto* const frame_end = reinterpret_cast<const std::uintptr_t*>(_Unwind_GetCFA(context));
    if (address != 0 && (count_ != 0 || address == address_of(caller))) {
      const std::uintptr_t* const word = find_in_frame(address, frame_start, frame_end);
      if (word == nullptr || word < base) depth_ = nullptr;
      heights_[count_] = depth_ != nullptr ? static_cast<std::uint32_t>(word - base) : 0;
      addresses_[count_++] = address;
    }
    frame_start = frame_end;
    return count_ < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* visitor) {
        return (*static_cast<decltype(visit)*>(visitor))(context);
      },
      &visit);
  if (count_ == 0) addresses_[count_++] = address_of(caller), depth_ = nullptr;
  hash_ = 0;
  for (const std::uintptr_t address : addresses()) hash_ = mixed(hash_, address);
}

/// Each address that is found again vouches for the frame in which the next one lies.
[[gnu::no_sanitize_address]] bool NativeStack::is_current(const void* caller,
                                                          const void* depth) const noexcept {
  if (depth != depth_ || addresses_[0] != address_of(caller)) return false;
  for (std::size_t index = 0; index < count_; ++index) {
    if (static_cast<const std::uintptr_t*>(depth)[heights_[index]] != addresses_[index])
      return false;
  }
  return true;
}

}  // namespace tenure::detail::journal
