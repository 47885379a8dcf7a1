#include "api/c/value.h"

#include <string>
#include <utility>
#include <vector>

#include "api/c/status.h"
#include "ortolan/dlpack.h"

using namespace ortolan;
using namespace ortolan::api::c;

namespace {

static_assert(static_cast<int>(Value::Kind::Map) == ORTOLAN_MAP, "the two lists of kinds are in one order");

ElementType element_type(OrtolanElementType code) {
  if (code <= ORTOLAN_UNDEFINED || code > UINT8_MAX) {
    refuse(std::to_string(code) + " is not an element type. Use a value of ONNX's TensorProto.DataType.");
  }
  return static_cast<ElementType>(code);
}

OrtolanContents contents_of(const Value& value) {
  OrtolanContents contents{static_cast<OrtolanKind>(value.kind()), static_cast<OrtolanElementType>(value.type())};
  if (value.kind() == Value::Kind::Sequence) contents.count = value.items().size();
  if (value.kind() == Value::Kind::Map) contents.count = value.keys().size();
  if (value.kind() == Value::Kind::Tensor) {
    contents.count = value.size();
    contents.rank = value.shape().size();
    contents.shape = value.shape().data();
    contents.strides = value.strides().data();
    contents.data = value.type() != ElementType::String ? value.data() : nullptr;
  }
  return contents;
}

void check_index(size_t index, size_t count, const char* things) {
  if (index < count) return;
  refuse("index " + std::to_string(index) + " is asked of a value with " + std::to_string(count) + " " + things +
         ". Use a smaller one.");
}

/// The handle is allocated first, so that nothing can fail once `make` has taken over a tensor.
template <class Make>
OrtolanStatus* give(OrtolanValue** handle, const Make& make) {
  return guarded([&] {
    required(handle, "value");
    *handle = new OrtolanValue(make());
  });
}

const Value& value_of(const OrtolanValue* handle, const char* parameter = "value") {
  return required(handle, parameter)->value;
}

}  // namespace

OrtolanValue::OrtolanValue(Value held) : value(std::move(held)), contents(contents_of(value)) {}

OrtolanStatus* ortolan_value_view(OrtolanElementType type, const void* data, size_t rank, const int64_t* shape,
                                  const int64_t* strides, OrtolanValue** value) {
  return give(value, [&] {
    if (type == ORTOLAN_STRING) refuse("strings cannot be viewed. Use ortolan_value_from_strings.");
    return Value::view(element_type(type), data, array(shape, rank, "shape"),
                       std::span(strides, strides != nullptr ? rank : 0));
  });
}

OrtolanStatus* ortolan_value_from_strings(const char* const* strings, const size_t* lengths, size_t rank,
                                          const int64_t* shape, OrtolanValue** value) {
  return give(value, [&] {
    Value tensor = Value::allocate(ElementType::String, array(shape, rank, "shape"));
    const std::span<std::string> elements = tensor.elements<std::string>();
    for (size_t i = 0; i < elements.size(); ++i) {
      if (lengths != nullptr && lengths[i] == 0) continue;
      const char* text = required(required(strings, "strings")[i], "strings[i]");
      elements[i] = lengths != nullptr ? std::string(text, lengths[i]) : std::string(text);
    }
    return tensor;
  });
}

OrtolanStatus* ortolan_value_sequence(OrtolanElementType type, size_t count, OrtolanValue* const* items,
                                      OrtolanValue** value) {
  return give(value, [&] {
    std::vector<Value> values;
    values.reserve(count);
    for (const OrtolanValue* item : array(items, count, "items")) values.push_back(value_of(item, "items[i]"));
    return Value::sequence(element_type(type), values);
  });
}

OrtolanStatus* ortolan_value_map(const OrtolanValue* keys, const OrtolanValue* values, OrtolanValue** value) {
  return give(value, [&] { return Value::map(value_of(keys, "keys"), value_of(values, "values")); });
}

void ortolan_value_free(OrtolanValue* value) { delete value; }

OrtolanStatus* ortolan_value_contents(const OrtolanValue* value, const OrtolanContents** contents) {
  return guarded([&] { *required(contents, "contents") = &required(value, "value")->contents; });
}

OrtolanStatus* ortolan_value_string(const OrtolanValue* value, size_t index, const char** string, size_t* length) {
  return guarded([&] {
    const std::span<const std::string> elements = value_of(value).elements<const std::string>();
    check_index(index, elements.size(), "strings");
    *required(string, "string") = elements[index].c_str();
    if (length != nullptr) *length = elements[index].size();
  });
}

OrtolanStatus* ortolan_value_item(const OrtolanValue* value, size_t index, OrtolanValue** item) {
  return guarded([&] {
    const Value& whole = value_of(value);
    const bool is_map = whole.kind() == Value::Kind::Map;
    check_index(index, is_map ? 2 : whole.items().size(), is_map ? "parts, its keys and its values" : "items");
    required(item, "item");
    *item = new OrtolanValue(!is_map ? whole.items()[index] : index == 0 ? whole.keys() : whole.values());
  });
}

OrtolanStatus* ortolan_value_from_dlpack(DLManagedTensorVersioned* tensor, OrtolanValue** value) {
  return give(value, [&] { return from_dlpack(tensor); });
}

OrtolanStatus* ortolan_value_from_legacy_dlpack(DLManagedTensor* tensor, OrtolanValue** value) {
  return give(value, [&] { return from_dlpack(tensor); });
}

OrtolanStatus* ortolan_value_to_dlpack(const OrtolanValue* value, DLManagedTensorVersioned** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    *tensor = to_dlpack(value_of(value));
  });
}

OrtolanStatus* ortolan_value_to_legacy_dlpack(const OrtolanValue* value, DLManagedTensor** tensor) {
  return guarded([&] {
    required(tensor, "tensor");
    *tensor = to_legacy_dlpack(value_of(value));
  });
}
