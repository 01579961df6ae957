#include "record/site_finder.hpp"

#include <algorithm>
#include <utility>

namespace tenure::detail::journal {

/// Each hash has two places, so that two busy stacks do not keep pushing each other out.
template <class Make>
Id SiteFinder::cached(std::uint64_t hash, Make make) {
  Known* const pair = &known_[hash % known_.size() & ~std::size_t{1}];
  if (pair[0].hash == hash) return pair[0].id;
  if (pair[1].hash != hash) pair[1] = {hash, make()};
  std::swap(pair[0], pair[1]);
  return pair[0].id;
}

std::span<const PythonStack::Frame> SiteFinder::walk_python(std::uint64_t& hash) noexcept {
  return std::span(frames_).first(python_ ? python_->walk(frames_, hash) : 0);
}

const NativeStack& SiteFinder::walk_native(const void* caller, std::unique_lock<Mutex>& guard) {
  constexpr std::size_t kRememberedStacks = 256;
  constexpr std::size_t kWays = 4;
  native_stacks_.resize(kRememberedStacks);
  const void* const depth = __builtin_frame_address(0);
  const std::size_t first =
      mixed(address_of(caller), address_of(depth)) % (kRememberedStacks / kWays);
  const std::span<NativeStack> ways = std::span(native_stacks_).subspan(first * kWays, kWays);
  for (const NativeStack& stack : ways) {
    if (stack.is_current(caller, depth)) return stack;
  }
  NativeStack stack;
  guard.unlock();
  stack.unwind(caller, depth);
  guard.lock();
  std::shift_right(ways.begin(), ways.end(), 1);
  return ways[0] = stack;
}

Id SiteFinder::find(Kind kind, const void* caller, std::unique_lock<Mutex>& guard) {
  std::uint64_t hash = static_cast<std::uint64_t>(kind) + 1;
  if (const auto frames = walk_python(hash); python_ && !frames.empty())
    return cached(hash, [&] { return table_.site_of(table_.node_of(*python_, frames), kind); });
  const NativeStack& stack = walk_native(caller, guard);
  return cached(mixed(mixed(hash, stack.hash()), waiting_node_), [&] {
    return table_.site_of(table_.node_of(waiting_node_, stack.addresses()), kind);
  });
}

void SiteFinder::note_native_call() {
  std::uint64_t hash = kKinds + 1;
  if (const auto frames = walk_python(hash); python_ && !frames.empty())
    waiting_node_ = cached(hash, [&] { return table_.node_of(*python_, frames); });
}

}  // namespace tenure::detail::journal
