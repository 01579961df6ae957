#pragma once

#include <cstddef>

namespace tenure::detail {

/// Memory that one user's processes in a cgroup share, whoever started them. It starts as zeros.
///
/// It is a System V segment that is removed as soon as it is made. Linux lets others attach such a
/// one, and frees it with the last of them, so nothing is left behind, even by `kill -9`. Where
/// there are no such segments, only forked children share it.
class CgroupSegment {
 public:
  /// Throws std::bad_alloc.
  CgroupSegment(const char* cgroup_folder, std::size_t bytes);
  CgroupSegment(const CgroupSegment&) = delete;
  CgroupSegment& operator=(const CgroupSegment&) = delete;
  ~CgroupSegment();

  [[nodiscard]] void* data() const noexcept;

 private:
  struct Label;

  [[nodiscard]] Label* attach_existing(const Label& wanted) const noexcept;
  [[nodiscard]] Label* attach_new(const Label& wanted) const noexcept;

  std::size_t bytes_;
  Label* label_ = nullptr;  // the data follows it
};

}  // namespace tenure::detail
