// Trace, and what Python adds to a recording.

#include <tenure/workspace/framework.hpp>

#include "before_exit.hpp"
#include "bindings.hpp"
#include "held_arrays.hpp"
#include "source_lines.hpp"

namespace tenure::python {
namespace {

struct OwnedLabel {
  OwnedLabel(std::string given_text, std::string given_type)
      : text(std::move(given_text)), array_type(std::move(given_type)) {}

  std::string text;
  std::string array_type;
  Label label{text, array_type};
};

void set_tag(std::string label, std::string array_type) {
  static thread_local std::optional<OwnedLabel> current;
  current.emplace(std::move(label), std::move(array_type));
}

bool is_recording() {
  const WorkspaceConfiguration* const serving = detail::framework_configuration();
  return serving != nullptr && serving->record;
}

nb::list blocks_of(const Trace& trace) {
  const nb::object make_block = nb::module_::import_("tenure._plan").attr("Block");
  nb::list blocks;
  for (const Block& block : trace.blocks) {
    blocks.append(make_block(block.lower, block.upper, block.size, block.alignment, block.offset));
  }
  return blocks;
}

}  // namespace

void prepare_recording() {
  record_source_lines();
  const auto install_labels = [] {
    nb::module_::import_("tenure._versions").attr("require_torch")();
    nb::module_::import_("tenure._labels");
  };
  nb::module_::import_("tenure._import_hook")
      .attr("after_import")("torch", nb::cpp_function(install_labels));
}

void complete_recording(const Workspace& workspace) {
  const BeforeExit in_time;
  if (!in_time) return;
  read_new_sources();
  detail::survey_holders(workspace, detail::Survey::Now, find_held_arrays);
}

void start_recorded_cycle(const Workspace& workspace) {
  if (!workspace.configuration().record) return;
  const BeforeExit in_time;
  if (!in_time) return;
  read_new_sources();
  detail::survey_holders(workspace, detail::Survey::IfDue, find_held_arrays);
  const nb::handle labels = PyDict_GetItemString(PyImport_GetModuleDict(), "tenure._labels");
  if (labels && nb::hasattr(labels, "start_cycle")) labels.attr("start_cycle")();
}

void bind_recording(nb::module_& module) {
  nb::class_<Trace>(module, "Trace",
                    "The blocks of a workspace's recent cycles, oldest first.\n\nEach column is a "
                    "new list, with one entry for each block.")
      .def_prop_ro("blocks", &blocks_of, nb::sig("def blocks(self) -> list[Block]"),
                   "Lifetimes, sizes and offsets.")
      .def_ro("cycles", &Trace::cycles, "The cycle in which each block was made.")
      .def_ro("array_types", &Trace::array_types, "What each block is for, or ''.")
      .def_ro("labels", &Trace::labels, "The module that made each block, or ''.")
      .def_ro("source_lines", &Trace::source_lines,
              "The line of your own code that made each block, such as 'train.py:41', or ''.")
      .def(
          "save",
          [](const Trace& self, const std::filesystem::path& path) { write_trace(self, path); },
          nb::arg("path"), nb::call_guard<WithoutGil>(),
          "Writes the CSV file that `tenure report` reads. To `tenure plan` its offsets are pins, "
          "unless it is given --ignore-offsets.");
  module.def("set_tag", &set_tag, nb::arg("label"), nb::arg("array_type"),
             "Describes the blocks that this thread makes from now on.");
  module.def(
      "overlook_children_of",
      [](const nb::callable& work) { detail::overlook_children_of([&] { work(); }); },
      nb::arg("work"), "Calls `work`, whose child processes no report is to name.");
  module.def("is_recording", &is_recording,
             "Whether the workspace that serves this thread records.");
}

}  // namespace tenure::python
