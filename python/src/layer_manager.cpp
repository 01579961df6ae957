// ArrayType, LayerWorkspaceMgr and its builder.

#include "bindings.hpp"

namespace tenure::python {
namespace {

/// Shared with the workspaces that it hands to Python.
struct Manager {
  explicit Manager(LayerWorkspaceMgr made)
      : manager(std::make_shared<LayerWorkspaceMgr>(std::move(made))) {}

  /// Null unless the type is bound.
  [[nodiscard]] std::shared_ptr<Workspace> workspace(ArrayType type) const {
    Workspace* const bound = manager->workspace(type);
    return bound != nullptr ? std::shared_ptr<Workspace>(manager, bound) : nullptr;
  }

  /// Whether making an array of that type may wait for a disk or a device.
  [[nodiscard]] bool may_wait_for(ArrayType type) const {
    return may_wait(manager->workspace(type));
  }

  std::shared_ptr<LayerWorkspaceMgr> manager;
};

/// What `enter` returns. The workspace is null for a type that is scoped out.
struct TypeScope {
  std::shared_ptr<Workspace> workspace;
};

void bind_builder(nb::handle scope) {
  using Builder = LayerWorkspaceMgr::Builder;
  constexpr auto kSelf = nb::rv_policy::none;

  nb::class_<Builder> bound(scope, "Builder",
                            "An explicit call beats a default, the later of two explicit calls "
                            "wins,\nand a default fills only the types that are unset.");
  with_configuration_keywords([&](const auto&... keywords) {
    bound.def("with_",
              taking_keywords<Builder&, ArrayType, const std::string&>(
                  [](Builder& self, ArrayType type, const std::string& name,
                     const WorkspaceConfiguration& configuration) -> Builder& {
                    return self.with(type, name, configuration);
                  }),
              nb::arg("array_type"), nb::arg("name"), keywords..., kSelf,
              "Binds a type to the workspace of this name. The keywords are Workspace's.");
    bound.def("default_workspace",
              taking_keywords<Builder&, const std::string&>(
                  [](Builder& self, const std::string& name,
                     const WorkspaceConfiguration& configuration) -> Builder& {
                    return self.default_workspace(name, configuration);
                  }),
              nb::arg("name"), keywords..., kSelf, "Binds every type that is still unset.");
  });
  bound.def(nb::init<>())
      .def("no_workspace_for", &Builder::no_workspace_for, nb::arg("array_type"), kSelf,
           "Scopes a type out to the heap.")
      .def("default_no_workspace", &Builder::default_no_workspace, kSelf,
           "Scopes out every type that is still unset.")
      .def(
          "build", [](const Builder& self) { return Manager(self.build()); },
          "A new manager, with workspaces of its own.");
}

/// Binds a method of the manager as it is.
template <class Result, class... Arguments>
auto forwarding(Result (LayerWorkspaceMgr::*method)(Arguments...) const) {
  return [method](const Manager& self, Arguments... arguments) {
    return (*self.manager.*method)(arguments...);
  };
}

}  // namespace

void bind_layer_manager(nb::module_& module) {
  bind_enum<ArrayType>(module, "ArrayType", "What an array is for, and so how long it must live.");

  nb::class_<TypeScope>(module, "TypeScope", "The `with` block of one type of array.")
      .def("__enter__", [](const TypeScope& self) { enter_block(self.workspace); })
      .def(
          "__exit__",
          [](const TypeScope& self, const nb::args& /*error*/) {
            exit_block(self.workspace.get());
          },
          nb::sig("def __exit__(self, *error: object) -> None"));

  nb::class_<Manager> bound(module, "LayerWorkspaceMgr",
                            "Sends each type of array to its workspace, or scopes it out to the "
                            "heap.\n\nUsing a type that is unset, or whose workspace is not open, "
                            "raises ScopeError.");
  bind_builder(bound);
  const auto type = nb::arg("array_type");
  bound.def_static("builder", &LayerWorkspaceMgr::builder, "A builder with every type unset.")
      .def_static(
          "no_workspaces", [] { return Manager(LayerWorkspaceMgr::no_workspaces()); },
          "Every type scoped out.")
      .def(
          "enter",
          [](const Manager& self, ArrayType array_type) {
            (void)self.manager->is_workspace_open(array_type);  // throws if the type is unset
            return TypeScope{self.workspace(array_type)};
          },
          type, "For a `with` block in the type's workspace, or in none if it is scoped out.")
      .def(
          "create",
          [](const Manager& self, ArrayType array_type, DataType data_type, const Shape& shape,
             char order) {
            const WithoutGil others_run(self.may_wait_for(array_type));
            return self.manager->create(array_type, data_type, shape, order);
          },
          type, nb::arg("data_type"), nb::arg("shape"), nb::arg("order") = 'c',
          "A zeroed array in the type's workspace, whichever is current.")
      .def(
          "create_uninitialized",
          [](const Manager& self, ArrayType array_type, DataType data_type, const Shape& shape,
             char order) {
            const WithoutGil others_run(self.may_wait_for(array_type));
            return self.manager->create_uninitialized(array_type, data_type, shape, order);
          },
          type, nb::arg("data_type"), nb::arg("shape"), nb::arg("order") = 'c',
          "The same as `create`, without the zeros.")
      .def(
          "dup",
          [](const Manager& self, ArrayType array_type, const Array& array) {
            const WithoutGil others_run(self.may_wait_for(array_type) || may_wait(array.context()));
            return self.manager->dup(array_type, array);
          },
          type, nb::arg("array"), "A contiguous copy in the type's workspace.")
      .def(
          "leverage_to",
          [](const Manager& self, ArrayType array_type, const Array& array) {
            const WithoutGil others_run(self.may_wait_for(array_type) || may_wait(array.context()));
            return self.manager->leverage_to(array_type, array);
          },
          type, nb::arg("array"),
          "A copy in the type's workspace, or the same elements if they are there or detached.")
      .def("has_configuration", forwarding(&LayerWorkspaceMgr::has_configuration), type,
           "Whether the type is bound or scoped out.")
      .def("is_scoped_out", forwarding(&LayerWorkspaceMgr::is_scoped_out), type,
           "Whether the type's arrays go to the heap.")
      .def("is_workspace_open", forwarding(&LayerWorkspaceMgr::is_workspace_open), type,
           "On this thread. True for a type that is scoped out.")
      .def("workspace_name", forwarding(&LayerWorkspaceMgr::workspace_name), type,
           "None unless the type is bound.")
      .def(
          "workspace",
          [](const Manager& self, ArrayType array_type) -> std::optional<SharedWorkspace> {
            if (auto found = self.workspace(array_type)) return SharedWorkspace{std::move(found)};
            return std::nullopt;
          },
          type, "None unless the type is bound.");
}

}  // namespace tenure::python
