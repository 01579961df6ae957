#pragma once

#include <tenure/base/enum.hpp>
#include <tenure/device/context.hpp>
#include <tenure/device/location_policy.hpp>

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <variant>

namespace tenure {

/// Whether a bump buffer gets a margin.
enum class AllocationPolicy {
  Strict,
  Overallocate,  ///< add `overallocation` times the size, whenever the buffer is sized
};

/// What happens to a request that does not fit a bump buffer.
enum class SpillPolicy {
  External,    ///< it gets a heap block of its own
  Reallocate,  ///< the same, and a buffer that learns grows before the next cycle
  Fail,        ///< it throws OutOfMemory
};

/// When a bump workspace without a buffer sizes one from its peak.
enum class LearningPolicy {
  FirstLoop,  ///< after the first cycle that allocates
  OverTime,   ///< after `cycles_before_learning` cycles; if that is 0, on Workspace::initialize
  Never,
};

/// When a bump buffer starts again from its beginning.
enum class ResetPolicy {
  BlockLeft,    ///< when its scope ends
  EndOfBuffer,  ///< when it reaches its end: a ring, whose arrays stay valid while they are held
};

/// Ways to take a workspace out of the picture while hunting a memory bug.
enum class DebugMode {
  Disabled,
  SpillEverything,   ///< each block is its own heap allocation, which ASan and Valgrind can watch
  BypassEverything,  ///< the same, but arrays are detached: no scope ends or limit counts them
  /// Each block in RAM lies between inaccessible pages, so that an overrun or a use after free
  /// stops the program with an explanation, in any build. It handles SIGSEGV before passing it on.
  Guard,
};

/// A block is valid until it is freed, and the pages follow the live bytes.
struct AdaptiveOptions {
  friend bool operator==(const AdaptiveOptions&, const AdaptiveOptions&) = default;
};

/// ND4J's arena: a pointer advances, and every block dies when the scope ends.
struct BumpOptions {
  std::size_t initial_bytes = 0;  ///< the buffer at construction, before the margin and the cap
  std::size_t min_bytes = 0;      ///< the least that learning may choose
  std::size_t max_bytes = 0;      ///< caps the buffer, not the spills; 0 for no cap
  double overallocation = 0.3;
  std::size_t cycles_before_learning = 0;
  AllocationPolicy allocation = AllocationPolicy::Overallocate;
  SpillPolicy spill = SpillPolicy::External;
  LearningPolicy learning = LearningPolicy::FirstLoop;
  ResetPolicy reset = ResetPolicy::BlockLeft;

  friend bool operator==(const BumpOptions&, const BumpOptions&) = default;
};

struct WorkspaceConfiguration {
  std::variant<AdaptiveOptions, BumpOptions> placement;

  /// Of every block: a power of two, up to 2 MiB. On a GPU it is at least 256.
  std::size_t alignment = 64;

  /// A hard cap on live bytes, paged ones included; 0 for none.
  std::size_t limit_bytes = 0;

  LocationPolicy location = LocationPolicy::Ram;

  /// For Mmap, a file that keeps its data. It has no header, is locked while in use, and is never
  /// truncated. If empty, a nameless file is used, which goes with the process.
  std::filesystem::path file;

  /// If unset, Context::current() when the workspace is made.
  std::optional<Context> context;

  /// A cap on resident bytes; 0 for none. To keep it, blocks that only a SavedArray or a stashed
  /// PagedBlock holds wait in a nameless file. It needs an adaptive workspace in RAM on the CPU,
  /// and a debug mode lifts it.
  std::size_t ram_budget = 0;

  /// Where a nameless file is made. If empty, TMPDIR, or else /tmp for Mmap and /var/tmp for
  /// paging.
  std::filesystem::path directory;

  /// If Disabled, the environment variable TENURE_DEBUG may name another mode. A workspace with a
  /// `file` has none, because its blocks must be in that file.
  DebugMode debug = DebugMode::Disabled;

  /// Whether to keep the blocks of recent cycles, with their labels, for Workspace::trace.
  bool record = false;

  /// How long pages stay resident after they were last needed. If unset, the workspace learns it,
  /// from a second up to two minutes. Infinity keeps them until `trim`, and starts no thread.
  std::optional<std::chrono::duration<double>> keep_warm;

  friend bool operator==(const WorkspaceConfiguration&, const WorkspaceConfiguration&) = default;
};

// The names are ND4J's, so that stored settings carry over.
namespace detail {
template <>
struct EnumNames<AllocationPolicy> {
  static constexpr std::string_view kType = "AllocationPolicy";
  static constexpr auto kNames = std::to_array<std::string_view>({"STRICT", "OVERALLOCATE"});
};
template <>
struct EnumNames<SpillPolicy> {
  static constexpr std::string_view kType = "SpillPolicy";
  static constexpr auto kNames =
      std::to_array<std::string_view>({"EXTERNAL", "REALLOCATE", "FAIL"});
};
template <>
struct EnumNames<LearningPolicy> {
  static constexpr std::string_view kType = "LearningPolicy";
  static constexpr auto kNames =
      std::to_array<std::string_view>({"FIRST_LOOP", "OVER_TIME", "NONE"});
};
template <>
struct EnumNames<ResetPolicy> {
  static constexpr std::string_view kType = "ResetPolicy";
  static constexpr auto kNames =
      std::to_array<std::string_view>({"BLOCK_LEFT", "ENDOFBUFFER_REACHED"});
};
template <>
struct EnumNames<DebugMode> {
  static constexpr std::string_view kType = "DebugMode";
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"DISABLED", "SPILL_EVERYTHING", "BYPASS_EVERYTHING", "GUARD"});
};
}  // namespace detail

}  // namespace tenure
