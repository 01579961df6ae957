// When PyTorch and NumPy are hooked, and on which threads.

#include "frameworks.hpp"

#include <tenure/workspace/framework.hpp>

#include <utility>

#include "bindings.hpp"
#include "numpy_handler.hpp"
#include "open_blocks.hpp"
#include "saved_tensor_hooks.hpp"

namespace tenure::python {
namespace {

// The GIL guards these. The workspace is never destroyed, because threads allocate during exit.
const SharedWorkspace* process_workspace = nullptr;  // it lies inside its Python object
bool is_torch_attached = false;

void attach_numpy() {
  if (process_workspace != nullptr) {
    replace_default_numpy_handler();
  } else {
    set_numpy_handler();
  }
}

void attach_torch() {
  if (is_torch_attached) return;
  is_torch_attached = nb::cast<bool>(nb::module_::import_("tenure._torch_shim").attr("install")());
}

void attach_torch_during_import() {
  nb::module_::import_("tenure._torch_shim").attr("install_during_import")();
  attach_torch();
}

struct Framework {
  const char* name;
  void (*attach)();
  void (*attach_during_import)();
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
  const auto attach_if_served = [attach = framework.attach_during_import] {
    if (process_workspace == nullptr && OpenBlocks::of_this_thread().empty()) return;
    attach();
    follow_open_blocks();
  };
  nb::module_::import_("tenure._import_hook")
      .attr("after_import")(framework.name, nb::cpp_function(attach_if_served));
}

Framework torch{"torch", attach_torch, attach_torch_during_import};
Framework numpy{"numpy", attach_numpy, attach_numpy};

void serve_all_threads(const SharedWorkspace* self) {
  detail::serve_all_threads(self != nullptr ? self->workspace.get() : nullptr);
  process_workspace = self;
  if (self != nullptr) {
    nb::find(self).inc_ref();
    attach_frameworks();
  }
  follow_open_blocks();
}

}  // namespace

void attach_frameworks() {
  attach_now_or_later(torch);
  attach_now_or_later(numpy);
}

void follow_open_blocks() {
  if (OpenBlocks::of_this_thread().empty()) reset_numpy_handler();
  // The hooks cost time, so they are on only under a budget.
  const WorkspaceConfiguration* const serving = detail::framework_configuration();
  set_saved_tensor_hooks(is_torch_attached && serving != nullptr && serving->ram_budget != 0);
}

bool is_process_workspace(const Workspace& workspace) noexcept {
  return process_workspace != nullptr && process_workspace->workspace.get() == &workspace;
}

Scope borrow_process_workspace() {
  const bool is_served = process_workspace != nullptr && OpenBlocks::of_this_thread().empty();
  return is_served ? process_workspace->workspace->borrow() : Scope();
}

void bind_frameworks(nb::module_& module) {
  module.def("serve_all_threads", &serve_all_threads, nb::arg("workspace").none(),
             "Serves every thread that has no open block from this workspace, or from none.");
  module.def(
      "process_workspace", [] { return process_workspace; }, nb::rv_policy::none,
      nb::sig("def process_workspace() -> Workspace | None"),
      "The workspace that serves all threads, or None.");
  module.def(
      "restart_heap_watch",
      [](const SharedWorkspace& self) { detail::restart_heap_watch(*self.workspace); },
      nb::arg("workspace"), "Counts the heap's growth from the end of this cycle.");
  module.def("start_paging", &follow_open_blocks,
             "Turns on this thread's saved-tensor hooks, if a budget needs them.");
  module.def(
      "stop_paging", [] { set_saved_tensor_hooks(false); }, "Turns them off.");
}

}  // namespace tenure::python
