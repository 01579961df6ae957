// PyTorch's two functions for CPU memory, in libc10. Its wheels for AArch64 have them use a private
// mimalloc from 2.10 on, so no tensor would reach `malloc`. As with the next malloc, whatever is
// small or refused goes to the original, which therefore decides every error.
//
// Elsewhere tensors do arrive through `posix_memalign`, and only the tests compile this.

#if defined(__aarch64__) || defined(TENURE_REPLACES_PYTORCH_CALLS)

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

#include "base/fatal.hpp"
#include "preload/core/libc_symbols.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/served_blocks.hpp"

namespace tenure::preload {
namespace {

constexpr std::size_t kTensorAlignment = 64;  // c10::gAlignment
constexpr const char* kAllocateName = "_ZN3c109alloc_cpuEm";
constexpr const char* kFreeName = "_ZN3c108free_cpuEPv";

/// While one of these is set, the original does more to a block than allocate it.
constexpr std::array kFlagNames{"FLAGS_caffe2_cpu_allocator_do_zero_fill",
                                "FLAGS_caffe2_cpu_allocator_do_junk_fill",
                                "FLAGS_caffe2_cpu_numa_enabled"};

/// The first libc10 that the process has loaded. It also stands in for any later copy, as it would
/// if it had been opened with RTLD_GLOBAL: `free_cpu` is reached by tail calls, so nothing tells
/// which copy a block that is not ours should go back to.
///
/// Threads that look it up at once store the same values, and so need no lock.
struct Libc10 {
  std::atomic<void* (*)(std::size_t)> allocate;
  std::atomic<void (*)(void*)> free;
  std::array<std::atomic<const bool*>, kFlagNames.size()> flags;
  /// Whether it calls both functions through the loader. A build that has bound or inlined its
  /// `free_cpu` would hand our blocks to mimalloc.
  std::atomic<bool> calls_us;
  std::atomic<bool> is_looked_up;

  [[nodiscard]] bool can_be_served() const noexcept {
    return calls_us && std::none_of(flags.begin(), flags.end(),
                                    [](const bool* flag) { return flag == nullptr || *flag; });
  }
};

constinit Libc10 first_libc10{};

/// Where the loader puts the address of a symbol that the library uses, or null if it has no such
/// place. That of a function may not be filled in until the first call.
void* const* find_binding(const LoadedObject& library, std::string_view name) noexcept {
  const auto* const symbols = reinterpret_cast<const ElfW(Sym)*>(library.dynamic_entry(DT_SYMTAB));
  const auto* const names = reinterpret_cast<const char*>(library.dynamic_entry(DT_STRTAB));
  for (const auto& [table, table_bytes] :
       {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const std::span relocations(reinterpret_cast<const ElfW(Rela)*>(library.dynamic_entry(table)),
                                library.dynamic_entry(table_bytes) / sizeof(ElfW(Rela)));
    for (const ElfW(Rela) & relocation : relocations) {
      if (name == names + symbols[ELF64_R_SYM(relocation.r_info)].st_name)
        return reinterpret_cast<void* const*>(library.bias + relocation.r_offset);
    }
  }
  return nullptr;
}

/// Python opens it with RTLD_LOCAL, where RTLD_NEXT does not look.
void* find_original_free() noexcept {
  const LoadedObject self = LoadedObject::self();
  void* found = nullptr;
  LoadedObject::for_each([&](const LoadedObject& object) {
    if (found == nullptr && object.bias != self.bias) found = find_definition(object, kFreeName);
  });
  return found;
}

[[gnu::noinline]] void look_up_libc10() noexcept {
  void* const original_free = find_original_free();
  Dl_info info{};
  // It is never closed, because later copies would go on calling it.
  if (dladdr(original_free, &info) == 0 ||
      dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) {
    detail::abort_because(
        "tenure: c10::alloc_cpu or c10::free_cpu was called, but no loaded library defines them; "
        "load PyTorch's libc10.so first");
  }
  const LoadedObject library = LoadedObject::at(original_free);
  Libc10& found = first_libc10;
  found.free = reinterpret_cast<void (*)(void*)>(original_free);
  found.allocate =
      reinterpret_cast<void* (*)(std::size_t)>(find_definition(library, kAllocateName));
  for (std::size_t index = 0; index < kFlagNames.size(); ++index) {
    // The library's own definition is not the one in use if the program has a copy.
    void* const* const binding = find_binding(library, kFlagNames[index]);
    found.flags[index] = binding != nullptr ? static_cast<const bool*>(*binding) : nullptr;
  }
  found.calls_us = find_binding(library, kAllocateName) != nullptr &&
                   find_binding(library, kFreeName) != nullptr;
  found.is_looked_up = true;
}

const Libc10& libc10() noexcept {
  if (!first_libc10.is_looked_up) [[unlikely]]
    look_up_libc10();
  return first_libc10;
}

}  // namespace
}  // namespace tenure::preload

namespace c10 {

/// The original throws through this function, with the program's C++ runtime. Ours must not take
/// part in that, so there is no `noexcept` here, no `try`, and no object with a destructor.
[[gnu::visibility("default")]] void* alloc_cpu(std::size_t bytes) {
  namespace preload = tenure::preload;
  const void* const caller = __builtin_return_address(0);
  const preload::Libc10& original = preload::libc10();
  if (preload::is_large(bytes, preload::kTensorAlignment) && original.can_be_served()) {
    if (void* const block = preload::allocate_served({bytes, preload::kTensorAlignment}, caller))
      return preload::handed_out(block, bytes, caller);
  }
  preload::note_unserved(bytes, caller);
  return original.allocate.load()(bytes);
}

[[gnu::visibility("default")]] void free_cpu(void* block) {
  namespace preload = tenure::preload;
  preload::handed_back(block);
  preload::is_served(block) ? preload::free_served(block) : preload::libc10().free.load()(block);
}

}  // namespace c10

#endif
