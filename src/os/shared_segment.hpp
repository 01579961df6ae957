#pragma once

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// Memory that one user's processes share if they ask for the same key. It starts as zeros.
///
/// It is a System V segment that is removed as soon as it is made. Linux lets others attach such a
/// one, and frees it with the last of them, so nothing is left behind, even by `kill -9`. Where
/// there are no such segments, only forked children share it.
class SharedSegment {
 public:
  struct Key {
    std::uint64_t first = 0;
    std::uint64_t second = 0;

    friend bool operator==(const Key&, const Key&) = default;
  };

  /// Throws std::bad_alloc.
  SharedSegment(Key key, std::size_t bytes);
  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;
  ~SharedSegment();

  [[nodiscard]] void* data() const noexcept;

 private:
  struct Label;

  [[nodiscard]] Label* attach_existing(const Label& wanted) const noexcept;
  [[nodiscard]] Label* attach_new(const Label& wanted) const noexcept;

  std::size_t bytes_;
  Label* label_ = nullptr;  // the data follows it
};

}  // namespace tenure::detail
