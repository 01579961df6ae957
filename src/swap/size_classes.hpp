#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "swap/piece.hpp"
#include "swap/storage.hpp"

namespace tenure::detail {

/// Gives blocks their addresses, each among others of its size. Not thread-safe.
///
/// Memory comes and goes in whole frames, so medium blocks have to share them. Side by side with
/// their like they leave no gap that the next one cannot fill, and those that are made in a row,
/// which tend to be used and freed in a row, become neighbours. There are eight sizes to each
/// doubling. Addresses cost nothing, so a class keeps those that it has had.
class SizeClasses {
 public:
  /// What the classes need to know of the memory behind their addresses.
  class Ground {
   public:
    enum class Warmth {
      Warm,
      Cold,
      /// A frame that the slot shares with a neighbour would have to be read from the disk.
      Blocked,
    };
    [[nodiscard]] virtual Warmth warmth_of(Extent slot) const noexcept = 0;
    /// New addresses, in whole frames. Throws if there are none.
    virtual std::uintptr_t take_addresses(std::size_t bytes) = 0;

   protected:
    ~Ground() = default;
  };

  explicit SizeClasses(Ground& ground) noexcept : ground_(ground) {}

  /// The alignment is a power of two, of a frame at most.
  [[nodiscard]] Slot take(std::size_t bytes, std::size_t alignment);
  void give_back(Slot slot) noexcept;
  [[nodiscard]] Extent extent_of(Slot slot) const noexcept;

 private:
  struct Place {
    std::uintptr_t address;
    bool is_taken = false;
  };

  struct SizeClass {
    SwapVector<Place> places;
    SwapVector<std::uint32_t> freed;  // the latest last; they may still be warm
    std::uint32_t rover = 0;          // where the search for a cold place goes on
    std::size_t taken_in_sweep = 0;
  };

  [[nodiscard]] std::uint32_t find_place(std::uint32_t size_class);
  void extend(std::uint32_t size_class);

  Ground& ground_;
  std::array<SizeClass, std::size_t{8} * 36> classes_;
};

}  // namespace tenure::detail
