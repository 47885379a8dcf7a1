// A custom node's attributes, as its kernel and its shape rule read them.

#include <algorithm>

#include "kernel.h"
#include "table.h"

namespace ortolan::library {
namespace {

using Strings = std::vector<std::string>;

/// Kernels ask for optional attributes by trying, so this failure is an everyday one.
template <class T>
const T& attribute_of(const OrtKernelInfo& info, std::string_view name) {
  const T* value = info.node->attribute<T>(name);
  if (value == nullptr) fail(ORT_FAIL, "the node has no attribute '", name, "' of this type. Add it to the model.");
  return *value;
}

template <class T>
void get_array(const OrtKernelInfo& info, std::string_view name, T* buffer, size_t& length) {
  copy_out<T>(attribute_of<std::vector<T>>(info, name), buffer, length);
}

size_t get_strings(const OrtKernelInfo& info, std::string_view name, OrtAllocator* allocator, char*** array) {
  const auto& strings = attribute_of<Strings>(info, name);
  if (array != nullptr) {
    *array = allocate_strings(*required(allocator, "the allocator"), {strings.begin(), strings.end()});
  }
  return strings.size();
}

// An `OrtOpAttr` is an `Attribute`.
const Attribute& attribute_at(const OrtOpAttr* handle) {
  return *reinterpret_cast<const Attribute*>(required(handle, "the attribute"));
}

const OrtOpAttr* find_attribute(const OrtShapeInferContext& context, std::string_view name) {
  const std::vector<Attribute>& attributes = context.node->attributes;
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) invalid_argument("the node has no attribute '", name, "'. Add it to the model.");
  return reinterpret_cast<const OrtOpAttr*>(&*found);
}

OrtOpAttrType type_of(const OrtOpAttr* handle) {
  constexpr OrtOpAttrType kTypes[] = {ORT_OP_ATTR_INT,  ORT_OP_ATTR_FLOAT,  ORT_OP_ATTR_STRING, ORT_OP_ATTR_TENSOR,
                                      ORT_OP_ATTR_INTS, ORT_OP_ATTR_FLOATS, ORT_OP_ATTR_STRINGS};
  return kTypes[attribute_at(handle).value.index()];
}

/// The strings of a list each end in a null character, and a single one does not.
template <class T>
std::string bytes_of(const T& value) {
  if constexpr (std::is_same_v<T, Value>) {
    invalid_argument("the attribute is a tensor. Read it with KernelInfoGetAttribute_tensor.");
  } else if constexpr (std::is_same_v<T, Strings>) {
    std::string bytes;
    for (const std::string& text : value) bytes.append(text.c_str(), text.size() + 1);
    return bytes;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  } else {
    return {reinterpret_cast<const char*>(value.data()), std::span(value).size_bytes()};
  }
}

/// Unlike the other entries, it fails when it is only asked for the length.
void read_attribute(const OrtOpAttr* handle, OrtOpAttrType type, void* buffer, size_t room, size_t& length) {
  length = 0;
  const Attribute& attribute = attribute_at(handle);
  if (type != type_of(handle)) invalid_argument("'", attribute.name, "' has another type. Ask OpAttr_GetType for it.");
  const std::string bytes = std::visit([](const auto& value) { return bytes_of(value); }, attribute.value);
  length = bytes.size();
  if (room < length) invalid_argument("the buffer has ", room, " bytes. Give it ", length, ".");
  std::ranges::copy(bytes, array_of(static_cast<char*>(buffer), length, "the buffer").begin());
}

}  // namespace

void define_attributes(Table& table) {
  using Info = OrtKernelInfo;
  table.define<&OrtApi::KernelInfoGetAttribute_float>(attribute_of<float>);
  table.define<&OrtApi::KernelInfoGetAttribute_int64>(attribute_of<int64_t>);
  table.define<&OrtApi::KernelInfoGetAttribute_string>(
      [](const Info& info, std::string_view name, char* buffer, size_t& length) {
        copy_out(attribute_of<std::string>(info, name), buffer, length);
      });
  table.define<&OrtApi::KernelInfoGetAttribute_tensor>(
      [](const Info& info, std::string_view name, OrtAllocator& allocator) {
        return new OrtValue{copy_of(attribute_of<Value>(info, name), allocator)};
      });
  table.define<&OrtApi::KernelInfoGetAttributeArray_float>(get_array<float>);
  table.define<&OrtApi::KernelInfoGetAttributeArray_int64>(get_array<int64_t>);
  table.define<&LaterApi::KernelInfoGetAttributeArray_string>(get_strings);

  table.define<&OrtApi::ShapeInferContext_GetAttribute>(find_attribute);
  table.define<&OrtApi::OpAttr_GetName>([](const OrtOpAttr* handle) { return attribute_at(handle).name.c_str(); });
  table.define<&OrtApi::OpAttr_GetType>(type_of);
  table.define<&OrtApi::ReadOpAttr>(read_attribute);
}

}  // namespace ortolan::library
