#include "onnx/messages.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.h"
#include "onnx/load_limits.h"
#include "onnx/wire.h"

namespace ortolan::impl::onnx {
namespace {

void add_opset(std::string_view message, Opsets& opsets) {
  enum : uint8_t { Domain = 1, Version = 2 };
  std::string_view domain;
  int64_t version = 0;
  for (FieldReader field(message); field.next();) {
    if (field.number() == Domain) domain = field.bytes();
    if (field.number() == Version) version = field.integer();
  }
  import_opset(opsets, domain, version);
}

/// Every field of an `AttributeProto`, of which its type picks one.
struct AttributeFields {
  std::string_view name;
  std::string_view reference;
  AttributeType type = AttributeType::Undefined;
  float real = 0;
  int64_t integer = 0;
  std::string_view text;
  Message tensor;
  Message sparse_tensor;
  Message graph;
  Message declared_type;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;

  explicit AttributeFields(std::string_view message) {
    enum : uint8_t { Name = 1, DeclaredType = 20, Reference = 21 };
    // The oldest models declare no type, and leave it to the field that is present.
    AttributeType implied = AttributeType::Undefined;
    for (FieldReader field(message); field.next();) {
      if (field.number() == Name) name = field.bytes();
      if (field.number() == DeclaredType) type = static_cast<AttributeType>(field.integer());
      if (field.number() == Reference) reference = field.bytes();
      if (const AttributeType found = read_value(field); found != AttributeType::Undefined) implied = found;
    }
    if (type == AttributeType::Undefined) type = implied;
  }

  AttributeType read_value(FieldReader& field) {
    switch (field.number()) {
      case 2: real = field.real(); return AttributeType::Float;
      case 3: integer = field.integer(); return AttributeType::Int;
      case 4: text = field.bytes(); return AttributeType::String;
      case 5: tensor.merge(field.bytes()); return AttributeType::Tensor;
      case 6: graph.merge(field.bytes()); return AttributeType::Graph;
      case 7: field.append_to(reals); return AttributeType::Floats;
      case 8: field.append_to(integers); return AttributeType::Ints;
      case 9: field.append_to(strings); return AttributeType::Strings;
      case 14: declared_type.merge(field.bytes()); return AttributeType::TypeProto;
      case 22: sparse_tensor.merge(field.bytes()); return AttributeType::SparseTensor;
      default: return AttributeType::Undefined;
    }
  }
};

class Parser {
 public:
  Parser(std::shared_ptr<const MappedFile> file, Origin origin, bool reads_value_info)
      : tensors_(types_, std::move(file), std::move(origin)), reads_value_info_(reads_value_info) {}

  ModelProto model(std::string_view message) {
    // clang-format off
    enum : uint8_t { IrVersion = 1, Producer = 2, Domain = 4, Version = 5, Description = 6, Graph = 7, Opset = 8,
                     Property = 14, Function = 25 };
    // clang-format on
    ModelProto model;
    std::optional<Message> graph_message;
    for (FieldReader field(message); field.next();) {
      switch (field.number()) {
        case IrVersion: model.ir_version = field.integer(); break;
        case Producer: model.metadata.producer_name = field.bytes(); break;
        case Domain: model.metadata.domain = field.bytes(); break;
        case Version: model.metadata.version = field.integer(); break;
        case Description: model.metadata.description = field.bytes(); break;
        case Graph: (graph_message ? *graph_message : graph_message.emplace()).merge(field.bytes()); break;
        case Opset: add_opset(field.bytes(), model.opsets); break;
        case Function: model.functions.push_back(function(field.bytes())); break;
        case Property: {
          const Entry entry = parse_entry(field.bytes());
          model.metadata.properties.emplace_back(entry.key, entry.value);
          break;
        }
        default: break;
      }
    }
    if (!graph_message || model.opsets.empty()) {
      fail(ErrorCode::InvalidProtobuf,
           "it is truncated, or is not an ONNX model (it has no {}). Download or export it again.",
           graph_message ? "opset import" : "graph");
    }
    model.graph = graph(*graph_message, 0);
    model.metadata.graph_name = model.graph.name;
    model.metadata.graph_description = model.graph.description;
    types_.check_all_known();
    return model;
  }

 private:
  GraphProto graph(const Message& message, int depth) {
    enum : uint8_t {
      Node = 1,
      Name = 2,
      Initializer = 5,
      Description = 10,
      Input = 11,
      Output = 12,
      ValueInfo = 13,
      Sparse = 15
    };
    check_nesting(depth, "subgraphs");
    GraphProto graph;
    for (FieldReader field(message); field.next();) {
      switch (field.number()) {
        case Node: graph.nodes.push_back(node(field.bytes(), depth)); break;
        case Name: graph.name = field.bytes(); break;
        case Initializer: graph.initializers.push_back(tensors_.read(parse_tensor(field.bytes()))); break;
        case Description: graph.description = field.bytes(); break;
        case Input: graph.inputs.push_back(value_info(field.bytes())); break;
        case Output: graph.outputs.push_back(value_info(field.bytes())); break;
        case Sparse: graph.initializers.push_back(tensors_.read(parse_sparse_tensor(field.bytes()))); break;
        default: break;
      }
    }
    declare_outputs(graph.nodes, message, {Output, ValueInfo});
    return graph;
  }

