#include "onnx/ort_format.h"

#include <charconv>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "onnx/flat_table.h"
#include "onnx/load_limits.h"

namespace ortolan::impl::onnx {
namespace {

using namespace std::string_view_literals;
using Kind = ir::DeclaredType::Kind;

/// The versions differ only in what they say of kernels, and in what they have added.
void check_version(std::string_view text) {
  constexpr int kNewestVersion = 6;
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version >= 1 && version <= kNewestVersion) return;
  fail(
      ErrorCode::NotImplemented,
      "it is a .ort file of version '{}', but Ortolan reads versions 1 to {}. Load the .onnx file, or upgrade Ortolan.",
      text.substr(0, 16), kNewestVersion);
}

TensorProto tensor_in(const FlatTable& table) {
  enum : uint8_t { Name = 0, Sizes = 2, Type = 3, Raw = 4, Strings = 5 };
  TensorProto tensor{.name = table.bytes(Name),
                     .dims = table.scalars<int64_t>(Sizes),
                     .type_code = table.scalar<int32_t>(Type),
                     .strings = table.strings(Strings)};
  if (const std::string_view raw = table.bytes(Raw); !raw.empty()) tensor.pieces.push_back(raw);
  return tensor;
}

SparseTensorProto sparse_tensor_in(const FlatTable& table) {
  enum : uint8_t { Values, Indices, Sizes };
  return {tensor_in(table.required_table(Values)), tensor_in(table.required_table(Indices)),
          table.scalars<int64_t>(Sizes)};
}

ir::DeclaredDim dim_in(const FlatTable& table) {
  enum : uint8_t { Value };
  enum : uint8_t { Form, Size, Name };
  enum : uint8_t { HasSize = 1, HasName = 2 };
  const std::optional<FlatTable> value = table.table(Value);
  switch (value ? value->scalar<uint8_t>(Form) : 0) {
    case HasSize: return dim_of_size(value->scalar<int64_t>(Size));
    case HasName: return {.name = std::string(value->bytes(Name))};
    default: return {};
  }
}

class Parser {
 public:
  Parser(std::shared_ptr<const MappedFile> file, Origin origin, bool reads_value_info)
      : tensors_(types_, std::move(file), std::move(origin)), reads_value_info_(reads_value_info) {}

  ModelProto model(const FlatTable& table) {
    // clang-format off
    enum : uint8_t { IrVersion = 0, Imports = 1, Producer = 2, Domain = 4, Version = 5, Description = 6, Graph = 7,
                     GraphDescription = 8, Properties = 9 };
    // clang-format on
    enum : uint8_t { Key, Value };
    ModelProto model{.ir_version = table.scalar<int64_t>(IrVersion), .graph = graph(table.required_table(Graph), 0)};
    for (const FlatTable& opset : table.tables(Imports)) {
      import_opset(model.opsets, opset.bytes(Key), opset.scalar<int64_t>(Value));
    }
    model.metadata.producer_name = table.bytes(Producer);
    model.metadata.domain = table.bytes(Domain);
    model.metadata.version = table.scalar<int64_t>(Version);
    model.metadata.description = table.bytes(Description);
    model.metadata.graph_description = table.bytes(GraphDescription);
    for (const FlatTable& entry : table.tables(Properties)) {
      model.metadata.properties.emplace_back(entry.bytes(Key), entry.bytes(Value));
    }
    types_.check_all_known();
    return model;
  }

 private:
  GraphProto graph(const FlatTable& table, int depth) {
    enum : uint8_t { Initializers = 0, ValueInfos = 1, Nodes = 2, Inputs = 5, Outputs = 6, SparseInitializers = 7 };
    enum : uint8_t { ValueName = 0, ValueType = 2 };
    check_nesting(depth, "subgraphs");
    std::unordered_map<std::string_view, FlatTable> infos;
    for (const FlatTable& info : table.tables(ValueInfos)) infos.try_emplace(info.bytes(ValueName), info);
    const auto type_of = [&](std::string_view name) {
      const auto found = infos.find(name);
      return found != infos.end() ? declared_type(found->second.table(ValueType), 0) : ir::DeclaredType();
    };

    GraphProto graph;
    for (const FlatTable& each : table.tables(Initializers)) {
      graph.initializers.push_back(tensors_.read(tensor_in(each)));
    }
    for (const FlatTable& each : table.tables(SparseInitializers)) {
      graph.initializers.push_back(tensors_.read(sparse_tensor_in(each)));
    }
    for (const std::string_view name : table.strings(Inputs)) graph.inputs.push_back({name, type_of(name)});
    for (const std::string_view name : table.strings(Outputs)) graph.outputs.push_back({name, type_of(name)});
    for (const FlatTable& each : table.tables(Nodes)) {
      NodeProto& added = graph.nodes.emplace_back(node(each, depth));
      if (!reads_value_info_) continue;
      for (const std::string_view name : added.outputs) added.declared_outputs.push_back(type_of(name));
    }
    return graph;
  }

