// Regions on the driver's virtual memory interface, on a GPU or in pinned RAM.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <exception>
#include <map>
#include <utility>

#include "base/align.hpp"
#include "base/system_error.hpp"
#include "device/cuda/device.hpp"
#include "device/machine.hpp"
#include "device/region.hpp"

namespace tenure::detail {
namespace {

using cuda::Device;

/// Each chunk is one allocation of the driver's, and one mapping.
class DriverRegion final : public Region {
 public:
  DriverRegion(const Device& device, const cuda::Properties& properties, std::size_t bytes)
      : Region(reserve(device, bytes), bytes), device_id_(device.id()), properties_(properties) {}

  ~DriverRegion() override {
    try {
      const Device device(device_id_);
      device.synchronize();  // unmapping does not wait for kernels
      drop_chunks(device, 0, size());
      device->cuMemAddressFree(address_at(0), size());
    } catch (const std::exception&) {
      return;  // the driver has failed or gone, or is the parent's
    }
  }

  void commit(std::size_t offset, std::size_t bytes) override {
    const Device device(device_id_);
    for (const std::size_t end = align_up(offset + bytes, kFrameBytes); offset < end;) {
      const auto next = chunks_.lower_bound(offset);
      const std::size_t cold_end = next != chunks_.end() ? std::min(next->first, end) : end;
      if (cold_end != offset) add_chunk(device, offset, cold_end - offset);
      offset += chunks_.at(offset).bytes;
    }
  }

  bool release(std::size_t offset, std::size_t bytes) noexcept override try {
    drop_chunks(Device(device_id_), offset, offset + bytes);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  bool move_frame_from(Region& source, std::size_t source_offset, std::size_t offset) override {
    const Device device(device_id_);
    auto& donor = static_cast<DriverRegion&>(source);
    const Chunk chunk = donor.chunks_.at(source_offset);
    // Mapped twice for a moment, so that a failure leaves the source as it was.
    if (map(device, offset, chunk) != cuda::kSuccess) return false;
    device->cuMemUnmap(donor.address_at(source_offset), chunk.bytes);
    auto record = donor.chunks_.extract(source_offset);
    record.key() = offset;
    chunks_.insert(std::move(record));
    return true;
  }

  /// The driver frees a reservation only whole, so the addresses wait for the destructor.
  void unmap(std::size_t /*offset*/, std::size_t /*bytes*/) noexcept override {}

 private:
  struct Chunk {
    cuda::Handle handle = 0;
    std::size_t bytes = 0;
  };

  static std::byte* reserve(const Device& device, std::size_t bytes) {
    cuda::Address address = 0;
    device.check(device->cuMemAddressReserve(&address, bytes, kFrameBytes, 0, 0),
                 "reserve addresses");
    return pointer_to(address);
  }

  [[nodiscard]] cuda::Address address_at(std::size_t offset) const noexcept {
    return address_of(data()) + offset;
  }
  [[nodiscard]] bool is_on_gpu() const noexcept {
    return properties_.location.type == cuda::kOnDevice;
  }

  void add_chunk(const Device& device, std::size_t offset, std::size_t bytes) {
    Chunk& chunk = chunks_[offset] = {.bytes = bytes};
    cuda::Result result = create_and_map(device, offset, chunk);
    // Under WSL2 a GPU can offer memory for RDMA, and then refuse access to it.
    if (result != cuda::kSuccess && result != cuda::kOutOfMemory && properties_.is_for_rdma != 0) {
      properties_.is_for_rdma = 0;
      result = create_and_map(device, offset, chunk);
    }
    if (result == cuda::kSuccess) return;
    chunks_.erase(offset);
    if (!is_on_gpu() && result != cuda::kOutOfMemory) {
      device.check(
          result, "pin RAM for a workspace",
          "some containers and virtual machines forbid that, so make pinned arrays outside one");
    }
    device.check_memory(result, bytes);
  }

  /// These two leave nothing behind if they fail.
  cuda::Result create_and_map(const Device& device, std::size_t offset, Chunk& chunk) noexcept {
    cuda::Result result = device->cuMemCreate(&chunk.handle, chunk.bytes, &properties_, 0);
    if (result != cuda::kSuccess) return result;
    result = map(device, offset, chunk);
    if (result != cuda::kSuccess) device->cuMemRelease(chunk.handle);
    return result;
  }

  cuda::Result map(const Device& device, std::size_t offset, const Chunk& chunk) noexcept {
    cuda::Result result = device->cuMemMap(address_at(offset), chunk.bytes, 0, chunk.handle, 0);
    if (result != cuda::kSuccess) return result;
    const std::array<cuda::Access, 2> users{
        {{{cuda::kOnDevice, device_id_}}, {properties_.location}}};
    result =
        device->cuMemSetAccess(address_at(offset), chunk.bytes, users.data(), is_on_gpu() ? 1 : 2);
    if (result != cuda::kSuccess) device->cuMemUnmap(address_at(offset), chunk.bytes);
    return result;
  }

  void drop_chunks(const Device& device, std::size_t offset, std::size_t end) {
    for (auto chunk = chunks_.lower_bound(offset); chunk != chunks_.end() && chunk->first < end;
         chunk = chunks_.erase(chunk)) {
      assert(chunk->first + chunk->second.bytes <= end);
      device->cuMemUnmap(address_at(chunk->first), chunk->second.bytes);
      device->cuMemRelease(chunk->second.handle);
    }
  }

  int device_id_;
  cuda::Properties properties_;
  std::map<std::size_t, Chunk> chunks_;  // by offset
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
    if (bytes > device.info().total_bytes) device.throw_full(bytes);
  }

  std::unique_ptr<Region> make_region(std::size_t bytes) override {
    const Device device(context_.device_id());
    cuda::Properties properties{.location = {cuda::kOnDevice, device.id()}};
    if (context_.type() != DeviceType::Gpu) {
      properties.location = {cuda::kOnNumaNode, device.numa_node()};
    } else if (device.offers_rdma()) {
      properties.is_for_rdma = 1;
    }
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
    return std::make_unique<DriverRegion>(device, properties, align_up(bytes, kFrameBytes));
  }

  Context context_;
};

}  // namespace

std::unique_ptr<Backing> driver_backing(Context context) {
  return std::make_unique<DriverBacking>(context);
}

}  // namespace tenure::detail
