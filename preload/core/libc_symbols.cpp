#include "preload/core/libc_symbols.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/align.hpp"

namespace tenure::preload {
namespace {

constexpr auto kMallocFamily = std::to_array<std::string_view>(
    {"malloc", "calloc", "realloc", "free", "cfree", "free_sized", "free_aligned_sized", "memalign",
     "aligned_alloc", "posix_memalign", "valloc", "pvalloc", "malloc_usable_size", "malloc_trim"});

/// The dynamic symbols of a loaded object, found through its GNU hash table.
class SymbolTable {
 public:
  using Symbol = ElfW(Sym);

  explicit SymbolTable(const LoadedObject& object) noexcept
      : symbols_(reinterpret_cast<Symbol*>(object.dynamic_entry(DT_SYMTAB))),
        names_(reinterpret_cast<const char*>(object.dynamic_entry(DT_STRTAB))),
        header_(reinterpret_cast<const Header*>(object.dynamic_entry(DT_GNU_HASH))) {}

  [[nodiscard]] std::uintptr_t address() const noexcept { return detail::address_of(symbols_); }

  /// Calls `visit(symbol)` for each version of a symbol that the object defines.
  template <class Visit>
  void for_each_named(std::string_view name, Visit visit) const noexcept {
    if (header_ == nullptr) return;
    std::uint32_t hash = 5381;
    for (const char letter : name) hash = 33 * hash + static_cast<unsigned char>(letter);
    for_each_in(hash % header_->buckets, [&](Symbol& symbol) {
      if (name == names_ + symbol.st_name) visit(symbol);
    });
  }

  /// Calls `visit(name, symbol)` for each symbol that the object defines.
  template <class Visit>
  void for_each_defined(Visit visit) const noexcept {
    for (std::uint32_t bucket = 0; header_ != nullptr && bucket < header_->buckets; ++bucket) {
      for_each_in(bucket, [&](Symbol& symbol) { visit(names_ + symbol.st_name, symbol); });
    }
  }

 private:
  template <class Visit>
  void for_each_in(std::uint32_t bucket, Visit visit) const noexcept {
    const auto* const filter = reinterpret_cast<const ElfW(Addr)*>(header_ + 1);
    const auto* const buckets =
        reinterpret_cast<const std::uint32_t*>(filter + header_->filter_words);
    const std::uint32_t* const chains = buckets + header_->buckets;
    for (std::uint32_t index = buckets[bucket]; index != 0; ++index) {
      visit(symbols_[index]);
      const bool is_last_in_bucket = (chains[index - header_->first_symbol] & 1U) != 0;
      if (is_last_in_bucket) return;
    }
  }

  struct Header {
    std::uint32_t buckets;
    std::uint32_t first_symbol;
    std::uint32_t filter_words;
    std::uint32_t filter_shift;
  };

