// Registering memory with a GPU or a network card ties the device to its pages, which must then
// never move. Such memory is held in RAM until it is freed.
//
// A library that is linked statically, or opened with `dlopen`, does not come through the functions
// that are replaced here. Its request to the driver still comes through `ioctl`.

#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <span>

#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/calls/pinned_call.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/next_call.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::preload {
namespace {

/// CUDA's runtime and driver and HIP agree on this number.
int register_with_gpu(const char* name, const void* caller, void* first, std::size_t bytes,
                      unsigned flags) {
  constexpr int kNotInitialized = 3;
  const auto function =
      reinterpret_cast<int (*)(void*, std::size_t, unsigned)>(look_up_for(caller, name));
  if (function == nullptr) return kNotInitialized;
  note_seen_registration();
  pin_as_anonymous({detail::address_of(first), bytes});
  return function(first, bytes, flags);
}

void* register_with_card(const char* name, const void* caller, void* domain, void* first,
                         std::size_t bytes, long fourth, long fifth) {
  const auto function =
      reinterpret_cast<void* (*)(void*, void*, std::size_t, long, long)>(look_up_for(caller, name));
  if (function == nullptr) return errno = ENOSYS, nullptr;
  note_seen_registration();
  pin_as_anonymous({detail::address_of(first), bytes});
  return function(domain, first, bytes, fourth, fifth);
}

/// From an address to the end of its block, or of the private memory that goes on from there.
detail::Extent private_memory_from(std::uintptr_t address) noexcept {
  if (address == 0 || address >= 2 * detail::kMaxBytes || !is_cap_on()) return {};
  if (detail::frame_owners.at(address) != nullptr)
    return block_at(address).overlap({address, detail::kMaxBytes});
  const detail::Uninterrupted uninterrupted;
  std::array<detail::Mapping, 1> found;
  detail::Extent memory{address, 0};
  // Freezing cuts a mapping into pieces.
  for (bool was_frozen = true;
       detail::process_files.maps.list({memory.end(), detail::kMaxBytes}, found) == 1;) {
    const detail::Mapping& next = found[0];
    const bool is_frozen = detail::is_frozen(next);
    if (next.pages.address != memory.end() || next.is_shared ||
        (next.protection & PROT_WRITE) == 0 || !(was_frozen || is_frozen))
      break;
    memory.bytes += next.pages.bytes;
    was_frozen = is_frozen;
  }
  return memory;
}

/// The layouts differ from one driver to the next, so any word that points into memory counts.
void pin_memory_named_in(const void* request, std::size_t bytes) noexcept {
  note_seen_registration();
  for (std::size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    std::uintptr_t word = 0;
    std::memcpy(&word, static_cast<const char*>(request) + at, sizeof word);
    pin_for_long(private_memory_from(word), LongPinKind::Kernel);
  }
}

/// An attribute that is longer than a word is given by its address.
void pin_memory_of_verb(const ib_uverbs_ioctl_hdr& request) noexcept {
  for (const ib_uverbs_attr& attribute : std::span(&request.attrs[0], request.num_attrs)) {
    const void* const data = attribute.len > sizeof attribute.data
                                 ? reinterpret_cast<const void*>(attribute.data)
                                 : &attribute.data;
    pin_memory_named_in(data, attribute.len);
  }
}

void pin_what_is_registered(unsigned request, const void* argument) noexcept {
  if (argument == nullptr) return;
  const auto is = [&](unsigned type, unsigned number) {
    return _IOC_TYPE(request) == type && _IOC_NR(request) == number;
  };
  // NV_ESC_RM_ALLOC_MEMORY and NV_ESC_RM_VID_HEAP_CONTROL
  const bool is_nvidias = is('F', 0x27) || is('F', 0x4A);
  const bool is_amds = is('K', 0x16);  // AMDKFD_IOC_ALLOC_MEMORY_OF_GPU
  if (is_nvidias || is_amds) pin_memory_named_in(argument, _IOC_SIZE(request));
  // UFFDIO_REGISTER, whose structure starts with the range
  if (is(0xAA, 0x00)) pin_as_anonymous(*static_cast<const detail::Extent*>(argument));
  if (request == RDMA_VERBS_IOCTL)
    pin_memory_of_verb(*static_cast<const ib_uverbs_ioctl_hdr*>(argument));
}

}  // namespace

#define TENURE_GPU_REGISTRATION(name)                                                  \
  TENURE_REPLACE(int, name, (void* first, std::size_t bytes, unsigned flags)) {        \
    return register_with_gpu(#name, __builtin_return_address(0), first, bytes, flags); \
  }
#define TENURE_CARD_REGISTRATION(name)                                                          \
  TENURE_REPLACE(void*, name, (void* domain, void* first, std::size_t bytes, long d, long e)) { \
    return register_with_card(#name, __builtin_return_address(0), domain, first, bytes, d, e);  \
  }

TENURE_GPU_REGISTRATION(cudaHostRegister)
TENURE_GPU_REGISTRATION(cuMemHostRegister_v2)
TENURE_GPU_REGISTRATION(hipHostRegister)
TENURE_CARD_REGISTRATION(ibv_reg_mr)
TENURE_CARD_REGISTRATION(ibv_reg_mr_iova)
TENURE_CARD_REGISTRATION(ibv_reg_mr_iova2)

TENURE_REPLACE(int, ioctl, (int device, unsigned long request, void* argument)) {
  pin_what_is_registered(static_cast<unsigned>(request), argument);
  return call_with([=] { return call_next<"ioctl">(device, request, argument); },
                   Operand(argument, _IOC_SIZEMASK + 1));
}

}  // namespace tenure::preload
