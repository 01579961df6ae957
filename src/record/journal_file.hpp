#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/align.hpp"
#include "journal/format.hpp"
#include "os/private_file.hpp"

namespace tenure::detail::journal {

/// The journal of this process, mapped shared, so that whatever is stored in it outlives a kill.
/// Its room on the disk is taken ahead, so a full disk fails a call rather than a store. It lasts
/// as long as the process. One thread at a time.
class JournalFile {
 public:
  /// Makes a new one that only this user can read. Throws std::system_error.
  JournalFile(const std::string& folder, const Header& first);

  [[nodiscard]] Header& header() noexcept { return at<Header>(0); }
  template <class Record>
  [[nodiscard]] Record& at(Id id) noexcept {
    return *reinterpret_cast<Record*>(first_ + id);
  }

  /// These return 0 if there is no room, and note why in the header.
  template <class Record>
  [[nodiscard]] Id append(RecordType type, const Record& record) noexcept {
    const std::string_view bytes(reinterpret_cast<const char*>(&record), sizeof record);
    return append_bytes(type, bytes.substr(sizeof(RecordStart)));
  }
  [[nodiscard]] Id append_bytes(RecordType type, std::string_view content) noexcept;

  void remove() const noexcept;
  /// In a forked child, which has no mapping of it, and must not keep its lock.
  void abandon() const noexcept { file_.close(); }

 private:
  [[nodiscard]] int grow(std::size_t bytes) noexcept;

  std::string path_;
  PrivateFile file_;
  std::byte* first_ = nullptr;
  std::size_t file_bytes_ = 0;
};

}  // namespace tenure::detail::journal
