#pragma once

// The parts of PyTorch's memory snapshot that Tenure uses, checked and sorted by device.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "trace/input_file.hpp"
#include "trace/snapshot/pickle.hpp"

namespace tenure::detail {

/// Sizes are those that were asked for, before the allocator rounded them.
struct Snapshot {
  /// A block that was in use when the snapshot was taken.
  struct ActiveBlock {
    std::uint64_t address;
    std::size_t bytes;
    Pickle::Id frames;
    bool is_being_freed;  ///< it waits for another stream
  };

  enum class Action { Allocate, RequestFree, CompleteFree, Reserve, Release, Fail };

  struct Entry {
    Action action;
    Pickle::Id frames;
    std::uint64_t address;  ///< of a failure: the bytes that the driver had free
    std::size_t bytes;
    double time;
  };

  struct Device {
    std::size_t reserved_bytes = 0;  ///< when the snapshot was taken
    std::vector<ActiveBlock> active;
    /// The latest entries before that, in order.
    std::vector<Entry> history;
  };

  /// Refuses the file if the pickle is no snapshot, or a field is missing or out of range.
  Snapshot(const Pickle& pickle, const InputFile& file);

  /// Under names such as `cuda:0`. Only those that have reserved memory or a history.
  std::map<std::string, Device> devices;
  /// When each step of the loop began, in order. Empty if the snapshot does not tell.
  std::vector<double> step_times;
};

}  // namespace tenure::detail
