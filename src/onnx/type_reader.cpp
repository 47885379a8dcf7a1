#include "onnx/type_reader.h"

#include "base/error.h"
#include "onnx/load_limits.h"
#include "onnx/wire.h"

namespace ortolan::impl::onnx {
namespace {

using Kind = ir::DeclaredType::Kind;

ir::DeclaredDim parse_dim(std::string_view message) {
  enum : uint8_t { Size = 1, Name = 2 };
  ir::DeclaredDim dim;
  for (FieldReader field(message); field.next();) {
    // Several exporters write -1 for a dynamic size.
    if (field.number() == Size && field.integer() >= 0) dim.size = field.integer();
    if (field.number() == Name) dim.name = field.bytes();
  }
  return dim;
}

std::vector<ir::DeclaredDim> parse_dims(std::string_view message) {
  enum : uint8_t { Dimension = 1 };
  std::vector<ir::DeclaredDim> dims;
  for (FieldReader field(message); field.next();) {
    if (field.number() == Dimension) dims.push_back(parse_dim(field.bytes()));
  }
  return dims;
}

}  // namespace

ElementType TypeReader::element_type(int64_t code) {
  const std::optional<ElementType> type = element_type_from_code(code);
  if (!type && code != 0) unknown_.insert(format("element type {}", code));
  return type.value_or(ElementType::Undefined);
}

ir::DeclaredType TypeReader::declared_type(std::string_view message, int depth) {
  enum : uint8_t { Dense = 1, Sequence = 4, Map = 5, Opaque = 7, Sparse = 8, Optional = 9 };
  if (depth > kMaxNesting) {
    fail(ErrorCode::NotImplemented, "a type is nested more than {} deep, which is Ortolan's limit. Flatten it.",
         kMaxNesting);
  }
  ir::DeclaredType type;
  for (FieldReader field(message); field.next();) {
    switch (field.number()) {
      case Dense:
      case Sparse: type = tensor_type(field.bytes()); break;
      case Sequence: type = container_type(Kind::Sequence, field.bytes(), depth); break;
      case Map: type = container_type(Kind::Map, field.bytes(), depth); break;
      case Optional: type = container_type(Kind::Optional, field.bytes(), depth); break;
      case Opaque: unknown_.insert("opaque"); break;
      default: break;
    }
  }
  return type;
}

ir::DeclaredType TypeReader::tensor_type(std::string_view message) {
  enum : uint8_t { Element = 1, Sizes = 2 };
  ir::DeclaredType type{.kind = Kind::Tensor};
  for (FieldReader field(message); field.next();) {
    if (field.number() == Element) type.element = element_type(field.integer());
    if (field.number() == Sizes) type.dims = parse_dims(field.bytes());
  }
  return type;
}

ir::DeclaredType TypeReader::container_type(Kind kind, std::string_view message, int depth) {
  enum : uint8_t { Item = 1, MapKey = 1, MapValue = 2 };
  const bool is_map = kind == Kind::Map;
  ir::DeclaredType type{.kind = kind};
  std::string_view item;
  for (FieldReader field(message); field.next();) {
    if (field.number() == (is_map ? MapValue : Item)) item = field.bytes();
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
