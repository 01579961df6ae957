#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "journal/files.hpp"

namespace tenure::detail::job {

/// The functions of a 64-bit binary. Any other file has none.
class ElfFile {
 public:
  explicit ElfFile(const journal::RegularFile& file);

  /// Where the linker has put what lies at an offset of the file.
  [[nodiscard]] std::optional<std::uint64_t> address_at(std::uint64_t offset) const;
  /// Demangled, or empty.
  [[nodiscard]] std::string function_at(std::uint64_t address) const;
  /// Whether it has lines, or names a file that may.
  [[nodiscard]] bool may_have_lines() const noexcept { return may_have_lines_; }

 private:
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Sym> functions_;  // in the order of their addresses
  std::vector<char> names_;
  bool may_have_lines_ = false;
};

}  // namespace tenure::detail::job