  NodeProto node(const FlatTable& table, int depth) {
    enum : uint8_t { Name = 0, Domain = 2, Type = 5, Inputs = 8, Outputs = 9, Attributes = 10 };
    NodeProto node{.name = table.bytes(Name),
                   .type = table.bytes(Type),
                   .domain = normal_domain(table.bytes(Domain)),
                   .inputs = table.strings(Inputs),
                   .outputs = table.strings(Outputs)};
    for (const FlatTable& each : table.tables(Attributes)) node.attributes.push_back(attribute(each, depth));
    return node;
  }

  AttributeProto attribute(const FlatTable& table, int depth) {
    enum : uint8_t { Name = 0, Type = 2, Float, Int, String, Dense, Graph, Floats, Ints, Strings };
    AttributeProto attribute{.name = table.bytes(Name)};
    switch (const auto type = static_cast<AttributeType>(table.scalar<int32_t>(Type))) {
      case AttributeType::Float: attribute.set(table.scalar<float>(Float)); break;
      case AttributeType::Int: attribute.set(table.scalar<int64_t>(Int)); break;
      case AttributeType::String: attribute.set(std::string(table.bytes(String))); break;
      case AttributeType::Tensor: attribute.set(tensors_.read(tensor_in(table.required_table(Dense)))); break;
      case AttributeType::Floats: attribute.set(table.scalars<float>(Floats)); break;
      case AttributeType::Ints: attribute.set(table.scalars<int64_t>(Ints)); break;
      case AttributeType::Strings: {
        const std::vector<std::string_view> strings = table.strings(Strings);
        attribute.set(std::vector<std::string>(strings.begin(), strings.end()));
        break;
      }
      case AttributeType::Graph:
        attribute.graph = std::make_unique<GraphProto>(graph(table.required_table(Graph), depth + 1));
        break;
      default: fail_attribute_type(attribute.name, type);
    }
    return attribute;
  }

  ir::DeclaredType declared_type(const std::optional<FlatTable>& table, int depth) {
    // A union takes two fields: which member it holds, and the member.
    enum : uint8_t { Member = 1, Contents = 2 };
    enum : uint8_t { IsTensor = 1, IsSequence = 2, IsMap = 3 };
    enum : uint8_t { Item = 0, MapKey = 0, MapValue = 1 };
    check_nesting(depth, "types");
    const std::optional<FlatTable> contents = table ? table->table(Contents) : std::nullopt;
    const auto item = [&](int field) {
      return std::make_shared<const ir::DeclaredType>(declared_type(contents->table(field), depth + 1));
    };
    switch (contents ? table->scalar<uint8_t>(Member) : 0) {
      case IsTensor: return tensor_type(*contents);
      case IsSequence: return {.kind = Kind::Sequence, .item = item(Item)};
      case IsMap:
        return {.kind = Kind::Map,
                .element = types_.element_type(contents->scalar<int32_t>(MapKey)),
                .item = item(MapValue)};
      default: return {};
    }
  }

  ir::DeclaredType tensor_type(const FlatTable& table) {
    enum : uint8_t { Element, Sizes };
    enum : uint8_t { Dimensions };
    ir::DeclaredType type{.kind = Kind::Tensor, .element = types_.element_type(table.scalar<int32_t>(Element))};
    if (const std::optional<FlatTable> shape = table.table(Sizes)) {
      type.dims.emplace();
      for (const FlatTable& dim : shape->tables(Dimensions)) type.dims->push_back(dim_in(dim));
    }
    return type;
  }

  TypeReader types_;
  TensorReader tensors_;
  bool reads_value_info_;
};

}  // namespace

/// The identifier follows the offset of the root table, which is small. Without the offset's high half, an ONNX model
/// whose producer is "ORTModule" would match too.
bool is_ort_format(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(2, 6) == "\0\0ORTM"sv; }

ModelProto parse_ort_model(const Stored& model, Origin origin, bool reads_value_info) {
  enum : uint8_t { Version, Model };
  FlatFile file(model.bytes);
  const FlatTable session = file.root();
  check_version(session.bytes(Version));
  return Parser(model.file, std::move(origin), reads_value_info).model(session.required_table(Model));
}

}  // namespace ortolan::impl::onnx
