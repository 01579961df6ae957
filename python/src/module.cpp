// The module itself: errors, Context and the planner.

#include <nanobind/stl/tuple.h>
#include <tenure/plan/plan.hpp>

#include <chrono>
#include <system_error>

#include "bindings.hpp"

namespace tenure::python {
namespace {

void bind_errors(nb::module_& module) {
  nb::exception<ScopeError>(module, "ScopeError", PyExc_RuntimeError).doc() =
      "A workspace was used outside the `with` block that it needs.";
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*unused*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetObject(PyExc_OSError, nb::make_tuple(error.code().value(), error.what()).ptr());
    }
  });
}

void bind_context(nb::module_& module) {
  nb::class_<Context>(module, "Context", "Names a device. Naming a GPU needs none.")
      .def(nb::init<const std::string&, int>(), nb::arg("device_type") = "cpu",
           nb::arg("device_id") = 0, "`device_type` is 'cpu', 'gpu', 'cpu_pinned' or 'cpu_shared'.")
      .def_static("current", &Context::current,
                  "The context of this thread's innermost `with_scope`, or cpu(0).")
      .def_prop_ro("device_type", &Context::device_type, "The kind of device, by name.")
      .def_prop_ro("device_type_id", &Context::device_type_id, "MXNet's id of that kind.")
      .def_prop_ro("device_id", &Context::device_id, "Which device of that kind.")
      .def(
          "with_scope",
          [](const Context& self, const nb::callable& body) { return self.with_scope(body); },
          nb::arg("body"), nb::sig("def with_scope(self, body: Callable[[], _Result]) -> _Result"),
          "Calls `body` with this as the thread's current context, and returns its result.")
      .def(
          "__eq__", [](const Context& self, const Context& other) { return self == other; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &Context::hash_code)
      .def("__repr__", [](const Context& self) { return to_string(self); })
      .def("__reduce__", [](const Context& self) {
        return nb::make_tuple(nb::type<Context>(),
                              nb::make_tuple(self.device_type(), self.device_id()));
      });
}

using GapFields = std::tuple<std::int64_t, std::int64_t, std::size_t, std::size_t>;
using BlockFields = std::tuple<std::int64_t, std::int64_t, std::size_t, std::size_t,
                               std::optional<std::size_t>, std::vector<GapFields>>;

std::vector<Block> to_blocks(const nb::iterable& rows) {
  std::vector<Block> blocks;
  for (const nb::handle row : rows) {
    BlockFields fields;
    if (!nb::try_cast(row, fields)) {
      throw std::invalid_argument("block " + std::to_string(blocks.size()) + " is " +
                                  nb::repr(row).c_str() +
                                  "; give 64-bit integers, of which only times may be negative");
    }
    const auto& [lower, upper, size, alignment, offset, gaps] = fields;
    Block& block = blocks.emplace_back(Block{lower, upper, size, alignment, offset});
    for (const auto& [from, to, first, end] : gaps) block.gaps.push_back({from, to, first, end});
  }
  return blocks;
}

/// Runs Python's signal handlers, but rarely: each call may wait for another thread's GIL.
auto signal_checker() {
  using Clock = std::chrono::steady_clock;
  return [last = Clock::now()](const PlanBounds& /*bounds*/) mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return true;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    last = Clock::now();
    return true;
  };
}

auto plan(const nb::iterable& rows, std::optional<std::size_t> capacity,
          std::optional<std::uint64_t> steps, std::optional<double> timeout, unsigned threads) {
  const std::vector<Block> blocks = to_blocks(rows);
  PlanOptions options{
      .capacity = capacity, .steps = steps, .threads = threads, .on_progress = signal_checker()};
  if (timeout) options.timeout.emplace(*timeout);
  const WithoutGil others_run;
  Plan found = plan_offsets(blocks, options);
  return std::tuple(std::move(found.offsets), found.height, found.lower_bound, found.floor);
}

}  // namespace
}  // namespace tenure::python

NB_MODULE(_core, module) {  // NOLINT: the macro's own code
  namespace python = tenure::python;
  // Frameworks keep objects until the process ends, which is no leak of ours.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = TENURE_VERSION;
  python::bind_errors(module);
  python::bind_context(module);
  python::bind_arrays(module);
  python::bind_stats(module);
  python::bind_recording(module);
  python::bind_workspace(module);
  python::bind_frameworks(module);
  python::bind_layer_manager(module);
  python::bind_gpus(module);
  python::bind_onnxruntime(module);
  python::bind_run_summary(module);
  python::bind_saved_tensor_hooks(module);
  module.def("plan_offsets", &python::plan, nanobind::arg("blocks"),
             nanobind::arg("capacity").none(), nanobind::arg("steps").none(),
             nanobind::arg("timeout").none(), nanobind::arg("threads"),
             "The offsets, the height, the lower bound and the floor.");
}
