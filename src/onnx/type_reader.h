#pragma once

#include <set>
#include <string>

#include "ir/declared_type.h"
#include "onnx/wire.h"

namespace ortolan::impl::onnx {

/// A negative size, which several exporters write, is dynamic.
ir::DeclaredDim dim_of_size(int64_t size);

/// Reads types, and remembers those that Ortolan does not know, so that one error can list them all.
class TypeReader {
 public:
  /// `Undefined` for 0 and for an unknown code.
  ElementType element_type(int64_t code);
  /// Reads a `TypeProto`. A sparse tensor counts as a dense one.
  ir::DeclaredType declared_type(const Message& message, int depth = 0);

  void check_all_known() const;

 private:
  ir::DeclaredType tensor_type(const Message& message);
  ir::DeclaredType container_type(ir::DeclaredType::Kind kind, const Message& message, int depth);

  std::set<std::string> unknown_;
};

}  // namespace ortolan::impl::onnx
