// NumPy's array data, through a memory handler as in NEP 49.

#include "numpy_handler.hpp"

#include <nanobind/nanobind.h>
#include <tenure/tenure.h>
#include <tenure/workspace/framework.hpp>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <exception>
#include <functional>
#include <optional>

#include "gil.hpp"

namespace tenure::python {
namespace {

namespace nb = nanobind;

/// NumPy keeps a cache of smaller blocks, which is quicker than any allocator.
constexpr std::size_t kSmallestBytes = 1024;
/// From here on, NumPy's own allocator asks the kernel for huge pages.
constexpr std::size_t kHugeBytes = std::size_t{4} << 20;

// These are set once, under the GIL, and stay because arrays may outlive the module.
PyObject* handler_capsule = nullptr;
PyDataMemAllocator* stock = nullptr;
bool stock_has_huge_pages = false;
bool stock_has_huge_zeros = false;

/// NumPy raises a MemoryError of its own, which has no room for the cause.
void warn_of(const std::exception& error) {
  if (PyGILState_Check() != 0) PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", error.what());
}

enum class Purpose { New, Zeros, Resize };

/// The block, or null on failure. It is empty if the request is left to NumPy.
std::optional<void*> ask_workspace(std::size_t bytes, Purpose purpose) {
  const WorkspaceConfiguration* const configuration = detail::framework_configuration();
  if (configuration == nullptr) return std::nullopt;
  // A debug mode must see every array, whatever that costs.
  if (bytes < kSmallestBytes && configuration->debug == DebugMode::Disabled) return std::nullopt;

  const bool is_zeroed = purpose == Purpose::Zeros;
  const bool is_huge = bytes >= kHugeBytes;
  // NumPy's own allocator keeps the GIL except for zeros, and `np.array(list)` fails if the list
  // changes meanwhile. So other threads run only while this one zeroes a lot or waits for the disk,
  // and never while an array's data is being replaced.
  std::optional<WithoutGil> others_run;
  const std::function<void()> let_others_run = [&others_run, purpose] {
    if (purpose != Purpose::Resize && !others_run && PyGILState_Check() != 0) others_run.emplace();
  };
  if (is_zeroed && is_huge) let_others_run();
  try {
    void* const data = detail::allocate_for_framework(
        {.bytes = bytes,
         .is_zeroed = is_zeroed,
         .wants_huge_pages = is_huge && (is_zeroed ? stock_has_huge_zeros : stock_has_huge_pages),
         .before_paging = &let_others_run});
    return data != nullptr ? std::optional(data) : std::nullopt;
  } catch (const std::exception& error) {
    others_run.reset();
    warn_of(error);
    return nullptr;
  }
}

void* allocate(void* /*context*/, std::size_t bytes) {
  const std::optional<void*> data = ask_workspace(bytes, Purpose::New);
  return data ? *data : stock->malloc(stock->ctx, bytes);
}

void* allocate_zeros(void* /*context*/, std::size_t count, std::size_t element_bytes) {
  // NumPy has checked this product.
  const std::optional<void*> data = ask_workspace(count * element_bytes, Purpose::Zeros);
  return data ? *data : stock->calloc(stock->ctx, count, element_bytes);
}

void release_block(void* data) {
  if (tenure_deallocate(data) != TENURE_OK) Py_FatalError(tenure_last_error());
}

void release(void* /*context*/, void* data, std::size_t bytes) {
  if (owns(data)) {
    release_block(data);
  } else {
    stock->free(stock->ctx, data, bytes);
  }
}

/// An array that began too small for the workspace moves there as it grows, or no cap would count
/// it. Only NumPy's allocator knows its old size, so that resizes it first.
void* resize_stock_block(void* data, std::size_t bytes) {
  const std::optional<void*> block =
      bytes >= kSmallestBytes ? ask_workspace(bytes, Purpose::Resize) : std::nullopt;
  if (!block) return stock->realloc(stock->ctx, data, bytes);
  if (*block == nullptr) return nullptr;
  void* const resized = stock->realloc(stock->ctx, data, bytes);
  if (resized == nullptr) {
    release_block(*block);
    return nullptr;
  }
  std::memcpy(*block, resized, bytes);
  stock->free(stock->ctx, resized, bytes);
  return *block;
}

/// For a block that a forked child shares with its parent, and so cannot resize.
void* copy_inherited_block(void* data, std::size_t bytes) {
  const std::optional<void*> block = ask_workspace(bytes, Purpose::Resize);
  // NumPy may resize without the GIL, which its `malloc` needs and its `realloc` does not.
  void* const copy = block ? *block : stock->realloc(stock->ctx, nullptr, bytes);
  if (copy == nullptr) return nullptr;
  std::memcpy(copy, data, std::min(bytes, block_size(data)));
  release_block(data);
  return copy;
}

void* resize(void* /*context*/, void* data, std::size_t bytes) {
  bytes = std::max<std::size_t>(bytes, 1);  // NumPy takes null for a failure
  if (!owns(data)) return resize_stock_block(data, bytes);
  try {
    return reallocate(data, bytes);
  } catch (const ScopeError&) {
    return copy_inherited_block(data, bytes);
  } catch (const std::exception& error) {
    warn_of(error);
    return nullptr;
  }
}

PyDataMem_Handler handler{"tenure", 1, {nullptr, allocate, allocate_zeros, resize, release}};

void load_numpy() {
  if (handler_capsule != nullptr) return;
  nb::module_::import_("tenure._versions").attr("require_numpy")();
  const nb::object wishes = nb::module_::import_("tenure._numpy").attr("huge_page_wishes")();
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  if (handler_capsule != nullptr) return;  // the imports have let another thread get here first
  stock_has_huge_pages = nb::cast<bool>(wishes[0]);
  stock_has_huge_zeros = nb::cast<bool>(wishes[1]);
  void* const usual = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
  stock = &static_cast<PyDataMem_Handler*>(usual)->allocator;
  handler_capsule = nb::capsule(&handler, "mem_handler").release().ptr();
}

void exchange_handler(PyObject* expected, PyObject* next) {
  if (nb::steal(PyDataMem_GetHandler()).ptr() != expected) return;
  if (!nb::steal(PyDataMem_SetHandler(next)).is_valid()) throw nb::python_error();
}

}  // namespace

void set_numpy_handler() {
  load_numpy();
  exchange_handler(PyDataMem_DefaultHandler, handler_capsule);
}

void reset_numpy_handler() {
  if (handler_capsule != nullptr) exchange_handler(handler_capsule, nullptr);
}

void replace_default_numpy_handler() {
  load_numpy();
  // The handler is a context variable, and a new thread starts with this capsule. Older arrays
  // refer to it too, which is safe because `release` passes on what is not ours.
  if (PyCapsule_SetPointer(PyDataMem_DefaultHandler, &handler) != 0) throw nb::python_error();
}

}  // namespace tenure::python
