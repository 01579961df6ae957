// Keeps a tensor's data and layout for backward, in such a way that the data can be paged.
//
// Python holds what is kept through a *keeper*. That is an empty storage, so that PyTorch frees it,
// on any thread and during exit. Python calls these functions through ctypes, where an exception
// would end the process. They run no operator, so no mode of PyTorch's sees them or forbids them.

#include <c10/core/TensorImpl.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <tenure/tenure.h>

#include <array>
#include <cstdio>
#include <memory>
#include <mutex>
#include <typeinfo>
#include <utility>

#include "saved_storage.hpp"
#include "torch_allocator.hpp"

namespace tenure::shim {
namespace {

struct KeptTensor {
  /// It has the layout and the version counter, and the storage too unless that is in `paged`.
  c10::intrusive_ptr<c10::TensorImpl> view;
  std::shared_ptr<SavedStorage> paged;
};

/// The context of a keeper's DataPtr.
class Keeper {
 public:
  static Keeper& in(c10::StorageImpl& storage) {
    if (storage.data_ptr().get_deleter() != destroy) {
      storage.set_data_ptr_noswap({nullptr, new Keeper, destroy, c10::DeviceType::CPU});
    }
    return *static_cast<Keeper*>(storage.data_ptr().get_context());
  }

  KeptTensor get() {
    const std::lock_guard lock(mutex_);
    return kept_;
  }

  void set(KeptTensor kept) {
    const std::lock_guard lock(mutex_);
    std::swap(kept_, kept);
  }

 private:
  static void destroy(void* keeper) { delete static_cast<Keeper*>(keeper); }

  std::mutex mutex_;
  KeptTensor kept_;
};

/// Whether a storage and a layout say all about it. Sparse, nested, quantized and functorch's
/// tensors have classes of their own.
bool is_plain(const c10::TensorImpl& tensor) {
  return typeid(tensor) == typeid(c10::TensorImpl) && !tensor.is_python_dispatch() &&
         tensor.has_storage() && !tensor.has_symbolic_sizes_strides();
}

const c10::Storage& no_storage() {
  static const auto* const storage = new c10::Storage(c10::Storage::use_byte_size_t(), 0,
                                                      c10::DataPtr(nullptr, c10::DeviceType::CPU));
  return *storage;
}

/// A plain array, so that reporting a lack of memory needs none.
thread_local std::array<char, 1024> restore_error{};

tenure_status fail(tenure_status status, const char* message) noexcept {
  std::snprintf(restore_error.data(), restore_error.size(), "%s%s",
                status == TENURE_OUT_OF_MEMORY ? kOutOfRam : "", message);
  return status;
}

}  // namespace

/// tenure._keeper has the same numbers.
enum class Kept : int { Not, InRam, Paged };

/// Has `keeper` keep `tensor` as it is now, in place of what it kept. One call at a time.
extern "C" TENURE_API Kept tenure_keep(const c10::TensorImpl* tensor,
                                       c10::StorageImpl* keeper) noexcept try {
  if (!is_plain(*tensor)) return Kept::Not;
  const c10::impl::ExcludeDispatchKeyGuard hidden_from_modes(c10::DispatchKey::Python);
  KeptTensor kept{tensor->shallow_copy_and_detach(tensor->version_counter(), true),
                  SavedStorage::of(tensor->storage())};
  const Kept how = kept.paged ? Kept::Paged : Kept::InRam;
  if (kept.paged) kept.view->set_storage_keep_dtype(no_storage());
  Keeper::in(*keeper).set(std::move(kept));
  return how;
} catch (...) {
  return Kept::Not;  // there is no memory, or the storage refuses to show its data
}

/// The same, as the callback of a weak reference to the tensor. It ignores its two Python objects.
extern "C" TENURE_API void tenure_keep_dropped(const c10::TensorImpl* tensor,
                                               c10::StorageImpl* keeper, void* /*keeper_object*/,
                                               void* /*weak_reference*/) noexcept {
  // Older versions of PyTorch may free the Python object when they have taken the tensor apart.
  if (c10::raw::intrusive_ptr::use_count(const_cast<c10::TensorImpl*>(tensor)) == 0) return;
  tenure_keep(tensor, keeper);
}

/// Turns the new tensor `blank` into what `keeper` keeps. Call it without the GIL.
extern "C" TENURE_API tenure_status tenure_restore(c10::StorageImpl* keeper,
                                                   c10::TensorImpl* blank) noexcept try {
  const KeptTensor kept = Keeper::in(*keeper).get();
  blank->shallow_copy_from(kept.view);
  blank->set_version_counter(kept.view->version_counter());
  if (kept.paged) blank->set_storage_keep_dtype(kept.paged->restore());
  return TENURE_OK;
} catch (const FetchError& error) {
  return fail(error.status, error.what());
} catch (const std::bad_alloc&) {
  return fail(TENURE_OUT_OF_MEMORY, "the heap has no room for a saved tensor; free some memory");
} catch (const c10::Error& error) {
  return fail(TENURE_SYSTEM_ERROR, error.what_without_backtrace());
} catch (const std::exception& error) {
  return fail(TENURE_SYSTEM_ERROR, error.what());
}

/// Why this thread's last restore failed.
extern "C" TENURE_API const char* tenure_restore_error() noexcept { return restore_error.data(); }

}  // namespace tenure::shim
