// Workspace.

#include "bindings.hpp"
#include "frameworks.hpp"
#include "open_blocks.hpp"

namespace tenure::python {
namespace {

/// Each task of asyncio or trio, and each greenlet, runs in a `contextvars.Context` of its own.
OpenBlocks::Task current_task() {
  const PyThreadState* const thread = PyThreadState_Get();
  if (thread->context == nullptr) Py_XDECREF(PyContext_CopyCurrent());  // makes the thread's own
  return thread->context;
}

void step(const SharedWorkspace& self) {
  attach_frameworks();
  start_recorded_cycle(*self.workspace);
  {
    const OpenBlocks::Task task = current_task();
    const bool is_outermost = is_process_workspace(*self.workspace);
    const WithoutGil others_run(may_wait(self.workspace.get()));
    OpenBlocks::of_this_thread().step(self.workspace, task, is_outermost);
  }
  follow_open_blocks();
}

void leave(const SharedWorkspace& self) {
  OpenBlocks::of_this_thread().leave(self.workspace.get());
  follow_open_blocks();
}

Trace trace_of(const SharedWorkspace& self) {
  complete_recording(*self.workspace);
  const WithoutGil others_run;
  return self.workspace->trace();
}

/// 0 for none.
std::size_t to_bytes(const std::optional<Size>& size, const char* name) {
  if (!size) return 0;
  const bool is_float = std::holds_alternative<double>(*size);
  try {
    const std::size_t bytes =
        parse_bytes(nb::str(is_float ? "{:.0f}" : "{}").format(*size).c_str());
    if (bytes == 0)
      throw std::invalid_argument("nothing fits in 0 bytes; for no cap, leave it out");
    return bytes;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(std::string("`") + name + "`: " + error.what());
  }
}

constexpr const char* kWorkspaceDoc = R"(Learns what a loop needs, and serves it from warm memory.

Inside `with workspace:`, or a function that it decorates, this thread's CPU tensors,
NumPy arrays and Arrays come from the workspace. Each block is one cycle of the loop.
What is made there stays valid for as long as it is held. Threads may share a workspace.)";

constexpr const char* kInitDoc = R"(The name appears in errors.

`limit_bytes` caps live bytes, as a number or a text such as '1.5GiB' or '2g', where
a bare letter is a power of 1,024. `ram_budget` caps resident bytes: what autograd saves
for backward then waits in a nameless file in `directory`, by default TMPDIR or /var/tmp.
`context` defaults to the current one. With `LocationPolicy.MMAP` all the memory is such
a file, by default in TMPDIR or /tmp.

With `record`, it keeps the blocks of recent cycles for `trace` and `report`, each with
the line and the PyTorch module that made it.

`keep_warm` is how many seconds idle pages stay resident. With None the workspace learns
that, from a second up to two minutes, and with `math.inf` no timer gives them back.)";

constexpr const char* kStepDoc = R"(Ends this thread's cycle and starts the next.

For a callback, where no `with` block fits around an iteration. If the
workspace is not open on this thread, it is opened, and stays open until `leave`.)";

}  // namespace

WorkspaceConfiguration configure(const std::optional<Size>& limit_bytes,
                                 const std::optional<Size>& ram_budget,
                                 std::optional<Context> context, LocationPolicy location,
                                 const Directory& directory, bool record,
                                 std::optional<double> keep_warm) {
  if (record) prepare_recording();
  return {.limit_bytes = to_bytes(limit_bytes, "limit_bytes"),
          .location = location,
          .context = context,
          .ram_budget = to_bytes(ram_budget, "ram_budget"),
          .directory = directory.value_or(""),
          .record = record,
          .keep_warm = std::optional<std::chrono::duration<double>>(keep_warm)};
}

void enter_block(const std::shared_ptr<Workspace>& workspace) {
  attach_frameworks();
  if (workspace && !workspace->is_open()) start_recorded_cycle(*workspace);
  {
    const OpenBlocks::Task task = current_task();
    const WithoutGil others_run(may_wait(workspace.get()));
    OpenBlocks::of_this_thread().enter(workspace, task);
  }
  try {
    follow_open_blocks();
  } catch (...) {
    exit_block(workspace.get());
    throw;
  }
}

void exit_block(Workspace* workspace) {
  OpenBlocks::of_this_thread().exit(workspace, current_task());
  follow_open_blocks();
}

void bind_workspace(nb::module_& module) {
  bind_enum<LocationPolicy>(module, "LocationPolicy", "Where a workspace keeps its memory.");

  using Self = SharedWorkspace;
  nb::class_<Self> bound(module, "Workspace", kWorkspaceDoc);
  with_configuration_keywords([&](const auto&... keywords) {
    bound.def(
        "__init__",
        taking_keywords<Self*, const std::string&>(
            [](Self* self, const std::string& name, const WorkspaceConfiguration& configuration) {
              new (self) Self{std::make_shared<Workspace>(name, configuration)};
            }),
        nb::arg("name") = "default", keywords..., kInitDoc);
  });
  bound
      .def(
          "__enter__",
          [](Self& self) -> Self& {
            enter_block(self.workspace);
            return self;
          },
          nb::rv_policy::none)
      .def(
          "__exit__",
          [](Self& self, const nb::args& /*error*/) { exit_block(self.workspace.get()); },
          nb::sig("def __exit__(self, *error: object) -> None"))
      .def(
          "__call__",
          [](nb::handle_t<Self> self, const nb::callable& function) {
            return nb::module_::import_("tenure._decorator").attr("decorate")(self, function);
          },
          nb::arg("function"), nb::sig("def __call__(self, function: _Function) -> _Function"),
          "Makes each call of a function or a coroutine function one cycle.")
      .def("step", &step, kStepDoc)
      .def("leave", &leave, "Closes what `step` opened on this thread, if anything.")
      .def(
          "stats",
          [](const Self& self) {
            return Snapshot{self.workspace->stats(), self.workspace->summary()};
          },
          "What the workspace holds now.")
      .def("trace", &trace_of,
           "The blocks of the recent cycles. Raises ScopeError unless it was made with `record`.")
      .def(
          "report",
          [](const Self& self, const std::filesystem::path& path) {
            const Trace trace = trace_of(self);
            const WithoutGil others_run;
            write_report(trace, path);
          },
          nb::arg("path"), "Writes one HTML page that shows where the memory of `trace()` goes.")
      .def(
          "trim", [](const Self& self) { self.workspace->trim(); }, nb::call_guard<WithoutGil>(),
          "Gives idle pages back to the system now.")
      .def_prop_ro(
          "name", [](const Self& self) { return self.workspace->name(); }, "As it was given.")
      .def_prop_ro(
          "context", [](const Self& self) { return *self.workspace->configuration().context; },
          "The device whose memory it serves.")
      .def("__repr__", [](const Self& self) {
        return nb::str("Workspace({!r})").format(self.workspace->name());
      });
}

}  // namespace tenure::python
