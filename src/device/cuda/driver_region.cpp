// Regions on the driver's virtual memory interface, on a GPU or in pinned RAM.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "base/align.hpp"
#include "base/system_error.hpp"
#include "device/cuda/device.hpp"
#include "device/machine.hpp"
#include "device/region.hpp"

namespace tenure::detail {
namespace {

using cuda::Device;

/// Each frame is a mapping of its own, because only whole mappings can be unmapped.
class DriverRegion final : public Region {
 public:
  DriverRegion(const Device& device, cuda::Location home, std::size_t bytes)
      : Region(reserve(device, bytes), bytes), device_id_(device.id()), home_(home) {}

  ~DriverRegion() override {
    try {
      const Device device(device_id_);
      device.synchronize();  // unmapping does not wait for kernels
      drop_pages(device, 0, size());
      device->cuMemAddressFree(address_at(0), size());
    } catch (const std::exception&) {
      return;  // the driver has failed or gone, or is the parent's
    }
  }

  void commit(std::size_t offset, std::size_t bytes) override {
    const Device device(device_id_);
    const std::size_t end = align_up(offset + bytes, kFrameBytes);
    pages_.resize(std::max(pages_.size(), end / kFrameBytes));
    const bool is_on_gpu = home_.type == cuda::kOnDevice;
    if (is_on_gpu && bytes > device.info().free_bytes)
      device.check_memory(cuda::kOutOfMemory, bytes);
    const cuda::Properties properties{.location = home_};
    std::vector<std::size_t> added;
    added.reserve((end - offset) / kFrameBytes);
    cuda::Result result = cuda::kSuccess;
    for (std::size_t at = offset; at < end && result == cuda::kSuccess; at += kFrameBytes) {
      if (page_at(at)) continue;
      cuda::Handle page = 0;
      result = device->cuMemCreate(&page, kFrameBytes, &properties, 0);
      if (result == cuda::kSuccess) result = map(device, at, page);
      if (result == cuda::kSuccess) added.push_back(at);
    }
    if (result == cuda::kSuccess) result = grant_access(device, offset, end - offset);
    if (result == cuda::kSuccess) return;
    for (const std::size_t at : added) device->cuMemRelease(unmap_page(device, at));
    if (!is_on_gpu && result != cuda::kOutOfMemory) {
      device.check(
          result, "pin RAM for a workspace",
          "some containers and virtual machines forbid that, so make pinned arrays outside one");
    }
    device.check_memory(result, bytes);
  }

  bool release(std::size_t offset, std::size_t bytes) noexcept override try {
    drop_pages(Device(device_id_), offset, offset + bytes);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  bool move_frame_from(Region& source, std::size_t source_offset, std::size_t offset) override {
    const Device device(device_id_);
    auto& donor = static_cast<DriverRegion&>(source);
    pages_.resize(std::max(pages_.size(), offset / kFrameBytes + 1));
    if (page_at(offset)) return false;
    // Mapped twice for a moment, so that a failure leaves the source as it was.
    const cuda::Handle page = *donor.page_at(source_offset);
    if (device->cuMemMap(address_at(offset), kFrameBytes, 0, page, 0) != cuda::kSuccess) {
      return false;
    }
    page_at(offset) = page;
    const bool has_moved = grant_access(device, offset, kFrameBytes) == cuda::kSuccess;
    has_moved ? donor.unmap_page(device, source_offset) : unmap_page(device, offset);
    return has_moved;
  }

  /// The driver frees a reservation only whole, so the addresses wait for the destructor.
  void unmap(std::size_t /*offset*/, std::size_t /*bytes*/) noexcept override {}

 private:
  static std::byte* reserve(const Device& device, std::size_t bytes) {
    cuda::Address address = 0;
    device.check(device->cuMemAddressReserve(&address, bytes, kFrameBytes, 0, 0),
                 "reserve addresses");
    return pointer_to(address);
  }

  [[nodiscard]] cuda::Address address_at(std::size_t offset) const noexcept {
    return address_of(data()) + offset;
  }
  std::optional<cuda::Handle>& page_at(std::size_t offset) noexcept {
    return pages_[offset / kFrameBytes];
  }

  /// Takes over a new page, which it releases if it fails.
  cuda::Result map(const Device& device, std::size_t offset, cuda::Handle page) noexcept {
    const cuda::Result result = device->cuMemMap(address_at(offset), kFrameBytes, 0, page, 0);
    if (result == cuda::kSuccess) {
      page_at(offset) = page;
    } else {
      device->cuMemRelease(page);
    }
    return result;
  }

  [[nodiscard]] cuda::Result grant_access(const Device& device, std::size_t offset,
                                          std::size_t bytes) const noexcept {
    const std::array<cuda::Access, 2> users{{{{cuda::kOnDevice, device_id_}}, {home_}}};
    return device->cuMemSetAccess(address_at(offset), bytes, users.data(),
                                  home_.type == cuda::kOnDevice ? 1 : 2);
  }

  cuda::Handle unmap_page(const Device& device, std::size_t offset) noexcept {
    device->cuMemUnmap(address_at(offset), kFrameBytes);
    return *std::exchange(page_at(offset), std::nullopt);
  }

  void drop_pages(const Device& device, std::size_t offset, std::size_t end) {
    for (; offset < std::min(end, pages_.size() * kFrameBytes); offset += kFrameBytes) {
      if (page_at(offset)) device->cuMemRelease(unmap_page(device, offset));
    }
  }

  int device_id_;
  cuda::Location home_;
  std::vector<std::optional<cuda::Handle>> pages_;
};

class DriverBacking final : public Backing {
 public:
  explicit DriverBacking(Context context) : context_(context) {}

  [[nodiscard]] MemoryTraits traits() const noexcept override {
    return {.remap_stalls_device = true};
  }

  [[nodiscard]] bool wait_for_device() const noexcept override try {
    Device(context_.device_id()).synchronize();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  [[nodiscard]] std::unique_ptr<Backing> make_separate() const override {
    return backing_of(context_);
  }

 private:
  void check_room(std::size_t bytes) const override {
    const Device device(context_.device_id());
    if (context_.type() != DeviceType::Gpu) return check_machine_has(bytes);
    if (bytes > device.info().total_bytes) device.check_memory(cuda::kOutOfMemory, bytes);
  }

  std::unique_ptr<Region> make_region(std::size_t bytes) override {
    const Device device(context_.device_id());
    const cuda::Properties properties{
        .location = context_.type() == DeviceType::Gpu
                        ? cuda::Location{cuda::kOnDevice, device.id()}
                        : cuda::Location{cuda::kOnNumaNode, device.numa_node()}};
    std::size_t granule = 0;
    device.check(
        device->cuMemGetAllocationGranularity(&granule, &properties, cuda::kMinimumGranularity),
        "map virtual memory");
    if (kFrameBytes % granule != 0) {
      throw SystemError(
          std::errc::not_supported,
          fmt::format("{} maps memory in units of {} bytes, and a workspace needs 2 MiB; use "
                      "arrays outside a workspace there",
                      to_string(context_), granule));
    }
    return std::make_unique<DriverRegion>(device, properties.location,
                                          align_up(bytes, kFrameBytes));
  }

  Context context_;
};

}  // namespace

std::unique_ptr<Backing> driver_backing(Context context) {
  return std::make_unique<DriverBacking>(context);
}

}  // namespace tenure::detail
