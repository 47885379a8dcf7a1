#include "onnx/type_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "onnx/load_limits.h"

namespace ortolan::impl::onnx {
namespace {

using Kind = ir::DeclaredType::Kind;

ir::DeclaredDim parse_dim(std::string_view message) {
  enum : uint8_t { Size = 1, Name = 2 };
  ir::DeclaredDim dim;
  for (FieldReader field(message); field.next();) {
    if (field.number() == Size) dim = dim_of_size(field.integer());
    if (field.number() == Name) dim = {.name = std::string(field.bytes())};
  }
  return dim;
}

void append_dims(std::string_view message, std::vector<ir::DeclaredDim>& dims) {
  enum : uint8_t { Dimension = 1 };
  for (FieldReader field(message); field.next();) {
    if (field.number() == Dimension) dims.push_back(parse_dim(field.bytes()));
  }
}

}  // namespace

ir::DeclaredDim dim_of_size(int64_t size) { return size >= 0 ? ir::DeclaredDim{size} : ir::DeclaredDim(); }

ElementType TypeReader::element_type(int64_t code) {
  const std::optional<ElementType> type = element_type_from_code(code);
  if (!type && code != 0) unknown_.insert(format("element type {}", code));
  return type.value_or(ElementType::Undefined);
}

ir::DeclaredType TypeReader::declared_type(const Message& message, int depth) {
  enum : uint8_t { Dense = 1, Sequence = 4, Map = 5, Opaque = 7, Sparse = 8, Optional = 9 };
  check_nesting(depth, "types");
  // These fields are a `oneof`, so each discards what another has given.
  uint64_t chosen = 0;
  Message contents;
  for (FieldReader field(message); field.next();) {
    if (std::ranges::count(std::array{Dense, Sequence, Map, Opaque, Sparse, Optional}, field.number()) == 0) continue;
    if (std::exchange(chosen, field.number()) != field.number()) contents = {};
    contents.merge(field.bytes());
  }
  switch (chosen) {
    case Dense:
    case Sparse: return tensor_type(contents);
    case Sequence: return container_type(Kind::Sequence, contents, depth);
    case Map: return container_type(Kind::Map, contents, depth);
    case Optional: return container_type(Kind::Optional, contents, depth);
    case Opaque: unknown_.insert("opaque"); return {};
    default: return {};
  }
}

ir::DeclaredType TypeReader::tensor_type(const Message& message) {
  enum : uint8_t { Element = 1, Sizes = 2 };
  ir::DeclaredType type{.kind = Kind::Tensor};
  for (FieldReader field(message); field.next();) {
    if (field.number() == Element) type.element = element_type(field.integer());
    if (field.number() == Sizes) append_dims(field.bytes(), type.dims ? *type.dims : type.dims.emplace());
  }
  return type;
}

ir::DeclaredType TypeReader::container_type(Kind kind, const Message& message, int depth) {
  enum : uint8_t { Item = 1, MapKey = 1, MapValue = 2 };
  const bool is_map = kind == Kind::Map;
  ir::DeclaredType type{.kind = kind};
  Message item;
  for (FieldReader field(message); field.next();) {
    if (field.number() == (is_map ? MapValue : Item)) item.merge(field.bytes());
    if (is_map && field.number() == MapKey) type.element = element_type(field.integer());
  }
  type.item = std::make_shared<const ir::DeclaredType>(declared_type(item, depth + 1));
  return type;
}

void TypeReader::check_all_known() const {
  if (unknown_.empty()) return;
  fail(ErrorCode::NotImplemented,
       "it uses types that Ortolan does not know: {}. Upgrade Ortolan, or export the model with older types.",
       join(unknown_));
}

}  // namespace ortolan::impl::onnx
