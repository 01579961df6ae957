#include "device/cuda/device.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "base/system_error.hpp"

namespace tenure {
namespace detail::cuda {
namespace {

/// Loaded once and never unloaded. Its contexts are never released, so blocks can outlive `main`.
class Driver {
 public:
  Driver() : problem_(load()) {}

  [[nodiscard]] int count() const noexcept {
    return loader_.is_inherited() ? 0 : static_cast<int>(contexts.size());
  }

  [[nodiscard]] std::string why_no_more() const {
    if (!problem_.empty()) return problem_;
    return loader_.is_inherited() ? "CUDA does not survive a fork, unlike a spawned process"
                                  : fmt::format("the driver has only {} devices", count());
  }

  [[nodiscard]] std::string describe(Result result) const {
    const char* text = nullptr;
    functions.cuGetErrorString(result, &text);
    return fmt::format("CUDA error {}, {}", result, text != nullptr ? text : "unknown");
  }

  Functions functions;
  std::vector<std::atomic<CUctx_st*>> contexts;  // null until first used

 private:
  /// Returns what is wrong, if anything.
  std::string load() {
    void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return fmt::format("there is no CUDA driver ({})", dlerror());
#define TENURE_LOAD(symbol, ...) \
  functions.symbol = reinterpret_cast<decltype(functions.symbol)>(dlsym(library, #symbol));
#define TENURE_REQUIRE(symbol, ...) \
  if (functions.symbol == nullptr) return "the driver is older than CUDA 12, and lacks " #symbol;
    TENURE_CUDA_FUNCTIONS(TENURE_LOAD)
    TENURE_CUDA_GREEN_FUNCTIONS(TENURE_LOAD)
    TENURE_CUDA_FUNCTIONS(TENURE_REQUIRE)
#undef TENURE_LOAD
#undef TENURE_REQUIRE
    int devices = 0;
    Result result = functions.cuInit(0);
    if (result == kSuccess) result = functions.cuDeviceGetCount(&devices);
    if (result != kSuccess) return fmt::format("the driver did not start ({})", describe(result));
    contexts = std::vector<std::atomic<CUctx_st*>>(static_cast<std::size_t>(devices));
    return "";
  }

  ProcessStamp loader_;
  std::string problem_;
};

}  // namespace

bool is_from_driver(Context context) {
  return context.type() == DeviceType::Gpu ||
         (context.type() == DeviceType::CpuPinned && gpu_count() != 0);
}

Device::Device(int id) : functions_(&process_wide<Driver>().functions), id_(id) {
  auto& driver = process_wide<Driver>();
  if (id < 0 || id >= driver.count()) {
    throw SystemError(
        std::errc::no_such_device,
        fmt::format("cannot use gpu({}), because {}; use a cpu context{}", id, driver.why_no_more(),
                    driver.count() == 0 ? "" : ", or a GPU that `tenure devices` lists"));
  }
  check(functions_->cuDeviceGet(&handle_, id), "be opened");
  std::atomic<CUctx_st*>& primary = driver.contexts[static_cast<std::size_t>(id)];
  context_ = primary.load(std::memory_order_acquire);
  if (context_ == nullptr) {
    check(functions_->cuDevicePrimaryCtxRetain(&context_, handle_), "be opened");
    primary.store(context_, std::memory_order_release);
  }
  check(functions_->cuCtxPushCurrent_v2(context_), "be selected");
}

Device::~Device() {
  CUctx_st* popped = nullptr;
  if (!selected_in_.is_inherited()) functions_->cuCtxPopCurrent_v2(&popped);
}

void Device::check(Result result, std::string_view action, std::string_view remedy) const {
  if (result == kSuccess) return;
  const std::string failure =
      fmt::format("gpu({}) cannot {} ({})", id_, action, process_wide<Driver>().describe(result));
  if (result == kOutOfMemory) throw OutOfMemory(failure + "; free some of its memory");
  throw SystemError(std::errc::io_error, fmt::format("{}; {}", failure, remedy));
}

void Device::check_memory(Result result, std::size_t bytes) const {
  if (result == kOutOfMemory) throw_full(bytes);
  check(result, "provide memory");
}

void Device::throw_full(std::size_t bytes) const {
  const GpuInfo now = info();
  throw DeviceFull(fmt::format(
      "the driver has no room for {} more for gpu({}), which has {} free of {}; free some blocks, "
      "or call empty_cache",
      format_bytes(bytes), id_, format_bytes(now.free_bytes), format_bytes(now.total_bytes)));
}

void Device::check_stream(Stream stream) const {
  if (stream == Stream()) return;
  int capture = 0;
  check(functions_->cuStreamIsCapturing(stream.handle(), &capture), "use a stream");
  if (capture != 0) {
    throw ScopeError(
        "a stream is being captured, and its graph would go on using blocks after they are freed; "
        "allocate before the capture, and keep those blocks for as long as the graph");
  }
  CUctx_st* owner = nullptr;
  check(functions_->cuStreamGetCtx(stream.handle(), &owner), "use a stream");
  if (owner == context_) return;
  if (!has_context(owner)) {
    throw ScopeError(fmt::format(
        "a stream does not belong to gpu({}); make it while that device is selected", id_));
  }
  // Waiting for the primary context covers its green contexts, and no other.
  if (green_context_of(stream) == nullptr) {
    throw ScopeError(
        fmt::format("a stream belongs to a context from cuCtxCreate; make it in the primary "
                    "context of gpu({}), "
                    "or in a green context",
                    id_));
  }
}

void Device::record(CUevent_st* event, Stream stream) const {
  CUgreenCtx_st* const green = green_context_of(stream);
  check(green != nullptr ? functions_->cuGreenCtxRecordEvent(green, event)
                         : functions_->cuEventRecord(event, stream.handle()),
        "record an event");
}

CUgreenCtx_st* Device::green_context_of(Stream stream) const {
  CUgreenCtx_st* green = nullptr;
  if (stream != Stream() && functions_->cuStreamGetGreenCtx != nullptr) {
    check(functions_->cuStreamGetGreenCtx(stream.handle(), &green), "use a stream");
  }
  return green;
}

bool Device::has_context(CUctx_st* context) const {
  check(functions_->cuCtxPushCurrent_v2(context), "use a stream");
  int device = 0;
  const Result result = functions_->cuCtxGetDevice(&device);
  functions_->cuCtxPopCurrent_v2(&context);
  check(result, "use a stream");
  return device == handle_;
}

void Device::synchronize() const { check(functions_->cuCtxSynchronize(), "finish its work"); }

GpuInfo Device::info() const {
  std::array<char, 256> name{};
  check(functions_->cuDeviceGetName(name.data(), name.size() - 1, handle_), "tell its name");
  GpuInfo info{.name = name.data()};
  check(functions_->cuMemGetInfo_v2(&info.free_bytes, &info.total_bytes), "tell its memory");
  return info;
}

int Device::numa_node() const {
  int node = 0;
  check(functions_->cuDeviceGetAttribute(&node, kNearestNumaNode, handle_),
        "pin RAM for a workspace", "install a driver of CUDA 12.2 or later");
  return node < 0 ? 0 : node;
}

bool Device::offers_rdma() const {
  int offers = 0;
  check(functions_->cuDeviceGetAttribute(&offers, kMapsMemoryForRdma, handle_),
        "tell its features");
  return offers != 0;
}

}  // namespace detail::cuda

int gpu_count() { return detail::process_wide<detail::cuda::Driver>().count(); }

GpuInfo gpu_info(int device_id) { return detail::cuda::Device(device_id).info(); }

}  // namespace tenure
