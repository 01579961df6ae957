#pragma once

// The bookkeeping of paging never comes from `malloc`. A fault can interrupt any thread, also one
// whose signal handler has interrupted `malloc`, and must not wait for whoever waits for that.

#include <cstddef>
#include <new>
#include <vector>

#include "device/mapped_allocator.hpp"

namespace tenure::detail {

template <class T>
using OwnVector = std::vector<T, MappedAllocator<T, 1>>;

/// Makes room for `count` items, in a number of steps that grows with its logarithm.
template <class T>
void reserve_amply(OwnVector<T>& vector, std::size_t count) {
  if (count > vector.capacity()) vector.reserve(2 * count + 4096 / sizeof(T));
}

/// Objects that stay where they are, and are used again once they are given back.
template <class T>
class ObjectPool {
 public:
  /// After this, so many calls of `take` succeed.
  void reserve(std::size_t count) {
    constexpr std::size_t kPerChunk = 1024;
    while (unused_.size() < count) {
      reserve_amply(unused_, (chunks_.size() + 1) * kPerChunk);
      for (T& object : chunks_.emplace_back(kPerChunk)) unused_.push_back(&object);
    }
  }

  [[nodiscard]] T& take() noexcept {
    T* const object = unused_.back();
    unused_.pop_back();
    return *new (object) T();
  }

  void give_back(T& object) noexcept { unused_.push_back(&object); }

 private:
  OwnVector<OwnVector<T>> chunks_;
  OwnVector<T*> unused_;
};

}  // namespace tenure::detail
