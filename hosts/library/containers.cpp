// Sequences, maps and optionals.

#include <algorithm>
#include <numeric>
#include <vector>

#include "api/unaligned.h"
#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

void copy_elements(const Value& from, size_t from_index, const Value& to, size_t to_index, size_t count) {
  if (from.type() == ElementType::String) {
    std::copy_n(from.elements<std::string>().data() + from_index, count, to.elements<std::string>().data() + to_index);
  } else {
    const size_t size = size_of(from.type());
    std::copy_n(static_cast<const char*>(from.data()) + from_index * size, count * size,
                static_cast<char*>(to.data()) + to_index * size);
  }
}

template <class Key>
std::vector<size_t> sorted_positions(std::span<Key> keys) {
  std::vector<size_t> positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  const auto key_at = [&](size_t position) -> const Key& { return keys[position]; };
  std::ranges::stable_sort(positions, {}, key_at);
  positions.erase(std::ranges::unique(positions, {}, key_at).begin(), positions.end());
  return positions;
}

/// Programs count on ONNX Runtime's order, which is that of the keys and not that of the model's labels.
/// Of a key that repeats, the first counts.
std::vector<size_t> order_of(const Value& keys) {
  return keys.type() == ElementType::String ? sorted_positions(keys.elements<std::string>())
                                            : sorted_positions(keys.elements<int64_t>());
}

Value gather(const Value& from, const std::vector<size_t>& positions, OrtAllocator& allocator) {
  Value to = allocate_tensor(allocator, from.type(), {std::ssize(positions)});
  for (size_t i = 0; i < positions.size(); ++i) copy_elements(from, positions[i], to, i, 1);
  return to;
}

ONNXType kind_of(const OrtValue& value) {
  switch (value.held.kind()) {
    case Value::Kind::Tensor: return ONNX_TYPE_TENSOR;
    case Value::Kind::Sequence: return ONNX_TYPE_SEQUENCE;
    case Value::Kind::Map: return ONNX_TYPE_MAP;
    default: return ONNX_TYPE_UNKNOWN;
  }
}

/// The parts of a map are its keys and its values.
size_t part_count(const OrtValue& value) {
  if (kind_of(value) == ONNX_TYPE_MAP) return 2;
  if (kind_of(value) == ONNX_TYPE_SEQUENCE) return value.held.items().size();
  fail(ORT_FAIL, "the value is neither a sequence nor a map. Check GetValueType first.");
}

OrtValue* new_part(const OrtValue& value, int index, OrtAllocator& allocator) {
  if (const size_t count = part_count(value); index < 0 || std::cmp_greater_equal(index, count)) {
    fail(ORT_FAIL, "part ", index, " is asked for, but the value has ", count, ". Check GetValueCount first.");
  }
  const Value& whole = value.held;
  if (whole.kind() == Value::Kind::Map) {
    return new OrtValue{gather(index == 0 ? whole.keys() : whole.values(), order_of(whole.keys()), allocator)};
  }
  // Nobody can write to a map, so it needs no copy.
  const Value& item = whole.items()[index];
  return new OrtValue{item.kind() == Value::Kind::Map ? item : copy_of(item, allocator)};
}

Value make_map(std::span<const Value> parts) {
  if (parts.size() != 2) fail(ORT_FAIL, "a map is given ", parts.size(), " parts. Give its keys and its values.");
  const Value given = Value::map(parts[0], parts[1]);
  if (parts[0].type() != ElementType::String && parts[0].type() != ElementType::Int64) {
    fail(ORT_FAIL, "a map has keys of type ", name_of(parts[0].type()), ". Use int64 or string.");
  }
  const std::vector<size_t> order = order_of(given.keys());
  return Value::map(gather(given.keys(), order, default_allocator()),
                    gather(given.values(), order, default_allocator()));
}

/// As in ONNX Runtime, a sequence shares its tensors' elements (if they are aligned), and a map copies them.
OrtValue* new_container(const OrtValue* const* values, size_t count, ONNXType kind) {
  if (count == 0) fail(ORT_FAIL, "no values are given, so the container would have no type. Give at least one.");
  std::vector<Value> parts;
  for (const OrtValue* value : array_of(values, count, "the array of values")) {
    parts.push_back(api::aligned(required(value, "a value")->held));
  }
  if (kind == ONNX_TYPE_MAP) return new OrtValue{make_map(parts)};
  if (kind == ONNX_TYPE_SEQUENCE) return new OrtValue{Value::sequence(parts[0].type(), parts)};
  fail(ORT_FAIL, "the type asked for is ", static_cast<int>(kind), ". Give ONNX_TYPE_SEQUENCE or ONNX_TYPE_MAP.");
}

}  // namespace

Value copy_of(const Value& tensor, OrtAllocator& allocator) {
  check_whole_bytes(tensor.type());
  Value copy = allocate_tensor(allocator, tensor.type(), tensor.shape());
  copy_elements(tensor, 0, copy, 0, tensor.size());
  return copy;
}

void define_containers(Table& table) {
  table.define<&OrtApi::CreateValue>(new_container);
  table.define<&OrtApi::GetValueType>(kind_of);
  table.define<&OrtApi::GetValueCount>(part_count);
  table.define<&OrtApi::GetValue>(new_part);
  table.define<&OrtApi::HasValue>([](const OrtValue& value) { return !value.held.is_none(); });
}

}  // namespace ortolan::library
