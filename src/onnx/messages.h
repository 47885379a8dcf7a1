#pragma once

// ONNX's messages, as far as running a model needs them. Names are views of the model's bytes, and not yet resolved.

#include <exception>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/model.h"
#include "onnx/tensor_reader.h"

namespace ortolan::impl::onnx {

struct GraphProto;

inline constexpr int kNewestIrVersion = 14;
inline constexpr int kNewestMlOpset = 5;

/// The imported version of each domain.
using Opsets = std::unordered_map<std::string_view, int>;

/// Of two imports of one domain, the higher counts.
void import_opset(Opsets& opsets, std::string_view domain, int64_t version);

/// The values of `AttributeProto.type` that some operator takes.
// clang-format off
enum class AttributeType : int64_t { Undefined = 0, Float = 1, Int = 2, String = 3, Tensor = 4, Graph = 5, Floats = 6,
                                     Ints = 7, Strings = 8, SparseTensor = 11, TypeProto = 13 };
// clang-format on

[[noreturn]] void fail_attribute_type(std::string_view name, AttributeType type);

/// Has a value, a graph, a reference or a fault.
struct AttributeProto {
  std::string_view name;
  std::optional<ir::Attribute> value;
  std::unique_ptr<GraphProto> graph;
  /// Inside a function: the attribute of the call that this one stands for.
  std::string_view reference;
  /// The size of a string or a list, which a copy of the node may not be able to share.
  size_t plain_bytes = 0;
  /// What is wrong with its tensor.
  std::exception_ptr fault;

  void set(ir::AttributeValue given) { value.emplace(std::string(name), std::move(given)); }
  void set(const NamedConstant& tensor);
};

struct NodeProto {
  std::string_view name;
  std::string_view type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
  /// Empty, or one for each output.
  std::vector<ir::DeclaredType> declared_outputs;
};

struct ValueInfoProto {
  std::string_view name;
  ir::DeclaredType type;
};

struct GraphProto {
  std::string_view name;
  std::string_view description;
  std::vector<NodeProto> nodes;
  std::vector<NamedConstant> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  ir::Metadata metadata;
};

/// A model that came as bytes has no file.
ModelProto parse_model(const Stored& model, Origin origin, bool reads_value_info);

}  // namespace ortolan::impl::onnx
