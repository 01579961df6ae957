#pragma once

// What an interpreter can add to a recording: the line that makes each block, and what keeps it
// alive. Nothing here is promised to other programs.

#include <tenure/base/api.h>
#include <tenure/workspace/workspace.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tenure::detail {

struct SourceListing {
  std::string name;  ///< as a report shows it
  std::vector<std::string> lines;
};

/// A file of the user's code. Neither it nor a listing is ever destroyed. Reading the file may have
/// to wait, so its listing may be replaced by a fuller one, but it is never null.
struct SourceFile {
  std::atomic<const SourceListing*> listing;
};

struct SourceLine {
  const SourceFile* file = nullptr;  ///< null if no code of the user's is running
  int number = 0;                    ///< from 1
};

/// From now on, each recorded block asks `find` for the line that the calling thread is running. It
/// is called inside requests, so it must wait for no lock.
TENURE_API void find_source_lines_with(SourceLine (*find)() noexcept) noexcept;

/// A tensor or an array of the interpreter's.
struct HeldArray {
  /// If several have the array, the last of these counts: a bound helps only where it is alone.
  enum class Container {
    None,  ///< native code holds it, or something that cannot be seen
    Variable,
    Bounded,
    Other,
    Mapping,
  };

  std::uintptr_t address = 0;  ///< of any of its elements
  std::size_t bytes = 0;
  bool has_graph = false;  ///< autograd could run backward from it
  Container container = Container::Other;
};

using HeldArrays = std::vector<HeldArray>;

enum class Survey { IfDue, Now };

/// Notes in the workspace's recording what holds each block that has outlived two cycles. `find` is
/// slow, so it is called only if such blocks are piling up. A survey is due when some code starts
/// a pile, and otherwise whenever it would take under 0.1% of the time.
TENURE_API void survey_holders(const Workspace& workspace, Survey when,
                               const std::function<HeldArrays()>& find);

/// The kernel's high-water mark, or 0 without /proc. `getrusage` would count the parent's too.
TENURE_API std::size_t peak_process_bytes() noexcept;

/// Calls `work`. The child processes that it waits for are Tenure's own, and no report names them.
TENURE_API void overlook_children_of(const std::function<void()>& work);

}  // namespace tenure::detail
