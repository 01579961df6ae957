// Hooks into PyTorch, through its shim, and into NumPy, through a handler as in NEP 49.

#include "frameworks.hpp"

#include <nanobind/nanobind.h>
#include <tenure/tenure.h>
#include <tenure/workspace/workspace.hpp>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/ndarrayobject.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "open_blocks.hpp"
#include "saved_tensor_hooks.hpp"

namespace tenure::python {
namespace {

namespace nb = nanobind;

/// NumPy keeps a cache of smaller blocks, which is quicker than any allocator.
constexpr std::size_t kSmallestBytes = 1024;
/// From here on glibc's calloc maps fresh pages, which cost nothing until they are touched.
constexpr std::size_t kLazyZerosBytes = std::size_t{32} << 20;

PyObject* handler_capsule = nullptr;  // null until NumPy is attached; arrays may outlive us
PyDataMemAllocator* numpy_allocator = nullptr;

void release_block(void* data) {
  if (tenure_deallocate(data) != TENURE_OK) Py_FatalError(tenure_last_error());
}

/// A debug mode must see every array, whatever that costs.
bool is_debugging() {
  const Workspace* const current = Workspace::current();
  return current != nullptr && current->configuration().debug != DebugMode::Disabled;
}

/// Returns false to leave the request to NumPy. Otherwise `data` is the block, or null on failure.
bool ask_workspace(std::size_t bytes, void*& data) {
  data = nullptr;
  if (bytes < kSmallestBytes && !is_debugging()) return false;
  if (tenure_allocate_current(bytes, &data) != TENURE_OK) {
    // NumPy raises a MemoryError of its own, which has no room for the cause.
    if (PyGILState_Check() != 0)
      PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", tenure_last_error());
    return true;
  }
  return data != nullptr;
}

void* allocate(void* /*context*/, std::size_t bytes) {
  void* data = nullptr;
  return ask_workspace(bytes, data) ? data : numpy_allocator->malloc(numpy_allocator->ctx, bytes);
}

void* allocate_zeros(void* /*context*/, std::size_t count, std::size_t element_bytes) {
  const std::size_t bytes = count * element_bytes;  // NumPy has checked this product
  void* data = nullptr;
  if ((bytes >= kLazyZerosBytes && !is_debugging()) || !ask_workspace(bytes, data)) {
    return numpy_allocator->calloc(numpy_allocator->ctx, count, element_bytes);
  }
  return data != nullptr ? std::memset(data, 0, bytes) : nullptr;
}

void release(void* /*context*/, void* data, std::size_t bytes) {
  if (tenure_owns(data) != 0) {
    release_block(data);
  } else {
    numpy_allocator->free(numpy_allocator->ctx, data, bytes);
  }
}

void* reallocate(void* /*context*/, void* data, std::size_t bytes) {
  if (tenure_owns(data) == 0) return numpy_allocator->realloc(numpy_allocator->ctx, data, bytes);
  // NumPy may call this without the GIL, which its `malloc` needs and its `realloc` does not.
  void* moved = nullptr;
  if (!ask_workspace(bytes, moved)) {
    moved = numpy_allocator->realloc(numpy_allocator->ctx, nullptr, bytes);
  }
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, data, std::min(bytes, tenure_block_size(data)));
  release_block(data);
  return moved;
}

PyDataMem_Handler handler{"tenure", 1, {nullptr, allocate, allocate_zeros, reallocate, release}};

/// Leaves alone any other handler, which the user must have chosen.
void replace_numpy_handler(PyObject* expected, PyObject* next) {
  if (nb::steal(PyDataMem_GetHandler()).ptr() != expected) return;
  if (!nb::steal(PyDataMem_SetHandler(next)).is_valid()) throw nb::python_error();
}

/// The handler is a context variable, so each thread and each task has to set it.
void attach_numpy() {
  if (handler_capsule == nullptr) {
    nb::module_::import_("tenure._versions").attr("require_numpy")();
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    void* const usual = PyCapsule_GetPointer(PyDataMem_DefaultHandler, "mem_handler");
    numpy_allocator = &static_cast<PyDataMem_Handler*>(usual)->allocator;
    handler_capsule = nb::capsule(&handler, "mem_handler").release().ptr();
  }
  replace_numpy_handler(PyDataMem_DefaultHandler, handler_capsule);
}

bool is_torch_attached = false;

void attach_torch() {
  if (is_torch_attached) return;
  nb::module_::import_("tenure._torch_shim").attr("install")();
  is_torch_attached = true;
}

/// Only under a budget, because they cost time.
void update_saved_tensor_hooks(const Workspace* current) {
  set_saved_tensor_hooks(is_torch_attached && current != nullptr &&
                         current->configuration().ram_budget != 0);
}

struct Framework {
  const char* name;
  void (*attach)();
  bool is_imported = false;
  bool is_awaited = false;
};

void attach_now_or_later(Framework& framework) {
  if (!framework.is_imported) {
    const PyObject* const module = PyDict_GetItemString(PyImport_GetModuleDict(), framework.name);
    framework.is_imported = module != nullptr && module != Py_None;
  }
  if (framework.is_imported) return framework.attach();
  if (std::exchange(framework.is_awaited, true)) return;
  const auto attach_if_in_block = [attach = framework.attach] {
    if (OpenBlocks::of_this_thread().empty()) return;
    attach();
    follow_open_blocks();
  };
  nb::module_::import_("tenure._import_hook")
      .attr("after_import")(framework.name, nb::cpp_function(attach_if_in_block));
}

Framework torch{"torch", attach_torch};
Framework numpy{"numpy", attach_numpy};

}  // namespace

void attach_frameworks() {
  attach_now_or_later(torch);
  attach_now_or_later(numpy);
}

void follow_open_blocks() {
  const OpenBlocks& blocks = OpenBlocks::of_this_thread();
  if (blocks.empty() && handler_capsule != nullptr) replace_numpy_handler(handler_capsule, nullptr);
  update_saved_tensor_hooks(blocks.current());
}

}  // namespace tenure::python
