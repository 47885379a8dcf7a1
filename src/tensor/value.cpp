#include "tensor/value.h"

#include <utility>

#include "memory/buffer.h"

namespace ortolan::impl {

std::string to_string(ValueKind kind) {
  switch (kind) {
    case ValueKind::Tensor: return "a tensor";
    case ValueKind::Sequence: return "a sequence";
    case ValueKind::Map: return "a map";
    default: return "an empty optional";
  }
}

Value::Value(ValueKind kind, ElementType type, std::vector<Value> items) : kind_(kind) {
  const size_t bytes = items.size() * sizeof(Value);
  const auto shared = std::make_shared<const std::pair<MemoryCharge, std::vector<Value>>>(bytes, std::move(items));
  tensor_ = Tensor(type, {0}, &shared->second, shared);
}

Value Value::sequence(ElementType type, std::vector<Value> items) {
  return {ValueKind::Sequence, type, std::move(items)};
}

Value Value::map(Tensor keys, Tensor values) {
  const ElementType type = values.type();
  return {ValueKind::Map, type, {std::move(keys), std::move(values)}};
}

void Value::reset() {
  kind_ = ValueKind::None;
  if (tensor_.owner()) tensor_ = Tensor();
}

}  // namespace ortolan::impl
