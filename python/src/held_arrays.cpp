#include "held_arrays.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "bindings.hpp"

namespace tenure::python {
namespace {

using Container = detail::HeldArray::Container;

/// Null unless the module has been imported, far enough to have it.
nb::object attribute_if_imported(const char* module, const char* name) {
  const nb::handle imported = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  return imported && nb::hasattr(imported, name) ? nb::object(imported.attr(name)) : nb::object();
}

bool is_of(PyObject* object, nb::handle type) {
  // Most objects are of these kinds, which a flag tells apart far sooner than their base classes.
  constexpr unsigned long kOtherKinds = Py_TPFLAGS_LONG_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS |
                                        Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_UNICODE_SUBCLASS |
                                        Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_TYPE_SUBCLASS;
  return (Py_TYPE(object)->tp_flags & kOtherKinds) == 0 && type && type.is_type() &&
         PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr())) != 0;
}

/// Null unless the object is a dictionary that has one.
PyObject* first_key_of(PyObject* object) {
  Py_ssize_t position = 0;
  PyObject* key = nullptr;
  return PyDict_Check(object) && PyDict_Next(object, &position, &key, nullptr) != 0 ? key : nullptr;
}

bool is_module_namespace(PyObject* object) {
  PyObject* const key = first_key_of(object);
  return key != nullptr && PyUnicode_Check(key) &&
         PyUnicode_CompareWithASCIIString(key, "__name__") == 0;
}

/// Calls `visit` with each object that this one refers to, as the garbage collector would.
template <class Visit>
void for_each_referent(PyObject* object, Visit visit) {
  struct Walk {
    Visit& visit;
    std::exception_ptr error = nullptr;  // it must not pass through the interpreter
  } walk{visit};
  const auto call = [](PyObject* referent, void* context) noexcept {
    Walk& state = *static_cast<Walk*>(context);
    try {
      state.visit(referent);
    } catch (...) {
      state.error = std::current_exception();
    }
    return state.error ? 1 : 0;
  };
  Py_TYPE(object)->tp_traverse(object, call, &walk);
  if (walk.error) std::rethrow_exception(walk.error);
}

/// Finds the arrays, and the kind of container that each is in. No Python code runs while it holds
/// the list of all objects: another thread that is building a tuple would fail at the sight of an
/// extra reference.
class Census {
 public:
  Census() {
    const nb::object tracked = nb::module_::import_("gc").attr("get_objects")();
    PyObject** const first = PySequence_Fast_ITEMS(tracked.ptr());
    objects_.assign(first, first + PyList_GET_SIZE(tracked.ptr()));
    find_arrays();
    find_outer_containers();
    for (const auto& [array, owner] : references_) add(array, owner);
  }

  const nb::object tensor_type = attribute_if_imported("torch", "Tensor");
  std::vector<std::pair<nb::object, Container>> held;
  /// Those that nothing refers to are a function's variables, or only PyTorch holds them.
  std::vector<nb::object> all_tensors;

 private:
  /// An object that refers to an array. It may be one entry of a larger container, as a pair is.
  struct Owner {
    std::optional<Container> kind;
    bool is_autograds = false;
  };

  /// Nearly every object is a miss in the processor's cache, so each is fetched a while before it
  /// is looked at.
  void find_arrays() {
    constexpr std::size_t kObjectsAtOnce = 32;
    std::vector<std::pair<PyObject*, PyObject*>> references;
    for (std::size_t next = 0; next < objects_.size(); references.clear()) {  // it grows meanwhile
      for (const std::size_t end = std::min(next + kObjectsAtOnce, objects_.size()); next < end;
           ++next) {
        __builtin_prefetch(objects_[std::min(next + kObjectsAtOnce, objects_.size() - 1)]);
        PyObject* const object = objects_[next];
        if (PyFunction_Check(object)) continue;  // they are many, and keep nothing that piles up
        if (is_of(object, tensor_type)) all_tensors.push_back(nb::borrow(object));
        if (kind_of(object) || is_of(object, saved_type_)) telling_containers_.push_back(object);
        for_each_referent(object, [&](PyObject* referent) {
          __builtin_prefetch(referent);
          references.emplace_back(referent, object);
        });
      }
      for (const auto& [referent, owner] : references) follow(referent, owner);
    }
  }

  void follow(PyObject* referent, PyObject* owner) {
    if (PyTuple_CheckExact(referent) || PyDict_CheckExact(referent)) {
      // The collector does not list one that has only arrays and numbers in it.
      if (PyObject_GC_IsTracked(referent) == 0 && untracked_.insert(referent).second) {
        objects_.push_back(referent);
      }
    } else if (is_of(referent, tensor_type) || is_of(referent, array_type_)) {
      references_.emplace_back(referent, owner);
      const auto [entry, is_new] = owners_.try_emplace(owner);
      if (is_new) describe(entry->second, owner);
    }
  }

