#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

namespace ortolan::python {
namespace {

// On macOS they are distinct types.
static_assert(sizeof(npy_intp) == sizeof(int64_t));

constexpr int kTypeCount = static_cast<int>(ElementType::Float6E3M2) + 1;
constexpr int kFirstNarrowType = static_cast<int>(ElementType::BFloat16);
/// Up to this many bytes, a copy into NumPy's cache of small blocks is cheaper than an object that shares ownership.
constexpr size_t kSmallResult = 512;

template <class T = nb::object>
T checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal<T>(object);
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

/// Found on first use, so that ml_dtypes is imported only for a model that needs it.
PyArray_Descr* dtype_of(ElementType type) {
  static std::array<PyObject*, kTypeCount> dtypes{};
  PyObject*& dtype = dtypes[static_cast<size_t>(type)];
  if (dtype == nullptr) {
    dtype = nb::module_::import_("ortolan._types").attr("dtype_of")(name_of(type).c_str()).release().ptr();
  }
  return reinterpret_cast<PyArray_Descr*>(dtype);
}

ElementType element_type_of(const PyArray_Descr* dtype) {
  using enum ElementType;
  switch (dtype->type_num) {
    case NPY_BOOL: return Bool;
    case NPY_INT8: return Int8;
    case NPY_INT16: return Int16;
    case NPY_INT: return Int32;
    case NPY_LONG: return sizeof(long) == 4 ? Int32 : Int64;
    case NPY_LONGLONG: return Int64;
    case NPY_UINT8: return UInt8;
    case NPY_UINT16: return UInt16;
    case NPY_UINT: return UInt32;
    case NPY_ULONG: return sizeof(long) == 4 ? UInt32 : UInt64;
    case NPY_ULONGLONG: return UInt64;
    case NPY_HALF: return Float16;
    case NPY_FLOAT: return Float32;
    case NPY_DOUBLE: return Float64;
    case NPY_CFLOAT: return Complex64;
    case NPY_CDOUBLE: return Complex128;
    case NPY_OBJECT: return String;
    default: break;
  }
  for (int code = kFirstNarrowType; code < kTypeCount && PyTypeNum_ISUSERDEF(dtype->type_num); ++code) {
    if (dtype_of(static_cast<ElementType>(code))->type_num == dtype->type_num) return static_cast<ElementType>(code);
  }
  return Undefined;
}

List<int64_t> shape_of(PyArrayObject* array) {
  return std::span(reinterpret_cast<const int64_t*>(PyArray_DIMS(array)), PyArray_NDIM(array));
}

bool try_copy_strings(PyArrayObject* array, Value& value) {
  if (!PyArray_IS_C_CONTIGUOUS(array)) return false;
  value = Value::allocate(ElementType::String, shape_of(array));
  auto* const* item = static_cast<PyObject* const*>(PyArray_DATA(array));
  for (std::string& string : value.elements<std::string>()) {
    if (*item == nullptr || !from_text(*item++, string)) return false;
  }
  return true;
}

bool try_borrow_tensor(nb::handle object, ElementType expected, Value& value) {
  if (!PyArray_Check(object.ptr())) return false;
  PyArrayObject* array = as_array(object);
  const ElementType type = element_type_of(PyArray_DESCR(array));
  if (type == ElementType::Undefined || (type != expected && expected != ElementType::Undefined)) return false;
  if (!PyArray_ISBEHAVED_RO(array)) return false;
  if (type == ElementType::String) return try_copy_strings(array, value);

  std::array<int64_t, NPY_MAXDIMS> strides;
  const size_t rank = PyArray_IS_C_CONTIGUOUS(array) ? 0 : PyArray_NDIM(array);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t bytes = PyArray_STRIDES(array)[axis];
    if (bytes % PyArray_ITEMSIZE(array) != 0) return false;
    strides[axis] = bytes / PyArray_ITEMSIZE(array);
  }
  value = Value::view(type, PyArray_DATA(array), shape_of(array), std::span<const int64_t>(strides.data(), rank));
  return true;
}

/// Of the values that a type holds at its core.
ElementType innermost_element(const Type& type) { return type.item ? innermost_element(*type.item) : type.element; }

bool try_borrow_sequence(nb::handle object, const Type& item_type, Value& value, nb::object& keeper) {
  if (!PyList_Check(object.ptr())) return false;
  // A snapshot, since another thread may change the list during the call.
  const auto snapshot = checked<nb::tuple>(PyList_AsTuple(object.ptr()));
  std::vector<Value> items(snapshot.size());
  for (size_t i = 0; i < items.size(); ++i) {
    nb::object unused;
    if (!try_borrow(snapshot[i], item_type, items[i], unused)) return false;
  }
  ElementType type = items.empty() ? innermost_element(item_type) : items[0].type();
  if (type == ElementType::Undefined) type = ElementType::Float32;
  value = Value::sequence(type, items);
  keeper = snapshot;
  return true;
}

bool try_borrow_map(nb::handle object, const Type& type, Value& value) {
  if (!PyTuple_Check(object.ptr()) || PyTuple_Size(object.ptr()) != 2) return false;
  Value keys;
  Value values;
  if (!try_borrow_tensor(PyTuple_GetItem(object.ptr(), 0), type.element, keys) ||
      !try_borrow_tensor(PyTuple_GetItem(object.ptr(), 1), innermost_element(type), values)) {
    return false;
  }
  value = Value::map(keys, values);
  return true;
}

/// On `data`, or on memory of its own if that is null.
nb::object new_array(const Value& tensor, void* data, const int64_t* byte_strides = nullptr) {
  PyArray_Descr* dtype = dtype_of(tensor.type());
  Py_INCREF(reinterpret_cast<PyObject*>(dtype));
  const std::span<const int64_t> shape = tensor.shape();
  return checked(PyArray_NewFromDescr(
      &PyArray_Type, dtype, static_cast<int>(shape.size()), reinterpret_cast<const npy_intp*>(shape.data()),
      reinterpret_cast<const npy_intp*>(byte_strides), data, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object to_string_array(const Value& tensor) {
  nb::object array = new_array(tensor, nullptr);
  auto* item = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& string : tensor.elements<std::string>()) {
    Py_XDECREF(std::exchange(*item++, to_text(string).release().ptr()));
  }
  return array;
}

nb::object to_array(const Value& tensor) {
  if (tensor.type() == ElementType::String) return to_string_array(tensor);
  const size_t bytes = static_cast<size_t>(tensor.size()) * size_of(tensor.type());
  if (bytes <= kSmallResult) {
    nb::object array = new_array(tensor, nullptr);
    if (bytes > 0) std::memcpy(PyArray_DATA(as_array(array)), tensor.data(), bytes);
    return array;
  }
  return view_array(tensor);
}

/// An element of a vector as a Python scalar. The types of a classifier's results go without an array.
nb::object scalar_at(const Value& vector, int64_t index) {
  switch (vector.type()) {
    case ElementType::Float32: return checked(PyFloat_FromDouble(static_cast<const float*>(vector.data())[index]));
    case ElementType::Float64: return checked(PyFloat_FromDouble(static_cast<const double*>(vector.data())[index]));
    case ElementType::Int64: return checked(PyLong_FromLongLong(static_cast<const int64_t*>(vector.data())[index]));
    case ElementType::String: return to_text(static_cast<const std::string*>(vector.data())[index]);
    default: return to_array(vector).attr("item")(index);
  }
}

/// Makes dicts of maps. The rows of a classifier's result share their keys, which are converted and hashed only once.
class DictMaker {
 public:
  nb::object make(const Value& map) {
    if (source_ == nullptr || map.keys().data() != source_->data() || map.keys().size() != std::ssize(keys_)) {
      read_keys(map.keys());
    }
    nb::object dict = checked(PyDict_Copy(blank_.ptr()));
    const Value& values = map.values();
    for (int64_t i = 0; i < std::ssize(keys_); ++i) {
      if (PyDict_SetItem(dict.ptr(), keys_[i].ptr(), scalar_at(values, i).ptr()) != 0) throw nb::python_error();
    }
    return dict;
  }

 private:
  void read_keys(const Value& keys) {
    source_ = &keys;
    blank_ = nb::dict();
    keys_.clear();
    for (int64_t i = 0; i < keys.size(); ++i) blank_[keys_.emplace_back(scalar_at(keys, i))] = nb::none();
  }

  const Value* source_ = nullptr;
  std::vector<nb::object> keys_;
  nb::object blank_;
};

nb::object to_python(const Value& value, DictMaker& dicts) {
  switch (value.kind()) {
    case Value::Kind::Tensor: return to_array(value);
    case Value::Kind::Map: return dicts.make(value);
    case Value::Kind::None: return nb::none();
    default: return to_list(value.items());
  }
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::str to_text(std::string_view bytes) {
  return checked<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

bool from_text(nb::handle text, std::string& bytes) {
  if (PyBytes_Check(text.ptr())) {
    bytes.assign(PyBytes_AsString(text.ptr()), PyBytes_Size(text.ptr()));
    return true;
  }
  if (!PyUnicode_Check(text.ptr())) return false;
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    bytes.assign(utf8, size);
    return true;
  }
  PyErr_Clear();
  const nb::object encoded = nb::steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!encoded.is_valid()) PyErr_Clear();
  return encoded.is_valid() && from_text(encoded, bytes);
}

bool try_borrow(nb::handle object, const Type& type, Value& value, nb::object& keeper) {
  keeper = nb::borrow(object);
  switch (type.kind) {
    case Type::Kind::Tensor: return try_borrow_tensor(object, type.element, value);
    case Type::Kind::Optional: return try_borrow(object, *type.item, value, keeper);
    case Type::Kind::Sequence: return try_borrow_sequence(object, *type.item, value, keeper);
    case Type::Kind::Map: return try_borrow_map(object, type, value);
    default:
      return try_borrow_tensor(object, ElementType::Undefined, value) ||
             try_borrow_sequence(object, {.kind = Type::Kind::Tensor}, value, keeper) ||
             try_borrow_map(object, type, value);
  }
}

nb::object view_array(const Value& tensor) {
  std::array<int64_t, NPY_MAXDIMS> byte_strides;
  const auto element_size = static_cast<int64_t>(size_of(tensor.type()));
  std::ranges::transform(tensor.strides(), byte_strides.begin(), [&](int64_t stride) { return stride * element_size; });
  nb::object array = new_array(tensor, tensor.data(), tensor.is_contiguous() ? nullptr : byte_strides.data());
  nb::capsule base(new Value::Owner(tensor.owner()),
                   [](void* owner) noexcept { delete static_cast<Value::Owner*>(owner); });
  if (PyArray_SetBaseObject(as_array(array), base.release().ptr()) != 0) throw nb::python_error();
  return array;
}

nb::list to_list(std::span<const Value> values) {
  auto list = checked<nb::list>(PyList_New(std::ssize(values)));
  DictMaker dicts;
  for (Py_ssize_t i = 0; i < std::ssize(values); ++i)
    PyList_SetItem(list.ptr(), i, to_python(values[i], dicts).release().ptr());
  return list;
}

}  // namespace ortolan::python