  Symbol* symbols_;
  const char* names_;
  const Header* header_;
};

struct Redirection {
  std::uintptr_t replacement;
  std::uintptr_t original;
};
constinit std::array<Redirection, 1024> redirections{};
constinit std::size_t redirection_count = 0;

/// Calls `change()` while the table can be written to.
template <class Change>
void change_symbols(const LoadedObject& libc, const SymbolTable& theirs, Change change) noexcept {
  const LoadedObject::Segment* const segment = libc.segment_at(theirs.address());
  if (segment == nullptr) return;
  const std::uintptr_t start = libc.bias + segment->p_vaddr;
  const std::uintptr_t first_page = detail::align_down(start, detail::kernel_page_bytes());
  const auto protect = [&](int more_access) {
    const int access = PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
                       ((segment->p_flags & PF_W) != 0 ? PROT_WRITE : 0);
    return mprotect(detail::pointer_to(first_page), start + segment->p_memsz - first_page,
                    access | more_access) == 0;
  };
  if (!protect(PROT_WRITE)) return;
  change();
  protect(0);
}

/// Changes the addresses that the loader has already put into an object.
void replace_bindings(const LoadedObject& object, Redirection change) noexcept {
  const detail::Extent protected_data = object.protected_data();
  for (const auto& [table, table_bytes] :
       {std::pair(DT_RELA, DT_RELASZ), std::pair(DT_JMPREL, DT_PLTRELSZ)}) {
    const std::span relocations(reinterpret_cast<const ElfW(Rela)*>(object.dynamic_entry(table)),
                                object.dynamic_entry(table_bytes) / sizeof(ElfW(Rela)));
    for (const ElfW(Rela) & relocation : relocations) {
      const std::uintptr_t place = object.bias + relocation.r_offset;
      if (ELF64_R_SYM(relocation.r_info) == 0 || place % sizeof(void*) != 0) continue;
      const LoadedObject::Segment* const segment = object.segment_at(place);
      auto* const binding = reinterpret_cast<std::uintptr_t*>(place);
      if (segment == nullptr || (segment->p_flags & PF_W) == 0 || *binding != change.original)
        continue;
      const auto protect = [&](int access) {
        return !protected_data.contains(place) ||
               mprotect(detail::pointer_to(protected_data.address), protected_data.bytes, access) ==
                   0;
      };
      if (!protect(PROT_READ | PROT_WRITE)) continue;
      *binding = change.replacement;
      protect(PROT_READ);
    }
  }
}

}  // namespace

void* redirect_function(const LoadedObject& library, const char* name, void* replacement) noexcept {
  const SymbolTable theirs(library);
  Redirection change{detail::address_of(replacement), 0};
  change_symbols(library, theirs, [&] {
    theirs.for_each_named(name, [&](SymbolTable::Symbol& symbol) {
      change.original =
          library.bias + std::exchange(symbol.st_value, change.replacement - library.bias);
    });
  });
  if (change.original == 0) return nullptr;
  LoadedObject::for_each([&](const LoadedObject& object) {
    if (object.bias != library.bias) replace_bindings(object, change);
  });
  return detail::pointer_to(change.original);
}

void redirect_malloc_symbols(const LoadedObject& libc) noexcept {
  const LoadedObject self = LoadedObject::self();
  const SymbolTable ours(self);
  const SymbolTable theirs(libc);
  change_symbols(libc, theirs, [&] {
    for (const std::string_view name : kMallocFamily) {
      ours.for_each_named(name, [&](const SymbolTable::Symbol& replacement) {
        theirs.for_each_named(name, [&](SymbolTable::Symbol& symbol) {
          symbol.st_value = self.bias + replacement.st_value - libc.bias;
        });
      });
    }
  });
}

void redirect_other_symbols(const LoadedObject& libc) noexcept {
  const LoadedObject self = LoadedObject::self();
  const SymbolTable theirs(libc);
  const auto redirect = [&](const char* name, const SymbolTable::Symbol& replacement) {
    if (ELF64_ST_TYPE(replacement.st_info) != STT_FUNC) return;
    theirs.for_each_named(name, [&](SymbolTable::Symbol& symbol) {
      const Redirection change{self.bias + replacement.st_value, libc.bias + symbol.st_value};
      if (redirection_count == redirections.size() || change.original == change.replacement ||
          detail::address_of(dlsym(RTLD_NEXT, name)) != change.original) {
        return;
      }
      redirections[redirection_count++] = change;
      symbol.st_value = change.replacement - libc.bias;
    });
  };
  change_symbols(libc, theirs, [&] { SymbolTable(self).for_each_defined(redirect); });
}

void* find_definition(const LoadedObject& object, const char* name) noexcept {
  const SymbolTable table(object);
  // The loader cannot add the bias to a dynamic section that is read-only, as the vDSO's is.
  if (object.segment_at(table.address()) == nullptr) return nullptr;
  void* found = nullptr;
  table.for_each_named(name, [&](const SymbolTable::Symbol& symbol) {
    if (symbol.st_shndx != SHN_UNDEF) found = detail::pointer_to(object.bias + symbol.st_value);
  });
  return found;
}

void* function_before_redirection(void* function) noexcept {
  for (const Redirection& change : std::span(redirections).first(redirection_count)) {
    if (change.replacement == detail::address_of(function))
      return detail::pointer_to(change.original);
  }
  return function;
}

}  // namespace tenure::preload