  FunctionProto function(std::string_view message) {
    enum : uint8_t {
      Name = 1,
      Input = 4,
      Output = 5,
      Node = 7,
      Opset = 9,
      Domain = 10,
      Default = 11,
      ValueInfo = 12,
      Overload = 13
    };
    FunctionProto function;
    for (FieldReader field(message); field.next();) {
      switch (field.number()) {
        case Name: function.name = field.bytes(); break;
        case Input: function.inputs.push_back(field.bytes()); break;
        case Output: function.outputs.push_back(field.bytes()); break;
        case Node: function.nodes.push_back(node(field.bytes(), 0)); break;
        case Opset: add_opset(field.bytes(), function.opsets); break;
        case Domain: function.domain = normal_domain(field.bytes()); break;
        case Default: function.defaults.push_back(attribute(field.bytes(), 0)); break;
        case Overload: function.overload = field.bytes(); break;
        default: break;
      }
    }
    declare_outputs(function.nodes, message, {ValueInfo});
    return function;
  }

  /// Gives the nodes the types that these fields of their graph or function declare.
  void declare_outputs(std::vector<NodeProto>& nodes, const Message& message, std::initializer_list<int64_t> fields) {
    if (!reads_value_info_) return;
    std::unordered_map<std::string_view, ir::DeclaredType> types;
    for (FieldReader field(message); field.next();) {
      if (std::ranges::count(fields, static_cast<int64_t>(field.number())) == 0) continue;
      ValueInfoProto info = value_info(field.bytes());
      if (info.type.kind != ir::DeclaredType::Kind::Unspecified) types.try_emplace(info.name, std::move(info.type));
    }
    for (NodeProto& node : nodes) {
      for (const std::string_view name : node.outputs) node.declared_outputs.push_back(std::exchange(types[name], {}));
    }
  }

  NodeProto node(std::string_view message, int depth) {
    enum : uint8_t { Input = 1, Output = 2, Name = 3, Type = 4, Attribute = 5, Domain = 7, Overload = 8 };
    NodeProto node;
    for (FieldReader field(message); field.next();) {
      switch (field.number()) {
        case Input: node.inputs.push_back(field.bytes()); break;
        case Output: node.outputs.push_back(field.bytes()); break;
        case Name: node.name = field.bytes(); break;
        case Type: node.type = field.bytes(); break;
        case Attribute: node.attributes.push_back(attribute(field.bytes(), depth)); break;
        case Domain: node.domain = normal_domain(field.bytes()); break;
        case Overload: node.overload = field.bytes(); break;
        default: break;
      }
    }
    return node;
  }

  AttributeProto attribute(std::string_view message, int depth) {
    AttributeFields fields(message);
    AttributeProto attribute{.name = fields.name, .reference = fields.reference};
    if (!fields.reference.empty()) return attribute;
    switch (fields.type) {
      case AttributeType::Float: attribute.set(fields.real); break;
      case AttributeType::Int: attribute.set(fields.integer); break;
      case AttributeType::String: attribute.set(std::string(fields.text)); break;
      case AttributeType::TypeProto: attribute.set(types_.declared_type(fields.declared_type)); break;
      case AttributeType::Floats: attribute.set(std::move(fields.reals)); break;
      case AttributeType::Ints: attribute.set(std::move(fields.integers)); break;
      case AttributeType::Strings: attribute.set(std::move(fields.strings)); break;
      case AttributeType::Tensor: attribute.set(tensors_.read(parse_tensor(fields.tensor))); return attribute;
      case AttributeType::SparseTensor:
        attribute.set(tensors_.read(parse_sparse_tensor(fields.sparse_tensor)));
        return attribute;
      case AttributeType::Graph:
        attribute.graph = std::make_unique<GraphProto>(graph(fields.graph, depth + 1));
        return attribute;
      default: fail_attribute_type(fields.name, fields.type);
    }
    attribute.plain_bytes = message.size();
    return attribute;
  }

  ValueInfoProto value_info(std::string_view message) {
    enum : uint8_t { Name = 1, Type = 2 };
    std::string_view name;
    Message type;
    for (FieldReader field(message); field.next();) {
      if (field.number() == Name) name = field.bytes();
      if (field.number() == Type) type.merge(field.bytes());
    }
    return {name, types_.declared_type(type)};
  }

  TypeReader types_;
  TensorReader tensors_;
  bool reads_value_info_;
};

}  // namespace

void import_opset(Opsets& opsets, std::string_view domain, int64_t version) {
  int& imported = opsets[normal_domain(domain)];
  imported = static_cast<int>(std::clamp<int64_t>(version, imported, INT_MAX));
}

void fail_attribute_type(std::string_view name, AttributeType type) {
  invalid_graph(
      "attribute '{}' has AttributeProto type {}, which no operator that Ortolan knows takes. Check the model with "
      "onnx.checker.",
      name, static_cast<int64_t>(type));
}

void AttributeProto::set(const NamedConstant& tensor) {
  fault = tensor.fault;
  if (!fault) set(tensor.constant);
}

ModelProto parse_model(const Stored& model, Origin origin, bool reads_value_info) {
  return Parser(model.file, std::move(origin), reads_value_info).model(model.bytes);
}

}  // namespace ortolan::impl::onnx
