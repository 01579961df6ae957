// Addresses, physical memory and the mappings between them.

#include <sys/mman.h>

#include <algorithm>

#include "base/align.hpp"
#include "machine.hpp"

namespace stand_in {
namespace {

using tenure::detail::address_of;
using tenure::detail::align_up;
using tenure::detail::pointer_to;

constexpr std::size_t kGranule = std::size_t{2} << 20;

/// Lives until it is both released and unmapped. Pages that nobody touches cost nothing.
struct Physical {
  Physical(CUctx_st* gpu, std::size_t size)
      : owner(gpu),
        bytes(size),
        data(static_cast<std::byte*>(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (owner != nullptr) owner->used_bytes += bytes;
    data[0] = std::byte{0xCD};  // new memory is not zero
  }
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() {
    munmap(data, bytes);
    if (owner != nullptr) owner->used_bytes -= bytes;
  }

  CUctx_st* owner;  // null for pinned RAM
  std::size_t bytes;
  std::byte* data;
  bool is_for_rdma = false;
};

struct Mapping {
  std::shared_ptr<Physical> memory;
  bool is_open_to_gpu = false;
};

struct Memory {
  std::map<std::uintptr_t, std::size_t> reservations;
  std::map<cuda::Handle, std::shared_ptr<Physical>> handles;
  cuda::Handle next_handle = 0;
  std::map<std::uintptr_t, Mapping> mappings;
};

Memory& memory() {
  static auto* const one = new Memory;
  return *one;
}

void hide_from_host(std::uintptr_t address, std::size_t bytes) {
  require(mmap(pointer_to(address), bytes, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED,
          "the host has addresses to spare");
}

void show_to_host(std::uintptr_t address, const Physical& physical) {
  require(physical.owner == nullptr, "the host is given access only to its own memory");
  // From an old size of 0, this makes a second mapping of the same pages.
  mremap(physical.data, 0, physical.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pointer_to(address));
}

std::uintptr_t reserve(std::size_t bytes) {
  void* const first = mmap(nullptr, bytes + kGranule, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const std::uintptr_t address = align_up(address_of(first), kGranule);
  munmap(first, address - address_of(first));
  munmap(pointer_to(address + bytes), kGranule - (address - address_of(first)));
  memory().reservations[address] = bytes;
  return address;
}

bool is_reserved(std::uintptr_t address, std::size_t bytes) {
  auto above = memory().reservations.upper_bound(address);
  if (above == memory().reservations.begin()) return false;
  --above;
  return address + bytes <= above->first + above->second;
}

bool has_mapping_in(std::uintptr_t address, std::size_t bytes) {
  const auto above = memory().mappings.lower_bound(address + bytes);
  if (above == memory().mappings.begin()) return false;
  const auto& [start, mapping] = *std::prev(above);
  return start + mapping.memory->bytes > address;
}

template <class Visit>
void for_whole_mappings(std::uintptr_t address, std::size_t bytes, Visit visit) {
  for (const std::uintptr_t end = address + bytes; address < end;) {
    const auto found = memory().mappings.find(address);
    require(found != memory().mappings.end() && address + found->second.memory->bytes <= end,
            "the range consists of whole mappings");
    const std::uintptr_t start = std::exchange(address, address + found->second.memory->bytes);
    visit(start, found->second);
  }
}

void unmap(std::uintptr_t address, std::size_t bytes) {
  require(!is_queued_on(address, bytes), "no queued work uses what is unmapped");
  for_whole_mappings(address, bytes, [](auto start, auto&) { memory().mappings.erase(start); });
  hide_from_host(address, bytes);
}

void unreserve(std::uintptr_t address, std::size_t bytes) {
  const auto found = memory().reservations.find(address);
  require(found != memory().reservations.end() && found->second == bytes,
          "a reservation is freed whole");
  require(!has_mapping_in(address, bytes), "a reservation is unmapped before it is freed");
  memory().reservations.erase(found);
  munmap(pointer_to(address), bytes);
}

bool lacks_room(const CUctx_st* gpu, std::size_t bytes) {
  return gpu != nullptr && bytes > device_bytes - gpu->used_bytes;
}

std::uintptr_t allocate(CUctx_st* gpu, std::size_t bytes) {
  require(bytes != 0, "an allocation has a size");
  const auto physical = std::make_shared<Physical>(gpu, bytes);
  const std::uintptr_t address = reserve(align_up(bytes, kGranule));
  memory().mappings[address] = {physical, true};
  if (gpu == nullptr) show_to_host(address, *physical);
  return address;
}

void deallocate(std::uintptr_t address) {
  current_context();
  require(memory().mappings.contains(address), "what is freed was allocated");
  const std::size_t bytes = memory().mappings[address].memory->bytes;
  unmap(address, bytes);
  unreserve(address, align_up(bytes, kGranule));
}

}  // namespace

std::pair<std::byte*, std::size_t> translate(std::uintptr_t address, std::size_t most) {
  if (!is_reserved(address, 1)) return {pointer_to(address), most};
  require(has_mapping_in(address, 1), "work touches only what is mapped");
  const auto& [start, mapping] = *std::prev(memory().mappings.upper_bound(address));
  require(mapping.is_open_to_gpu, "access is granted after each mapping");
  const std::size_t offset = address - start;
  return {mapping.memory->data + offset, std::min(most, mapping.memory->bytes - offset)};
}

}  // namespace stand_in

namespace tenure::detail::cuda {

using stand_in::kGranule;
using stand_in::memory;
using stand_in::require;

MemoryKind stand_in_memory_at(const void* address) {
  const stand_in::Call call(__func__);
  if (!stand_in::has_mapping_in(address_of(address), 1)) return MemoryKind::Pageable;
  const auto& physical =
      *std::prev(memory().mappings.upper_bound(address_of(address)))->second.memory;
  if (physical.owner == nullptr) return MemoryKind::Pinned;
  return physical.is_for_rdma ? MemoryKind::GpuForRdma : MemoryKind::Gpu;
}

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  STAND_IN_CALL;
  *total = stand_in::device_bytes;
  *free = *total - stand_in::current_context().used_bytes;
  if (stand_in::platform == Platform::Integrated) *free = 0;
  return kSuccess;
}

Result cuMemGetAllocationGranularity(std::size_t* granule, const Properties* /*of*/, int /*kind*/) {
  STAND_IN_CALL;
  *granule = kGranule;
  return kSuccess;
}

Result cuMemAddressReserve(Address* address, std::size_t bytes, std::size_t /*alignment*/,
                           Address /*hint*/, Flags flags) {
  STAND_IN_CALL;
  require(bytes != 0 && bytes % kGranule == 0 && flags == 0, "a size is a multiple of the granule");
  *address = stand_in::reserve(bytes);
  return kSuccess;
}

Result cuMemAddressFree(Address address, std::size_t bytes) {
  STAND_IN_CALL;
  stand_in::unreserve(address, bytes);
  return kSuccess;
}

Result cuMemCreate(Handle* handle, std::size_t bytes, const Properties* properties, Flags flags) {
  STAND_IN_CALL;
  require(bytes != 0 && bytes % kGranule == 0 && flags == 0, "a size is a multiple of the granule");
  const Location home = properties->location;
  require(properties->type == kPinnedAllocation && home.id >= 0 &&
              (home.type == kOnDevice || home.type == kOnNumaNode),
          "memory is pinned, on a device or a NUMA node");
  CUctx_st* const gpu = home.type == kOnDevice ? &stand_in::context_of(home.id) : nullptr;
  require(properties->is_for_rdma == 0 ||
              (gpu != nullptr && stand_in::platform != Platform::Integrated),
          "memory for RDMA is asked only of a GPU that offers it");
  if (stand_in::lacks_room(gpu, bytes)) return kOutOfMemory;
  *handle = memory().next_handle++;
  memory().handles[*handle] = std::make_shared<stand_in::Physical>(gpu, bytes);
  memory().handles[*handle]->is_for_rdma = properties->is_for_rdma != 0;
  return kSuccess;
}

Result cuMemRelease(Handle handle) {
  STAND_IN_CALL;
  require(memory().handles.erase(handle) == 1, "a handle is released once");
  return kSuccess;
}

Result cuMemMap(Address address, std::size_t bytes, std::size_t offset, Handle handle,
                Flags flags) {
  STAND_IN_CALL;
  require(address % kGranule == 0, "an address is a multiple of the granule");
  require(stand_in::is_reserved(address, bytes) && !stand_in::has_mapping_in(address, bytes),
          "a mapping goes into reserved addresses that have none");
  require(memory().handles.contains(handle) && memory().handles[handle]->bytes == bytes &&
              offset == 0 && flags == 0,
          "a handle is mapped whole");
  memory().mappings[address] = {memory().handles[handle]};
  return kSuccess;
}

Result cuMemUnmap(Address address, std::size_t bytes) {
  STAND_IN_CALL;
  stand_in::unmap(address, bytes);
  return kSuccess;
}

Result cuMemSetAccess(Address address, std::size_t bytes, const Access* users, std::size_t count) {
  STAND_IN_CALL;
  constexpr Result kUnknownError = 999;
  Result result = kSuccess;
  stand_in::for_whole_mappings(address, bytes, [&](auto start, stand_in::Mapping& mapping) {
    if (mapping.memory->is_for_rdma && stand_in::platform == Platform::Wsl2) {
      result = kUnknownError;
      return;
    }
    for (const Access* user = users; user != users + count; ++user) {
      require(user->protection == kReadAndWrite, "access is for reading and writing");
      if (user->location.type == kOnDevice) {
        mapping.is_open_to_gpu = true;
      } else {
        stand_in::show_to_host(start, *mapping.memory);
      }
    }
  });
  return result;
}

Result cuMemAlloc_v2(Address* address, std::size_t bytes) {
  STAND_IN_CALL;
  if (stand_in::lacks_room(&stand_in::current_context(), bytes)) return kOutOfMemory;
  *address = stand_in::allocate(&stand_in::current_context(), bytes);
  return kSuccess;
}

Result cuMemFree_v2(Address address) {
  STAND_IN_CALL;
  stand_in::deallocate(address);
  return kSuccess;
}

Result cuMemHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
  STAND_IN_CALL;
  stand_in::current_context();
  *address = pointer_to(stand_in::allocate(nullptr, bytes));
  return kSuccess;
}

Result cuMemFreeHost(void* address) {
  STAND_IN_CALL;
  stand_in::deallocate(address_of(address));
  return kSuccess;
}

}  // namespace tenure::detail::cuda
