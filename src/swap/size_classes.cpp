#include "swap/size_classes.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

// A class is 8 to 15 steps long, and a step is a page times a power of two.
constexpr std::size_t kStepsInLeastClass = 8;

std::size_t bytes_of_class(std::uint32_t size_class) noexcept {
  return (kStepsInLeastClass + size_class % 8) * (kPageBytes << (size_class / 8));
}

std::uint32_t class_for(std::size_t bytes) noexcept {
  const std::size_t pages = std::max(align_up(bytes, kPageBytes) / kPageBytes, kStepsInLeastClass);
  const auto doublings = static_cast<std::uint32_t>(std::bit_width(pages / kStepsInLeastClass) - 1);
  const auto steps = static_cast<std::uint32_t>(((pages - 1) >> doublings) + 1);
  return 8 * doublings + steps - kStepsInLeastClass;
}

}  // namespace

Slot SizeClasses::take(std::size_t bytes, std::size_t alignment) {
  // The class of a multiple of the alignment is one too, and each run starts on a frame.
  const std::uint32_t size_class = class_for(align_up(bytes, alignment));
  const std::uint32_t index = find_place(size_class);
  classes_[size_class].places[index].is_taken = true;
  return {size_class, index};
}

void SizeClasses::give_back(Slot slot) noexcept {
  SizeClass& size_class = classes_[slot.size_class];
  size_class.places[slot.index].is_taken = false;
  size_class.freed.push_back(slot.index);
}

Extent SizeClasses::extent_of(Slot slot) const noexcept {
  return {classes_[slot.size_class].places[slot.index].address, bytes_of_class(slot.size_class)};
}

/// The place that was freed last if it is warm, and otherwise the next one in order of address.
std::uint32_t SizeClasses::find_place(std::uint32_t size_class) {
  SizeClass& own = classes_[size_class];
  const auto warmth_of = [&](std::uint32_t index) {
    return ground_.warmth_of(extent_of({size_class, index}));
  };
  while (!own.freed.empty()) {
    const std::uint32_t index = own.freed.back();
    own.freed.pop_back();
    if (warmth_of(index) == Ground::Warmth::Warm) return index;
  }
  for (;;) {
    if (own.rover == own.places.size()) {
      // Sweeping again is worth its time only if the last sweep found many places.
      if (4 * own.taken_in_sweep > own.places.size()) {
        own.rover = 0;
        own.taken_in_sweep = 0;
      } else {
        extend(size_class);
      }
    }
    const std::uint32_t index = own.rover++;
    if (own.places[index].is_taken || warmth_of(index) == Ground::Warmth::Blocked) continue;
    ++own.taken_in_sweep;
    return index;
  }
}

/// Adds a run of about half as many places again, which ends where a frame does.
void SizeClasses::extend(std::uint32_t size_class) {
  SizeClass& own = classes_[size_class];
  const std::size_t bytes = bytes_of_class(size_class);
  const std::size_t least = kFrameBytes / std::gcd(bytes, kFrameBytes);
  const std::size_t count = align_up(own.places.size() / 2 + 1, least);
  reserve_amply(own.places, own.places.size() + count);
  reserve_amply(own.freed, own.places.size() + count);
  const std::uintptr_t run = ground_.take_addresses(count * bytes);
  for (std::size_t index = 0; index < count; ++index) own.places.push_back({run + index * bytes});
}

}  // namespace tenure::detail
