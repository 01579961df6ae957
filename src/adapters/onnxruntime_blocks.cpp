#include <tenure/adapters/onnxruntime_blocks.h>
#include <tenure/workspace/framework.hpp>

#include <fmt/format.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>

namespace tenure::detail {
namespace {

/// Some of ONNX Runtime's kernels read past the end of a block: by up to 30 bytes on AArch64, which
/// its own allocator adds. The page after one of our blocks may be inaccessible.
constexpr std::size_t kOnnxRuntimePadding = 64;

/// It is never destroyed, because sessions may run, and outputs be freed, during exit.
constinit std::atomic<const FrameworkWorkspace*> onnxruntime_workspace = nullptr;

}  // namespace

void lend_to_onnxruntime(const Workspace& workspace) {
  auto offered = std::make_unique<const FrameworkWorkspace>(workspace);
  const FrameworkWorkspace* lent = nullptr;
  if (onnxruntime_workspace.compare_exchange_strong(lent, offered.get())) {
    (void)offered.release();  // NOLINT(bugprone-unused-return-value): the variable has it
  } else if (*lent != *offered) {
    throw std::invalid_argument(fmt::format(
        "workspace '{}' cannot serve ONNX Runtime, whose environment holds one allocator and has "
        "that of an earlier workspace, '{}'; pass that one for every session, or start a new "
        "process",
        workspace.name(), lent->name()));
  }
}

}  // namespace tenure::detail

void* tenure_detail_allocate_for_onnxruntime(OrtAllocator* /*self*/, size_t bytes) {
  using tenure::detail::kOnnxRuntimePadding;
  if (bytes == 0) return nullptr;
  // A size that padding would wrap around is refused as it is.
  const bool has_room = bytes <= SIZE_MAX - kOnnxRuntimePadding;
  // A kernel writes the whole of its output, so huge pages waste nothing, and they save time.
  return tenure::detail::onnxruntime_workspace.load()->allocate(
      {.bytes = has_room ? bytes + kOnnxRuntimePadding : bytes, .wants_huge_pages = true});
}

void tenure_detail_free_for_onnxruntime(OrtAllocator* /*self*/, void* block) {
  if (tenure_deallocate(block) == TENURE_OK) return;
  std::fprintf(stderr, "tenure: %s\n", tenure_last_error());
  std::abort();  // whoever freed it first may have corrupted another tensor
}
