#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <tenure/tenure.hpp>

#include <memory>
#include <tuple>

#include "gil.hpp"

namespace tenure::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_gpus(nb::module_& module);
void bind_stats(nb::module_& module);
void bind_recording(nb::module_& module);
void bind_workspace(nb::module_& module);
void bind_frameworks(nb::module_& module);
void bind_layer_manager(nb::module_& module);
void bind_onnxruntime(nb::module_& module);
void bind_run_summary(nb::module_& module);
void bind_saved_tensor_hooks(nb::module_& module);

/// Python's Workspace. C++ holds the count, so that a thread that ends can let go without the GIL.
struct SharedWorkspace {
  std::shared_ptr<Workspace> workspace;
};

/// Python's WorkspaceStats, which also knows what the process held at that moment.
struct Snapshot : WorkspaceStats {
  Summary summary;
};

/// Gives recorded blocks their lines, and has PyTorch label them from when it is imported.
void prepare_recording();
/// Notes what holds the older blocks, and keeps a label from carrying over into the next cycle.
void start_recorded_cycle(const Workspace& workspace);
/// Adds to a recording what only Python can tell, before its trace is taken.
void complete_recording(const Workspace& workspace);

using Shape = std::vector<std::int64_t>;
using Size = std::variant<std::int64_t, double, std::string>;

using Directory = std::optional<std::filesystem::path>;

WorkspaceConfiguration configure(const std::optional<Size>& limit_bytes,
                                 const std::optional<Size>& ram_budget,
                                 std::optional<Context> context, LocationPolicy location,
                                 const Directory& directory, bool record,
                                 std::optional<double> keep_warm);

/// Calls `define` with the keywords of `configure`.
template <class Define>
void with_configuration_keywords(Define define) {
  define(nb::kw_only(), nb::arg("limit_bytes") = nb::none(), nb::arg("ram_budget") = nb::none(),
         nb::arg("context") = nb::none(), nb::arg("location") = LocationPolicy::Ram,
         nb::arg("directory") = nb::none(), nb::arg("record") = false,
         nb::arg("keep_warm") = nb::none());
}

/// Turns a function of `Leading` and a configuration into one of `Leading` and those keywords.
template <class... Leading, class Function>
auto taking_keywords(Function function) {
  return [function](Leading... leading, const std::optional<Size>& limit_bytes,
                    const std::optional<Size>& ram_budget, std::optional<Context> context,
                    LocationPolicy location, const Directory& directory, bool record,
                    std::optional<double> keep_warm) -> decltype(auto) {
    return function(leading..., configure(limit_bytes, ram_budget, context, location, directory,
                                          record, keep_warm));
  };
}

/// Whether a request to the workspace may wait for a disk or a device. Null stands for the heap.
inline bool may_wait(const Workspace* workspace) {
  return workspace != nullptr ? may_wait(workspace->configuration()) : may_wait(Context::current());
}

/// A Python enum with the library's names.
template <class Enum>
void bind_enum(nb::module_& module, const char* name, const char* doc) {
  nb::enum_<Enum> bound(module, name, doc);
  for (const Enum value : enum_values<Enum>()) bound.value(to_string(value).c_str(), value);
}

/// The start and the end of a `with` block. A null workspace scopes out.
void enter_block(const std::shared_ptr<Workspace>& workspace);
void exit_block(Workspace* workspace);

}  // namespace tenure::python
