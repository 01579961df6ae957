#include "held_arrays.hpp"

#include "bindings.hpp"
#include "census.hpp"

namespace tenure::python {
namespace {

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

/// A class with its own dispatch, such as a fake tensor's, has no memory of its own.
bool has_memory(nb::handle tensor) {
  const nb::object plain = attribute_if_imported("torch", "Tensor").attr("__torch_dispatch__");
  return plain.is(nb::object(tensor.type().attr("__torch_dispatch__")));
}

detail::HeldArray describe_array(const CountedArray& counted) {
  const nb::handle array = counted.array;
  const nb::object address = counted.is_tensor
                                 ? array.attr("data_ptr")()
                                 : nb::object(array.attr("__array_interface__")["data"][0]);
  return {.address = nb::cast<std::uintptr_t>(address),
          .bytes = nb::cast<std::size_t>(array.attr("nbytes")),
          .has_graph = counted.is_tensor && !nb::cast<bool>(array.attr("is_leaf")),
          .container = counted.container};
}

}  // namespace

std::vector<detail::HeldArray> find_held_arrays() {
  const std::vector<CountedArray> census = take_census();
  const WithoutTorchFunction unobserved;
  std::vector<detail::HeldArray> found;
  for (const CountedArray& counted : census) {
    unless_refused([&] {
      if (!counted.is_tensor || has_memory(counted.array)) found.push_back(describe_array(counted));
    });
  }
  return found;
}

}  // namespace tenure::python
