#pragma once

#include <set>
#include <string>
#include <string_view>

#include "ir/declared_type.h"

namespace ortolan::impl::onnx {

/// Reads types, and remembers those that Ortolan does not know, so that one error can list them all.
class TypeReader {
 public:
  /// `Undefined` for 0 and for an unknown code.
  ElementType element_type(int64_t code);
  /// Reads a `TypeProto`. A sparse tensor counts as a dense one.
  ir::DeclaredType declared_type(std::string_view message, int depth = 0);

  void check_all_known() const;

 private:
  ir::DeclaredType tensor_type(std::string_view message);
  ir::DeclaredType container_type(ir::DeclaredType::Kind kind, std::string_view message, int depth);

  std::set<std::string> unknown_;
};

}  // namespace ortolan::impl::onnx
