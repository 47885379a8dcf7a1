#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ortolan/element_type.h"

namespace ortolan {

/// One axis of a shape: a fixed size, a name, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

/// A type as a model declares it, or as a custom operator's shape rule sees it.
struct Type {
  enum class Kind : std::uint8_t { Unspecified, Tensor, Sequence, Map, Optional };

  Kind kind = Kind::Unspecified;
  /// ONNX's spelling, such as "seq(tensor(float))".
  std::string name;
  /// Of a tensor's elements, or of a map's keys.
  ElementType element = ElementType::Undefined;
  /// Of a tensor whose rank is known.
  std::optional<std::vector<Dimension>> shape;
  /// What a sequence or an optional holds, or a map's values.
  std::shared_ptr<const Type> item;
};

}  // namespace ortolan
