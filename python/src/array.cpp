// Shapes, and Array with its DLPack exchange.

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <string_view>

#include "bindings.hpp"
#include "frameworks.hpp"

namespace tenure::python {
namespace {

using IntTuple = nb::typed<nb::tuple, int, nb::ellipsis>;

IntTuple to_tuple(Dims values) {
  return IntTuple(nb::tuple(nb::cast(Shape(values.begin(), values.end()))));
}

nb::dlpack::dtype to_dlpack(DataType type) {
  using Code = nb::dlpack::dtype_code;
  const Code code = type == DataType::Bool       ? Code::Bool
                    : type <= DataType::Int64    ? Code::Int
                    : type <= DataType::UInt64   ? Code::UInt
                    : type == DataType::BFloat16 ? Code::Bfloat
                                                 : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * element_size(type)), 1};
}

DataType from_dlpack(nb::dlpack::dtype dtype) {
  for (const DataType type : enum_values<DataType>()) {
    if (type <= DataType::Float64 && to_dlpack(type) == dtype) return type;
  }
  throw nb::buffer_error(
      "an Array has no such data type; convert it to a bool, an integer or a real of 16, 32 or "
      "64 bits");
}

Array import_array(nb::handle source) {
  using Tensor = nb::ndarray<nb::device::cpu>;
  auto tensor = std::make_shared<Tensor>();
  if (!nb::hasattr(source, "__dlpack__")) {
    throw nb::type_error("the source has no __dlpack__; pass a tensor or an array");
  }
  if (!nb::try_cast(source, *tensor, false)) {
    throw nb::buffer_error(
        "the source cannot be shared, because it is read-only, not on the CPU or of a type that "
        "DLPack lacks; pass a writable copy on the CPU");
  }
  return Array::wrap(tensor->data(), std::span(tensor->shape_ptr(), tensor->ndim()),
                     std::span(tensor->stride_ptr(), tensor->ndim()), from_dlpack(tensor->dtype()),
                     tensor);
}

using IntPair = std::optional<std::pair<int, int>>;

/// Calls `make` in the workspace that serves this thread, and without the GIL if it may wait.
template <class Make>
Array make_array(Make make, bool involves_a_device = false) {
  const Scope served = borrow_process_workspace();
  const WithoutGil others_run(involves_a_device || may_wait(Workspace::current()));
  return make();
}

Array copy_to(const Array& self, Context context) {
  return make_array([&] { return self.to(context); },
                    may_wait(self.context()) || may_wait(context));
}

Array copy_on_its_context(const Array& self) {
  const Workspace* const current = Workspace::current();
  const bool is_elsewhere =
      current != nullptr && current->configuration().context != self.context();
  const Scope outside = is_elsewhere ? scope_out() : Scope();
  return self.dup();
}

std::pair<int, int> dlpack_device(const Array& self) {
  if (self.context().type() != DeviceType::Gpu) return {nb::device::cpu::value, 0};
  return {nb::device::cuda::value, self.context().device_id()};
}

/// None and 1 are the legacy default stream, and with -1 the consumer does the ordering.
void share_with_consumer(const Array& array, std::optional<std::intptr_t> stream) {
  if (array.context().type() != DeviceType::Gpu || stream == -1) return;
  if (stream && *stream <= 0) {
    throw nb::value_error(
        "DLPack gives this `stream` no meaning on CUDA; pass 1 for the default one");
  }
  array.share_with(Stream(reinterpret_cast<CUstream_st*>(stream.value_or(0))));
}

/// Tells the consumer that it alone holds the elements. A capsule from before DLPack 1 has no
/// flags.
void mark_as_copied(const nb::capsule& capsule) {
  // The start of DLPack's DLManagedTensorVersioned, which is the same in all versions 1.x.
  struct Header {
    std::uint32_t major_version;
    std::uint32_t minor_version;
    void* manager;
    void (*deleter)(Header*);
    std::uint64_t flags;
  };
  constexpr std::uint64_t kIsCopied = 1U << 1;
  if (std::string_view(capsule.name()) != "dltensor_versioned") return;
  static_cast<Header*>(capsule.data())->flags |= kIsCopied;
}

nb::object export_array(const Array& self, std::optional<std::intptr_t> stream, IntPair max_version,
                        IntPair dl_device, std::optional<bool> copy) {
  const bool comes_to_host = self.context().type() == DeviceType::Gpu && copy.value_or(true) &&
                             dl_device == std::pair(nb::device::cpu::value, 0);
  const bool is_copy = comes_to_host || copy.value_or(false);
  const Array array =
      comes_to_host ? copy_to(self, Context())
      : is_copy ? make_array([&] { return copy_on_its_context(self); }, may_wait(self.context()))
                : self;
  share_with_consumer(array, stream);
  const auto [device_type, device_id] = dlpack_device(array);
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  nb::ndarray<nb::array_api> tensor(array.data(), shape.size(), shape.data(), nb::cast(array),
                                    array.strides().data(), to_dlpack(array.data_type()),
                                    device_type, device_id);
  nb::object capsule = tensor.cast().attr("__dlpack__")(nb::arg("max_version") = max_version,
                                                        nb::arg("dl_device") = dl_device);
  if (is_copy) mark_as_copied(nb::borrow<nb::capsule>(capsule));
  return capsule;
}

