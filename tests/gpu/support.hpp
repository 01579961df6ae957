#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <initializer_list>
#include <vector>

#include "base/align.hpp"
#include "device/cuda/device.hpp"
#include "gpu/driver.hpp"
#include "support/errors.hpp"
#include "support/workspaces.hpp"

#define SKIP_ON_HARDWARE() \
  if (cuda::stand_in_calls == nullptr) GTEST_SKIP() << "only the stand-in counts and fails calls"

namespace tenure::test {

namespace cuda = detail::cuda;
using detail::address_of;

inline WorkspaceConfiguration on_gpu(WorkspaceConfiguration configuration = {}) {
  configuration.context = Context("gpu");
  return configuration;
}

inline std::size_t free_on_gpu() { return gpu_info(0).free_bytes; }

/// How often the stand-in has had some calls since this was made.
class CallCount {
 public:
  CallCount(std::initializer_list<const char*> names) : names_(names), before_(total()) {}

  [[nodiscard]] std::size_t since() const { return total() - before_; }

 private:
  [[nodiscard]] std::size_t total() const {
    std::size_t calls = 0;
    for (const char* const name : names_) calls += cuda::stand_in_calls(name);
    return calls;
  }

  std::vector<const char*> names_;
  std::size_t before_;
};

/// A stream of gpu(0) that does not wait for the default one, or that default one.
class TestStream {
 public:
  /// Takes over a stream.
  explicit TestStream(CUstream_st* handle) : stream_(handle) {}
  explicit TestStream(bool is_default = false) {
    constexpr unsigned kNonBlocking = 1;
    CUstream_st* handle = nullptr;
    if (!is_default) run([&] { return cuda::cuStreamCreate(&handle, kNonBlocking); });
    stream_ = Stream(handle);
  }
  TestStream(const TestStream&) = delete;
  TestStream& operator=(const TestStream&) = delete;
  ~TestStream() {
    if (stream_ != Stream()) cuda::cuStreamDestroy_v2(stream_.handle());
  }

  const Stream& operator*() const { return stream_; }
  const Stream* operator->() const { return &stream_; }

  [[nodiscard]] void* allocate(Workspace& workspace, std::size_t bytes) const {
    return stream_.with_scope([&] { return workspace.allocate(bytes); });
  }

  /// Holds up what is queued next, which the stand-in does anyway.
  void stall() const {
    if (cuda::stand_in_calls != nullptr) return;
    const auto sleep = [](void* /*unused*/) { usleep(100'000); };
    run([&] { return cuda::cuLaunchHostFunc(stream_.handle(), sleep, nullptr); });
  }
  void fill(void* block, std::size_t bytes, unsigned char byte) const {
    run([&] { return cuda::cuMemsetD8Async(address_of(block), byte, bytes, stream_.handle()); });
  }
  void copy(void* target, const void* source, std::size_t bytes) const {
    run([&] {
      return cuda::cuMemcpyAsync(address_of(target), address_of(source), bytes, stream_.handle());
    });
  }
  void finish() const {
    run([&] { return cuda::cuStreamSynchronize(stream_.handle()); });
  }
  [[nodiscard]] bool reads(const void* block, std::size_t bytes, int byte) const {
    std::vector<std::byte> seen(bytes);
    copy(seen.data(), block, bytes);
    finish();
    return is_filled(seen.data(), bytes, byte);
  }

 private:
  template <class Call>
  static void run(Call call) {
    const cuda::Device device(0);
    device.check(call(), "do what a test asks");
  }

  Stream stream_;
};

inline void finish_all() { cuda::Device(0).synchronize(); }

}  // namespace tenure::test
