#pragma once

// The stored format of a *journal*: the file in which one process keeps what it has allocated, and
// where. A header is followed by records, which are known by their offsets and refer only to
// earlier ones. It holds totals that are changed in place, not events, so its size does not grow
// with time. Numbers are little-endian. Every later release must read this version; see
// tests/fixtures.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "journal/history.hpp"

namespace tenure::detail::journal {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::string_view kSuffix = ".journal";
/// An empty file beside them, with the time at which some were last deleted.
inline constexpr std::string_view kPrunedMark = "pruned";
inline constexpr std::array<char, 16> kMagic{"tenure journal\n"};
inline constexpr std::uint32_t kVersion = 1;
inline constexpr std::size_t kMostBytes = std::size_t{16} << 20;

/// The offset of a record, or 0 for none.
using Id = std::uint32_t;
using Kibibytes = std::uint32_t;

constexpr Kibibytes in_kibibytes(std::uint64_t bytes) noexcept {
  return static_cast<Kibibytes>(std::min<std::uint64_t>(bytes >> 10, UINT32_MAX));
}
constexpr std::size_t in_bytes(Kibibytes size) noexcept { return std::size_t{size} << 10; }

/// The process's memory at one moment.
struct Sample {
  // What the kernel counts as resident. Pieces under `--share` count as private.
  Kibibytes anonymous, files, shared;
  Kibibytes others;    ///< the part of those that falls to other processes which map them too
  Kibibytes recorded;  ///< at all sites together
  Kibibytes spare;     ///< that Tenure and Python are known to keep for later
  Kibibytes job;       ///< in use under the limit, by any process
  std::uint32_t cpu_centiseconds;

  [[nodiscard]] std::size_t resident_bytes() const noexcept {
    return in_bytes(anonymous) + in_bytes(files) + in_bytes(shared);
  }
  [[nodiscard]] std::size_t own_bytes() const noexcept {
    return resident_bytes() - std::min(resident_bytes(), in_bytes(others));
  }
};

struct KeepHigher {
  Sample operator()(const Sample& earlier, const Sample& later) const noexcept {
    return earlier.own_bytes() > later.own_bytes() ? earlier : later;
  }
};
struct KeepLower {
  Kibibytes operator()(Kibibytes one, Kibibytes other) const noexcept {
    return std::min(one, other);
  }
};

/// A process that is killed writes nothing, and so has `Unknown` unless its parent saw it end.
enum class Ending : std::uint32_t { Unknown, Exit, Exec, Signal, OutOfMemory };
/// Why a journal has stopped, or takes no new stacks.
enum class Gap : std::uint32_t { None, DiskFull, JournalFull, Confined };
/// The last is a container's limit under which Tenure pages.
enum class Limit : std::uint32_t { Machine, Container, Cap, PagedContainer };

/// The start of the header, which is all that other processes look at.
struct Status {
  std::array<char, 16> magic;
  std::uint32_t version;
  std::uint32_t used_bytes;  ///< the end of the last whole record

  std::uint64_t run;        ///< the same in all processes of one command
  std::int64_t started_ms;  ///< since 1970. Other times count from this one
  std::uint64_t updated_ms;
  std::int32_t process;
  std::int32_t parent;
  std::uint32_t is_leader;  ///< it is the command itself
  std::uint32_t is_forked;
  std::array<char, 128> title;

  Ending ending;
  std::int32_t status;  ///< the exit code, or the signal
  Gap gap;
  Limit limit;
  std::uint64_t limit_bytes;
  std::uint64_t machines_kills;  ///< for lack of memory, at the last look
  std::uint64_t inherited_bytes;

  std::uint64_t live_bytes;
  std::uint64_t peak_bytes;   ///< without blocks that may have been untouched
  std::uint64_t peak_number;  ///< how often that has risen
};

struct Header : Status {
  Sample latest;
  History<Sample, 512, KeepHigher> samples;
};

enum class RecordType : std::uint16_t { None, Text, Frame, Node, Site };

/// It starts each record. A text's bytes follow it. Records are padded to eight bytes.
struct RecordStart {
  RecordType type;
  std::uint16_t bytes;  ///< with this, and without the padding
};

/// A line of Python, or an address in a binary.
struct FrameRecord {
  RecordStart start;
  Id file;
  Id function;
  Id code;  ///< the text of the line, if it is the user's
  std::uint32_t line;
  std::uint32_t is_native;
  std::uint64_t offset;       ///< in the binary, of the return address
  std::uint64_t fingerprint;  ///< of the binary
};

/// A stack, as its innermost frame and the rest.
struct NodeRecord {
  RecordStart start;
  Id caller;
  Id frame;
};

enum class Kind : std::uint32_t { Large, Small, Object, Mapping };
inline constexpr std::size_t kKinds = 4;

/// The blocks of one kind from one stack.
struct SiteRecord {
  RecordStart start;
  Id node;
  Kind kind;
  std::uint32_t lengthenings;  ///< how often a block was longer than all before it
  std::uint64_t first_block_bytes;
  std::uint64_t longest_block_bytes;

  struct Count {
    std::uint64_t bytes;
    std::uint64_t blocks;
  };
  Count live;
  /// A site saves its count at its first change after a peak, so a peak need not visit all sites.
  Count saved;
  std::uint64_t saved_peak_number;

  /// The least that was live in each window, which is what has outlived it.
  History<Kibibytes, 32, KeepLower> floors;

  [[nodiscard]] Count at_peak(const Header& header) const noexcept {
    return saved_peak_number == header.peak_number ? saved : live;
  }
};

static_assert(sizeof(Header) == 16680 && sizeof(FrameRecord) == 40 && sizeof(NodeRecord) == 12 &&
              sizeof(SiteRecord) == 208);

}  // namespace tenure::detail::journal
