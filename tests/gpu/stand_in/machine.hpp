#pragma once

// A stand-in for libcuda.so.1: two GPUs whose memory the host cannot touch, and whose streams run
// nothing until someone waits for it. It aborts where a program breaks a documented rule.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gpu/driver.hpp"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
struct CUstream_st {
  struct Work {
    std::function<void()> run;
    /// The addresses and sizes that it touches.
    std::vector<std::pair<std::uintptr_t, std::size_t>> ranges = {};
  };

  CUctx_st* context = nullptr;
  std::uint64_t id = 0;
  bool is_capturing = false;
  bool is_destroyed = false;
  std::deque<Work> queue;
  std::size_t finished = 0;

  [[nodiscard]] std::size_t queued() const { return finished + queue.size(); }
  void run_until(std::size_t count);
};

struct CUctx_st {
  int device = 0;
  CUgreenCtx_st* green = nullptr;  // if it stands for one
  // Only a primary context uses these two. Its streams include those of its green contexts.
  std::size_t used_bytes = 0;
  std::deque<CUstream_st> streams;  // the first is the default one
};

/// Here each has one stream.
struct CUgreenCtx_st {
  CUctx_st context;
  CUstream_st* stream = nullptr;
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {

namespace cuda = tenure::detail::cuda;

inline constexpr int kDevices = 2;
inline std::size_t device_bytes = std::size_t{4} << 30;
inline cuda::Platform platform = cuda::Platform::Usual;

void require(bool is_kept, const char* rule);

/// One call of the driver. Calls run one at a time.
class Call {
 public:
  explicit Call(const char* name);

  /// What a test has asked this call to fail with, or 0.
  cuda::Result failure = cuda::kSuccess;

 private:
  std::unique_lock<std::mutex> guard_;
};

#define STAND_IN_CALL                  \
  const stand_in::Call call(__func__); \
  if (call.failure != 0) return call.failure

CUctx_st& context_of(int device);
CUctx_st& current_context();
CUstream_st& stream_of(CUstream_st* handle);
bool is_queued_on(std::uintptr_t address, std::size_t bytes);

/// Where the host finds a byte that a GPU addresses so, and how many of `most` follow it there.
std::pair<std::byte*, std::size_t> translate(std::uintptr_t address, std::size_t most);

}  // namespace stand_in
