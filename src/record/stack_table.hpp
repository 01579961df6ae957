#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "os/maps_file.hpp"
#include "record/journal_file.hpp"
#include "record/python_stack.hpp"

namespace tenure::detail::journal {

/// Writes each text, frame, stack and site to a journal once. When the journal is half full, new
/// stacks keep only the frames that a report names. When it has no room, their blocks go to a site
/// without a stack. One thread at a time. It throws std::bad_alloc.
class StackTable {
 public:
  explicit StackTable(JournalFile& file);

  /// The frames are from the innermost on.
  [[nodiscard]] Id node_of(const PythonStack& python, std::span<const PythonStack::Frame> frames);
  [[nodiscard]] Id node_of(Id caller, std::span<const std::uintptr_t> return_addresses);
  [[nodiscard]] Id site_of(Id node, Kind kind);

 private:
  struct Binary {
    Extent code;
    std::size_t offset = 0;
    Id path = 0;
    std::uint64_t fingerprint = 0;
  };

  [[nodiscard]] bool is_short_of_room() noexcept;
  [[nodiscard]] Id text_of(const std::string& text);
  [[nodiscard]] Id frame_of(const PythonStack& python, const PythonStack::Frame& frame);
  [[nodiscard]] Id frame_of(std::uintptr_t return_address);
  [[nodiscard]] Id extended(Id caller, Id frame);
  [[nodiscard]] Binary binary_at(std::uintptr_t address);

  JournalFile& file_;
  std::unordered_map<std::string, Id> texts_;
  std::map<std::tuple<Id, Id, std::uint32_t>, Id> python_frames_;
  std::unordered_map<std::uintptr_t, Id> native_frames_;
  std::unordered_map<std::uint64_t, Id> nodes_;
  std::unordered_map<std::uint64_t, Id> sites_;
  std::map<std::uintptr_t, Binary> binaries_;  // by their ends
  MapsFile maps_;
};

}  // namespace tenure::detail::journal
