// Registering memory with a GPU or a network card ties the device to its pages, which must then
// never move. Such memory is held in RAM until it is freed, or the call is refused.
//
// A library that is linked statically, or opened with `dlopen`, does not come through the functions
// that are replaced here. Its request to the driver still comes through `ioctl`.

#include <dlfcn.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "preload/cap/calls/pinned_call.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/next_call.hpp"
#include "preload/core/loaded_object.hpp"

namespace tenure::preload {
namespace {

/// Null unless that library, or one that it needs, has the function.
void* look_up_in(const char* library_path, const char* name) noexcept {
  void* const library = dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* const function = dlsym(library, name);
  dlclose(library);
  return LoadedObject::self().contains(function) ? nullptr : function;
}

/// The library may have been opened for the caller alone, where RTLD_NEXT does not look. After a
/// tail call we do not even know the caller, and take any library that has the function.
void* look_up_for(const void* caller, const char* name) noexcept {
  void* function = look_up_next(name);
  Dl_info info{};
  if (function == nullptr && dladdr(caller, &info) != 0)
    function = look_up_in(info.dli_fname, name);
  for (const link_map* object = _r_debug.r_map; function == nullptr && object != nullptr;
       object = object->l_next) {
    function = look_up_in(object->l_name, name);
  }
  return function;
}

/// CUDA's runtime and driver and HIP agree on these two numbers.
int register_with_gpu(const char* name, const void* caller, void* first, std::size_t bytes,
                      unsigned flags) {
  constexpr int kOutOfMemory = 2;
  constexpr int kNotInitialized = 3;
  const auto function =
      reinterpret_cast<int (*)(void*, std::size_t, unsigned)>(look_up_for(caller, name));
  if (function == nullptr) return kNotInitialized;
  return hold({detail::address_of(first), bytes}, name) ? function(first, bytes, flags)
                                                        : kOutOfMemory;
}

void* register_with_card(const char* name, const void* caller, void* domain, void* first,
                         std::size_t bytes, long fourth, long fifth) {
  const auto function =
      reinterpret_cast<void* (*)(void*, void*, std::size_t, long, long)>(look_up_for(caller, name));
  if (function == nullptr) return errno = ENOSYS, nullptr;
  if (!hold({detail::address_of(first), bytes}, name)) return errno = ENOMEM, nullptr;
  return function(domain, first, bytes, fourth, fifth);
}

/// The layouts differ from one driver to the next, so any word that points into a block counts.
bool hold_blocks_named_in(const void* request, std::size_t bytes) noexcept {
  for (std::size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), static_cast<const char*>(request) + at, sizeof word);
    if (!hold_rest_of_block(word, "registering memory with a device")) return false;
  }
  return true;
}

/// An attribute that is longer than a word is given by its address.
bool hold_blocks_of_verb(const ib_uverbs_ioctl_hdr& request) noexcept {
  const std::span attributes(&request.attrs[0], request.num_attrs);
  return std::all_of(attributes.begin(), attributes.end(), [](const ib_uverbs_attr& attribute) {
    const void* const data = attribute.len > sizeof attribute.data
                                 ? reinterpret_cast<const void*>(attribute.data)
                                 : &attribute.data;
    return hold_blocks_named_in(data, attribute.len);
  });
}

bool hold_what_is_registered(unsigned request, const void* argument) noexcept {
  const auto is = [&](unsigned type, unsigned number) {
    return argument != nullptr && _IOC_TYPE(request) == type && _IOC_NR(request) == number;
  };
  const bool is_nvidias = is('F', 0x27);  // NV_ESC_RM_ALLOC_MEMORY
  const bool is_amds = is('K', 0x16);     // AMDKFD_IOC_ALLOC_MEMORY_OF_GPU
  if (is_nvidias || is_amds) return hold_blocks_named_in(argument, _IOC_SIZE(request));
  return request != RDMA_VERBS_IOCTL || argument == nullptr ||
         hold_blocks_of_verb(*static_cast<const ib_uverbs_ioctl_hdr*>(argument));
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
  if (!hold_what_is_registered(static_cast<unsigned>(request), argument)) return errno = ENOMEM, -1;
  return call_with([=] { return call_next<"ioctl">(device, request, argument); },
                   Operand(argument, _IOC_SIZEMASK + 1));
}

}  // namespace tenure::preload