/// The properties that ShapeInfo and Array share.
template <class T>
void bind_layout(nb::class_<T>& bound) {
  bound
      .def_prop_ro(
          "shape", [](const T& self) { return to_tuple(self.shape()); }, "The extent of each axis.")
      .def_prop_ro(
          "strides", [](const T& self) { return to_tuple(self.strides()); },
          "In elements, not bytes.")
      .def_prop_ro("size", &T::size, "The number of elements.")
      .def_prop_ro("data_type", &T::data_type, "The type of the elements.")
      .def_prop_ro("order", &T::order, "'c' (the last axis varies fastest) or 'f'.");
}

void bind_shapes(nb::module_& module) {
  nb::class_<ShapeInfo> info(module, "ShapeInfo", "An immutable layout.");
  bind_layout(info);
  info.def_prop_ro(
          "words", [](const ShapeInfo& self) { return to_tuple(self.words()); },
          "ND4J's form: rank, shape, strides, extras, element-wise stride and order.")
      .def("__eq__", &ShapeInfo::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const ShapeInfo& self) { return nb::hash(to_tuple(self.words())); })
      .def("__repr__", [](const ShapeInfo& self) { return to_string(self); });

  using Provider = ShapeInfoProvider;
  const char* const create = "create_shape_information";
  const auto shape = nb::arg("shape");
  const auto strides = nb::arg("strides");
  const auto step = nb::arg("element_wise_stride");
  const auto order = nb::arg("order");
  const auto type = nb::arg("data_type");
  nb::class_<Provider>(module, "ShapeInfoProvider", "Makes ShapeInfos, and caches them.")
      .def(nb::init<std::size_t>(), nb::arg("max_cached_bytes") = Provider::kDefaultMaxBytes)
      .def(
          create,
          [](Provider& self, const Shape& extents, DataType data_type) {
            return self.create_shape_information(extents, data_type);
          },
          shape, type, "A packed layout in 'c' order.")
      .def(
          create,
          [](Provider& self, const Shape& extents, char in_order, DataType data_type) {
            return self.create_shape_information(extents, in_order, data_type);
          },
          shape, order, type, "A packed layout in the given order.")
      .def(
          create,
          [](Provider& self, const Shape& extents, const Shape& steps, std::int64_t one_step,
             char in_order, DataType data_type, bool empty) {
            return self.create_shape_information(extents, steps, one_step, in_order, data_type,
                                                 empty);
          },
          shape, strides, step, order, type, nb::arg("empty"), "Any layout.")
      .def(
          create,
          [](Provider& self, const Shape& extents, const Shape& steps, std::int64_t one_step,
             char in_order, std::int64_t extras) {
            return self.create_shape_information(extents, steps, one_step, in_order, extras);
          },
          shape, strides, step, order, nb::arg("extras"),
          "Any layout, with the type and the flags as ND4J's bits.")
      .def("cached_bytes", &Provider::cached_bytes, "The heap bytes that the cache holds.")
      .def("purge_cache", &Provider::purge_cache, "Empties the cache. Shapes in use stay valid.");
}

}  // namespace

void bind_arrays(nb::module_& module) {
  bind_enum<DataType>(module, "DataType", "The type of an array's elements.");
  bind_shapes(module);

  nb::class_<Array> bound(module, "Array",
                          "A typed, shaped handle on memory. It does no arithmetic: share it\n"
                          "with `numpy.from_dlpack` or `torch.from_dlpack`, which do not copy.");
  bind_layout(bound);
  bound
      .def_static(
          "empty",
          [](const Shape& shape, DataType type, char order) {
            return make_array([&] { return Array::empty(shape, type, order); });
          },
          nb::arg("shape"), nb::arg("data_type"), nb::arg("order") = 'c',
          "Uninitialised elements from the current workspace or, with none, from the heap.")
      .def_static(
          "zeros",
          [](const Shape& shape, DataType type, char order) {
            return make_array([&] { return Array::zeros(shape, type, order); });
          },
          nb::arg("shape"), nb::arg("data_type"), nb::arg("order") = 'c',
          "The same as `empty`, filled with zeros.")
      .def_static("from_dlpack", &import_array, nb::arg("source"),
                  "Shares the elements of a writable tensor or array on the CPU.")
      .def("__dlpack__", &export_array, nb::kw_only(), nb::arg("stream") = nb::none(),
           nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(),
           nb::arg("copy") = nb::none())
      .def("__dlpack_device__", &dlpack_device)
      .def_prop_ro("size_bytes", &Array::size_bytes, "The bytes of all its elements.")
      .def_prop_ro("context", &Array::context, "The device that holds the elements.")
      .def_prop_ro("is_attached", &Array::is_attached, "Whether they came from a workspace.")
      .def(
          "dup",
          [](const Array& self) {
            return make_array([&] { return self.dup(); }, may_wait(self.context()));
          },
          "A contiguous copy in the current workspace.")
      .def("to", &copy_to, nb::arg("context"),
           "The same elements if they are on that context, and otherwise a copy there.")
      .def(
          "detach",
          [](const Array& self) {
            const WithoutGil others_run(may_wait(self.context()));
            return self.detach();
          },
          "A copy on the heap, or the same elements if they are in no workspace.")
      .def("__repr__", [](const Array& self) { return "Array " + to_string(self.shape_info()); });
}

}  // namespace tenure::python
