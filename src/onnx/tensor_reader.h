#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx/external_data.h"
#include "onnx/type_reader.h"
#include "weights/constant.h"

namespace ortolan::impl::onnx {

/// A tensor as the model's bytes hold it.
struct TensorProto {
  std::string_view name;
  std::vector<int64_t> dims;
  int64_t type_code = 0;
  bool is_external = false;
  std::vector<Entry> external;
  /// Raw bytes, floats and doubles are all in stored form. They come in one piece unless the writer did not pack them.
  std::vector<std::string_view> pieces;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
};

struct SparseTensorProto {
  TensorProto values;
  std::optional<TensorProto> indices;
  std::vector<int64_t> dims;
};

TensorProto parse_tensor(const Message& message);
SparseTensorProto parse_sparse_tensor(const Message& message);

struct NamedConstant {
  /// A copy, since reading it in the file would map the pages of the tensor around it again.
  std::string name;
  /// Null after a fault, and for a tensor of a type that the `TypeReader` does not know.
  ConstantPtr constant;
  /// What is wrong with the tensor. That is an error only if the model uses it.
  std::exception_ptr fault;
  /// As the model declares them, even for a tensor whose elements cannot be had.
  int64_t type_code = 0;
  std::vector<int64_t> dims;
};

/// Makes constants from a model's tensors. Those that the file holds in stored form are not copied.
class TensorReader {
 public:
  /// A model that came as bytes has no file.
  TensorReader(TypeReader& types, std::shared_ptr<const MappedFile> file, Origin origin)
      : types_(&types), file_(std::move(file)), external_(std::move(origin)) {}

  NamedConstant read(const TensorProto& tensor);
  /// Makes it dense.
  NamedConstant read(const SparseTensorProto& tensor);

 private:
  ConstantPtr make_constant(const TensorProto& tensor);
  ConstantPtr make_constant(const SparseTensorProto& tensor);

  TypeReader* types_;
  std::shared_ptr<const MappedFile> file_;
  ExternalData external_;
  int64_t sparse_bytes_ = 0;
};

}  // namespace ortolan::impl::onnx
