#pragma once

#include "preload/core/loaded_object.hpp"

namespace tenure::preload {

/// Points the malloc family in libc's table of symbols, in this process, at our functions.
///
/// Preloading wins only where a symbol is looked up in the whole process. A library that is opened
/// with RTLD_DEEPBIND looks in libc first, and so does `ctypes.CDLL("libc.so.6")`. Both would pass
/// our blocks to glibc's `free`, which aborts. If the kernel does not let the table be written,
/// it stays as it is.
void redirect_malloc_symbols(const LoadedObject& libc) noexcept;

/// The same for each other function that we replace, unless a library between us and libc has it
/// too. Such a library could look libc's up later, and must not find ours.
void redirect_other_symbols(const LoadedObject& libc) noexcept;

/// Has every call of one of a library's functions from outside it go to `replacement`, whether that
/// is bound already or later. Returns the original, or null if there is none.
[[nodiscard]] void* redirect_function(const LoadedObject& library, const char* name,
                                      void* replacement) noexcept;

/// What the object itself exports under that name, or null. Unlike `dlsym`, it takes no lock.
[[nodiscard]] void* find_definition(const LoadedObject& object, const char* name) noexcept;

/// For what `dlsym` has found in libc: the function that it would have found without that.
[[nodiscard]] void* function_before_redirection(void* function) noexcept;

}  // namespace tenure::preload
