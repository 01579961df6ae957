#pragma once

#include <fmt/format.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <vector>

#include "base/align.hpp"
#include "device/region.hpp"

namespace tenure::test {

/// What fake regions have been asked, and how they are to answer.
struct FakeSystem {
  std::size_t commits_left = SIZE_MAX;
  bool releases = true;
  bool moves = true;
  bool has_huge_pages = true;
  /// Such as "release 512+3": the first page, counted from `fake_addresses`, and how many.
  std::vector<std::string> calls;
};

/// The first of 32 frames that cannot be touched. They are reserved for good, because the owners
/// and the poison of addresses are known to the whole process.
inline std::uintptr_t fake_addresses() {
  static void* const mapping =
      mmap(nullptr, 33 * detail::kFrameBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  return detail::align_up(detail::address_of(mapping), detail::kFrameBytes);
}

/// A region without memory, within the fake addresses.
class FakeRegion final : public detail::Region {
 public:
  FakeRegion(FakeSystem& system, std::uintptr_t address, std::size_t bytes)
      : Region(detail::pointer_to(address), bytes), system_(system) {}
  ~FakeRegion() override { record("destroy", 0, size()); }

  void commit(std::size_t offset, std::size_t bytes) override {
    if (system_.commits_left == 0) throw std::bad_alloc();
    --system_.commits_left;
    record("commit", offset, bytes);
  }
  bool release(std::size_t offset, std::size_t bytes) noexcept override {
    record("release", offset, bytes);
    return system_.releases;
  }
  bool move_frame_from(Region& source, std::size_t source_offset, std::size_t offset) override {
    system_.calls.push_back(
        fmt::format("move {} to {}", page_of(source, source_offset), page_of(*this, offset)));
    return system_.moves;
  }
  void unmap(std::size_t offset, std::size_t bytes) noexcept override {
    record("unmap", offset, bytes);
  }
  bool advise_huge(std::size_t /*offset*/, std::size_t /*bytes*/,
                   bool wants_huge) noexcept override {
    return wants_huge && system_.has_huge_pages;
  }

 private:
  static std::size_t page_of(const Region& region, std::size_t offset) {
    return (detail::address_of(region.data()) + offset - fake_addresses()) / detail::kPageBytes;
  }
  void record(const char* call, std::size_t offset, std::size_t bytes) {
    system_.calls.push_back(std::string(call) + " " + std::to_string(page_of(*this, offset)) + "+" +
                            std::to_string(bytes / detail::kPageBytes));
  }

  FakeSystem& system_;
};

}  // namespace tenure::test
