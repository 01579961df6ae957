#include "saved_tensor_hooks.hpp"

#include <vector>

#include "bindings.hpp"

namespace tenure::python {
namespace {

// They are null until the first budget, and are then kept for good. The GIL guards them.
nb::handle autograd;
nb::handle disable_hooks;
nb::handle our_hooks;

void load_hooks() {
  if (our_hooks.is_valid()) return;
  nb::module_::import_("tenure._versions").attr("require_torch_for_budget")();
  const nb::module_ patches = nb::module_::import_("tenure._autograd_patches");
  const nb::module_ hooks = nb::module_::import_("tenure._saved_tensors");
  autograd = nb::getattr(nb::module_::import_("torch._C"), "_autograd").release();
  disable_hooks = nb::getattr(patches, "stock_disable_hooks").release();
  our_hooks = nb::make_tuple(hooks.attr("pack"), hooks.attr("unpack")).release();
}

/// Empties the stack, and returns the pairs that are not ours, from the top down.
std::vector<nb::object> pop_other_hooks() {
  std::vector<nb::object> others;
  while (true) {
    nb::object hooks = autograd.attr("_top_saved_tensors_default_hooks")(true);
    if (hooks.is_none()) return others;
    autograd.attr("_pop_saved_tensors_default_hooks")();
    if (!hooks[0].is(our_hooks[0])) others.push_back(std::move(hooks));
  }
}

void set_on_builtin_class(const nb::type_object& builtin, const nb::str& name, nb::handle value) {
  auto* const type = reinterpret_cast<PyTypeObject*>(builtin.ptr());
  nb::borrow<nb::dict>(type->tp_dict)[name] = value;
  PyType_Modified(type);
}

}  // namespace

void bind_saved_tensor_hooks(nb::module_& module) {
  module.def("set_on_builtin_class", &set_on_builtin_class, nb::arg("builtin"), nb::arg("name"),
             nb::arg("value"), "`setattr` for a class of an extension module, which refuses that.");
}

void set_saved_tensor_hooks(bool is_on) {
  static thread_local bool were_on = false;
  if (!is_on && !were_on) return;
  load_hooks();

  // Inside torch.func.grad, hooks are disabled, and PyTorch refuses to push any.
  const nb::object refusal = autograd.attr("_saved_tensors_hooks_get_disabled_error_message")();
  autograd.attr("_saved_tensors_hooks_enable")();
  std::vector<nb::object> stack = pop_other_hooks();
  if (is_on) stack.push_back(nb::borrow(our_hooks));
  for (; !stack.empty(); stack.pop_back()) {
    autograd.attr("_push_saved_tensors_default_hooks")(*stack.back());
  }
  were_on = is_on;
  if (!refusal.is_none()) disable_hooks(refusal, false);
}

}  // namespace tenure::python
