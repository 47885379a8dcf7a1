#include "dlpack.h"

#include "api/read_only.h"
#include "gil.h"
#include "ortolan/dlpack.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;

// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
constexpr const char* kUnused = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <class Managed>
nb::object import_tensor(nb::handle capsule, const char* used_name) {
  const Value value = from_dlpack(static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), kUnused<Managed>)));
  PyCapsule_SetName(capsule.ptr(), used_name);
  nb::object array = view_array(value);
  if (api::is_read_only(value)) array.attr("setflags")("write"_a = false);
  return array;
}

nb::object import_capsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kUnused<DLManagedTensor>) != 0)
    return import_tensor<DLManagedTensor>(capsule, "used_dltensor");
  if (PyCapsule_IsValid(capsule.ptr(), kUnused<DLManagedTensorVersioned>) != 0)
    return import_tensor<DLManagedTensorVersioned>(capsule, "used_dltensor_versioned");
  if (PyCapsule_CheckExact(capsule.ptr()))
    throw nb::value_error("the capsule holds no DLPack tensor, or it has been taken. Export the tensor again.");
  throw nb::type_error("the object is no DLPack tensor. Pass one that has __dlpack__, or the capsule that it gives.");
}

template <class Managed>
nb::object capsule_of(Managed* tensor) {
  const auto delete_if_unused = [](PyObject* capsule) noexcept {
    if (PyCapsule_IsValid(capsule, kUnused<Managed>) == 0) return;
    from_dlpack(static_cast<Managed*>(PyCapsule_GetPointer(capsule, kUnused<Managed>)));
  };
  PyObject* capsule = PyCapsule_New(tensor, kUnused<Managed>, delete_if_unused);
  if (capsule == nullptr) throw nb::python_error();
  return nb::steal(capsule);
}

/// For a consumer that may let go on any thread, even after Python has ended.
Value::Owner owner_of(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const WithGil locked;
            Py_DECREF(held);
          }};
}

nb::object export_array(nb::handle array, bool versioned) {
  Value view;
  nb::object keeper;
  if (!try_borrow(array, {.kind = Type::Kind::Tensor}, view, keeper)) {
    throw nb::buffer_error("the array is unaligned or byte-swapped. Export a copy of it.");
  }
  const Value tensor = Value::view(view.type(), view.data(), view.shape(), view.strides(), owner_of(keeper));
  return versioned ? capsule_of(to_dlpack(tensor)) : capsule_of(to_legacy_dlpack(tensor));
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("from_dlpack", import_capsule, "capsule"_a, "An array on the memory of a capsule, which it takes over.");
  module.def("to_dlpack", export_array, "array"_a, "versioned"_a, "A capsule on the memory of an array.");
}

}  // namespace ortolan::python
