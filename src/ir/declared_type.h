#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tensor/element_type.h"

namespace ortolan::impl::ir {

struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;
  /// Of a dynamic axis of an input: the size that it nearly always has, and that the first plan therefore assumes.
  std::optional<int64_t> probable_size;
};

/// A type as a model declares it.
struct DeclaredType {
  enum class Kind : uint8_t { Unspecified, Tensor, Sequence, Map, Optional };

  Kind kind = Kind::Unspecified;
  /// Of a tensor's elements, or of a map's keys.
  ElementType element = ElementType::Undefined;
  /// Of a tensor whose rank is declared.
  std::optional<std::vector<DeclaredDim>> dims;
  /// What a sequence or an optional holds, or a map's values. Never null for those kinds.
  std::shared_ptr<const DeclaredType> item;
};

/// ONNX's spelling, such as "seq(tensor(float))".
std::string to_string(const DeclaredType& type);

/// Such as "[batch, 3, ?]".
std::string to_string(const std::vector<DeclaredDim>& dims);

}  // namespace ortolan::impl::ir