  void find_outer_containers() {
    for (PyObject* const object : telling_containers_) {
      for_each_referent(object, [&](PyObject* referent) {
        if (const auto found = owners_.find(referent); found != owners_.end()) {
          describe(found->second, object);
        }
      });
    }
  }

  /// The innermost container that has a kind decides.
  void describe(Owner& owner, PyObject* container) const {
    if (!owner.kind) owner.kind = kind_of(container);
    owner.is_autograds |= is_of(container, saved_type_);
  }

  [[nodiscard]] std::optional<Container> kind_of(PyObject* object) const {
    // The keys of a record or a namespace are names from the code, which Python interns.
    if (PyObject* const key = first_key_of(object)) {
      if (!PyUnicode_Check(key) || PyUnicode_CHECK_INTERNED(key) == 0) return Container::Mapping;
    }
    // An `lru_cache` without a bound keeps its results in a dictionary instead.
    if (Py_TYPE(object)->tp_name == std::string_view("functools._lru_cache_wrapper")) {
      return Container::Bounded;
    }
    if (deque_type_.is(Py_TYPE(object)) && !nb::getattr(object, maxlen_).is_none()) {
      return Container::Bounded;
    }
    return std::nullopt;
  }

  void add(PyObject* array, PyObject* referrer) {
    const Owner& owner = owners_.at(referrer);
    if (owner.is_autograds) return;
    const Container kind = is_module_namespace(referrer) ? Container::GlobalVariable
                                                         : owner.kind.value_or(Container::Other);
    const auto [entry, is_new] = places_.try_emplace(array, held.size());
    if (is_new) held.emplace_back(nb::borrow(array), kind);
    held[entry->second].second = std::max(held[entry->second].second, kind);
  }

  const nb::object array_type_ = attribute_if_imported("numpy", "ndarray");
  const nb::object deque_type_ = attribute_if_imported("collections", "deque");
  const nb::object saved_type_ = attribute_if_imported("tenure._saved_tensors", "Saved");
  const nb::str maxlen_{"maxlen"};

  // None of these pointers is valid once the constructor has returned.
  std::vector<PyObject*> objects_;
  std::unordered_set<PyObject*> untracked_;
  std::vector<PyObject*> telling_containers_;
  std::vector<std::pair<PyObject*, PyObject*>> references_;  // an array, and its owner
  std::unordered_map<PyObject*, Owner> owners_;
  std::unordered_map<PyObject*, std::size_t> places_;  // in `held`
};

/// Keeps a subclass of Tensor, or a mode, from seeing the survey's questions.
class WithoutTorchFunction {
 public:
  WithoutTorchFunction() {
    if (const nb::object make = attribute_if_imported("torch._C", "DisableTorchFunction")) {
      guard_ = make();
      guard_.attr("__enter__")();
    }
  }
  WithoutTorchFunction(const WithoutTorchFunction&) = delete;
  WithoutTorchFunction& operator=(const WithoutTorchFunction&) = delete;
  ~WithoutTorchFunction() {
    if (guard_) Py_XDECREF(PyObject_CallMethod(guard_.ptr(), "__exit__", nullptr));
  }

 private:
  nb::object guard_;
};

/// Sparse tensors, and those inside torch.func, refuse some questions. They then count as unseen.
template <class Ask>
void unless_refused(Ask ask) {
  try {
    ask();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
}

bool has_graph(nb::handle tensor) { return !nb::cast<bool>(tensor.attr("is_leaf")); }

/// A class with its own dispatch, such as a fake tensor's, has no memory of its own.
bool has_memory(nb::handle tensor, nb::handle tensor_type) {
  const nb::object plain = tensor_type.attr("__torch_dispatch__");
  return plain.is(nb::object(tensor.type().attr("__torch_dispatch__")));
}

}  // namespace

detail::HeldArrays find_held_arrays() {
  const Census census;
  const WithoutTorchFunction unobserved;
  detail::HeldArrays found;
  for (const nb::object& tensor : census.all_tensors) {
    if (found.is_any_graph_alive) break;
    unless_refused([&] { found.is_any_graph_alive = has_graph(tensor); });
  }
  for (const auto& entry : census.held) {
    const nb::handle array = entry.first;
    const bool is_tensor = is_of(array.ptr(), census.tensor_type);
    unless_refused([&] {
      if (is_tensor && !has_memory(array, census.tensor_type)) return;
      const nb::object address = is_tensor
                                     ? array.attr("data_ptr")()
                                     : nb::object(array.attr("__array_interface__")["data"][0]);
      found.arrays.push_back({.address = nb::cast<std::uintptr_t>(address),
                              .bytes = nb::cast<std::size_t>(array.attr("nbytes")),
                              .has_graph = is_tensor && has_graph(array),
                              .container = entry.second});
    });
  }
  return found;
}

}  // namespace tenure::python
