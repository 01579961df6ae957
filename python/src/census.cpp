#include "census.hpp"

#include <algorithm>
#include <exception>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "bindings.hpp"
#include "variables.h"

namespace tenure::python {
namespace {

using Container = detail::HeldArray::Container;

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

/// Calls `visit` with each object that `traverse`, a walk in the garbage collector's style, offers.
template <class Traverse, class Visit>
void for_each_offered(Traverse traverse, Visit visit) {
  struct Walk {
    Visit& visit;
    std::exception_ptr error = nullptr;  // it must not pass through the interpreter
  } walk{visit};
  const auto call = [](PyObject* object, void* context) noexcept {
    Walk& state = *static_cast<Walk*>(context);
    try {
      state.visit(object);
    } catch (...) {
      state.error = std::current_exception();
    }
    return state.error ? 1 : 0;
  };
  traverse(call, &walk);
  if (walk.error) std::rethrow_exception(walk.error);
}

template <class Visit>
void for_each_referent(PyObject* object, Visit visit) {
  for_each_offered(
      [object](visitproc call, void* walk) { Py_TYPE(object)->tp_traverse(object, call, walk); },
      visit);
}

/// No Python code runs while it holds the list of all objects: another thread that is building a
/// tuple would fail at the sight of an extra reference.
class Census {
 public:
  std::vector<CountedArray> take() && {
    const nb::object tracked = nb::module_::import_("gc").attr("get_objects")();
    PyObject** const first = PySequence_Fast_ITEMS(tracked.ptr());
    objects_.assign(first, first + PyList_GET_SIZE(tracked.ptr()));
    for_each_offered(tenure_walk_variables, [&](PyObject* value) { follow(value, nullptr); });
    find_arrays();
    for (const auto& [container, kind] : telling_containers_) pass_down(container, kind, 1);
    for (const auto& [array, owner] : references_) count(array, kind_around(owner));
    return std::move(counted_);
  }

 private:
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
        if (is_of(object, tensor_type_)) count(object, Container::None);
        if (const auto kind = kind_of(object)) telling_containers_.emplace_back(object, *kind);
        for_each_referent(object, [&](PyObject* referent) {
          __builtin_prefetch(referent);
          references.emplace_back(referent, object);
        });
      }
      for (const auto& [referent, owner] : references) follow(referent, owner);
    }
  }

  /// The owner is null for a variable of a running function.
  void follow(PyObject* referent, PyObject* owner) {
    // The collector does not list one of these if it has only arrays and numbers in it.
    if ((PyTuple_CheckExact(referent) || PyDict_CheckExact(referent)) &&
        PyObject_GC_IsTracked(referent) == 0 && untracked_.insert(referent).second) {
      objects_.push_back(referent);
    }
    // One of a list of dictionaries is a record, whatever its keys, as a `state_dict` is.
    if (owner != nullptr && PyList_Check(owner) && PyDict_Check(referent) && kind_of(referent)) {
      records_.insert(referent);
    }
    if (is_of(referent, tensor_type_) || is_of(referent, array_type_)) {
      references_.emplace_back(referent, owner);
      inherited_.try_emplace(owner);
    }
  }

  /// An array may be wrapped, as in a pair, so its owner takes the kind of the container around it.
  /// A bound reaches deeper, but only through objects that nothing else refers to.
  void pass_down(PyObject* container, Container kind, int depth) {
    constexpr int kMostDepthOfBound = 4;
    if (records_.contains(container)) return;
    for_each_referent(container, [&](PyObject* part) {
      if (const auto found = inherited_.find(part); found != inherited_.end()) {
        found->second = std::max(found->second.value_or(kind), kind);
      }
      if (kind != Container::Bounded || depth == kMostDepthOfBound) return;
      const bool is_listed = PyObject_GC_IsTracked(part) != 0;  // which adds a reference
      if ((is_listed || untracked_.contains(part)) && Py_REFCNT(part) == (is_listed ? 2 : 1)) {
        pass_down(part, kind, depth + 1);
      }
    });
  }

  /// Nothing for a container that says nothing about why it holds what it does.
  [[nodiscard]] std::optional<Container> kind_of(PyObject* object) const {
    // The keys of a record or a namespace are names from the code, which Python interns.
    if (PyObject* const key = first_key_of(object)) {
      if (!PyUnicode_Check(key) || PyUnicode_CHECK_INTERNED(key) == 0) return Container::Mapping;
    }
    // An `lru_cache` without a bound keeps its results in a dictionary instead.
    if (Py_TYPE(object)->tp_name == std::string_view("functools._lru_cache_wrapper") ||
        (is_of(object, deque_type_) && has_maxlen(object))) {
      return Container::Bounded;
    }
    // What a budget keeps for backward belongs to the graph.
    return is_of(object, saved_type_) ? std::optional(Container::None) : std::nullopt;
  }

  /// It asks the base class, because a subclass could answer with Python code.
  [[nodiscard]] bool has_maxlen(PyObject* deque) const {
    const nb::object bound =
        nb::steal(Py_TYPE(maxlen_.ptr())->tp_descr_get(maxlen_.ptr(), deque, nullptr));
    if (!bound) throw nb::python_error();
    return !bound.is_none();
  }

  [[nodiscard]] Container kind_around(PyObject* owner) const {
    if (owner == nullptr || is_module_namespace(owner)) return Container::Variable;
    const std::optional<Container> inherited = inherited_.at(owner);
    const std::optional<Container> own = records_.contains(owner) ? std::nullopt : kind_of(owner);
    return own.value_or(inherited.value_or(Container::Other));
  }

  void count(PyObject* array, Container kind) {
    const auto [entry, is_new] = places_.try_emplace(array, counted_.size());
    if (is_new) counted_.push_back({nb::borrow(array), is_of(array, tensor_type_), kind});
    counted_[entry->second].container = std::max(counted_[entry->second].container, kind);
  }

  const nb::object tensor_type_ = attribute_if_imported("torch", "Tensor");
  const nb::object array_type_ = attribute_if_imported("numpy", "ndarray");
  const nb::object saved_type_ = attribute_if_imported("tenure._saved_tensors", "Saved");
  const nb::object deque_type_ = nb::module_::import_("_collections").attr("deque");
  const nb::object maxlen_ = deque_type_.attr("maxlen");

  std::vector<CountedArray> counted_;
  std::unordered_map<PyObject*, std::size_t> places_;  // in counted_

  std::vector<PyObject*> objects_;
  std::unordered_set<PyObject*> untracked_;
  std::unordered_set<PyObject*> records_;
  std::vector<std::pair<PyObject*, Container>> telling_containers_;
  std::vector<std::pair<PyObject*, PyObject*>> references_;            // an array, and its owner
  std::unordered_map<PyObject*, std::optional<Container>> inherited_;  // by each owner
};

}  // namespace

nb::object attribute_if_imported(const char* module, const char* name) {
  const nb::handle imported = PyDict_GetItemString(PyImport_GetModuleDict(), module);
  return imported && nb::hasattr(imported, name) ? nb::object(imported.attr(name)) : nb::object();
}

std::vector<CountedArray> take_census() { return Census().take(); }

}  // namespace tenure::python
