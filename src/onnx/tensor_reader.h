#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "onnx/external_data.h"
#include "onnx/type_reader.h"
#include "weights/constant.h"

namespace ortolan::impl::onnx {

struct NamedConstant {
  /// A copy, since reading it in the file would map the pages of the tensor around it again.
  std::string name;
  /// Null for a tensor of a type that the `TypeReader` does not know.
  ConstantPtr constant;
};

/// Makes constants from a model's tensors. Those that the file holds in stored form are not copied.
class TensorReader {
 public:
  /// A model that came as bytes has no file.
  TensorReader(TypeReader& types, std::shared_ptr<const MappedFile> file, Origin origin)
      : types_(&types), file_(std::move(file)), external_(std::move(origin)) {}

  /// Reads a `TensorProto`.
  NamedConstant dense(std::string_view message);
  /// Reads a `SparseTensorProto`, and makes it dense.
  NamedConstant sparse(std::string_view message);

 private:
  struct Fields;

  ConstantPtr make_constant(const Fields& fields);

  TypeReader* types_;
  std::shared_ptr<const MappedFile> file_;
  ExternalData external_;
  int64_t sparse_bytes_ = 0;
};

}  // namespace ortolan::impl::onnx
