#include "graph_reader.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "attributes.h"
#include "base/error.h"
#include "base/path.h"
#include "onnx/graph_builder.h"
#include "values.h"
#include "weights/encoding.h"

namespace ortolan::impl::plugin {
namespace {

HostValues inputs_of(Ort ort, const OrtNode* node) {
  return ort.list(&OrtApi::Node_GetNumInputs, &OrtApi::Node_GetInputs, node);
}

HostValues outputs_of(Ort ort, const OrtNode* node) {
  return ort.list(&OrtApi::Node_GetNumOutputs, &OrtApi::Node_GetOutputs, node);
}

std::optional<std::string> model_path_of(Ort ort, const OrtGraph* graph) {
  const std::string path = impl::text_of(ort.get(&OrtApi::Graph_GetModelPath, graph));
  return path.empty() ? std::nullopt : std::optional(path);
}

}  // namespace

HostValues reads_of(Ort ort, const OrtNode* node) {
  HostValues values = inputs_of(ort, node);
  std::erase(values, nullptr);
  const HostValues captured = ort.list(&OrtApi::Node_GetNumImplicitInputs, &OrtApi::Node_GetImplicitInputs, node);
  values.insert(values.end(), captured.begin(), captured.end());
  return values;
}

HostValues writes_of(Ort ort, const OrtNode* node) {
  HostValues values = outputs_of(ort, node);
  std::erase(values, nullptr);
  return values;
}

std::string_view name_of(Ort ort, const OrtValueInfo* value) {
  return value != nullptr ? ort.get(&OrtApi::GetValueInfoName, value) : "";
}

bool is_constant(Ort ort, const OrtValueInfo* value) {
  return ort.get(&OrtApi::ValueInfo_IsConstantInitializer, value);
}

GraphReader::GraphReader(Ort ort, const OrtGraph* graph) : ort_(ort), external_({model_path_of(ort, graph)}) {
  std::vector<const char*> domains(ort.get(&OrtApi::Graph_GetNumOperatorSets, graph));
  std::vector<int64_t> versions(domains.size());
  ort.check(ort->Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
  for (size_t i = 0; i < domains.size(); ++i) opsets_[domains[i]] = static_cast<int>(versions[i]);
}

ir::Model GraphReader::read(std::span<const OrtNode* const> nodes, const HostValues& inputs,
                            const HostValues& outputs) {
  return onnx::build_graph({onnx::kNewestIrVersion, opsets_, read_graph(nodes, inputs, outputs, nullptr)});
}

onnx::GraphProto GraphReader::read_graph(std::span<const OrtNode* const> nodes, const HostValues& inputs,
                                         const HostValues& outputs, const Constants* outer) {
  onnx::GraphProto graph;
  Constants constants{.outer = outer};
  // The host's own list of a graph's constants leaves out those of the graphs around it.
  const auto define_constants = [&](const HostValues& values) {
    for (const OrtValueInfo* value : values) {
      if (!is_constant(ort_, value)) continue;
      const std::string_view name = name_of(ort_, value);
      if (ort_.get(&OrtApi::ValueInfo_IsFromOuterScope, value) && constants.contain(name)) continue;
      if (constants.names.insert(name).second) graph.initializers.push_back({std::string(name), read_constant(value)});
    }
  };
  for (const OrtNode* node : nodes) {
    define_constants(reads_of(ort_, node));
    graph.nodes.push_back(read_node(node, constants));
  }
  define_constants(outputs);
  for (const OrtValueInfo* input : inputs) {
    const std::string_view name = name_of(ort_, input);
    if (!is_constant(ort_, input) && !constants.names.contains(name))
      graph.inputs.push_back({name, declared_type(ort_, input)});
  }
  for (const OrtValueInfo* output : outputs)
    graph.outputs.push_back({name_of(ort_, output), declared_type(ort_, output)});
  return graph;
}

onnx::NodeProto GraphReader::read_node(const OrtNode* node, const Constants& constants) {
  onnx::NodeProto proto{.name = ort_.get(&OrtApi::Node_GetName, node),
                        .type = ort_.get(&OrtApi::Node_GetOperatorType, node),
                        .domain = ort_.get(&OrtApi::Node_GetDomain, node)};
  for (const OrtValueInfo* input : inputs_of(ort_, node)) proto.inputs.push_back(name_of(ort_, input));
  for (const OrtValueInfo* output : outputs_of(ort_, node)) proto.outputs.push_back(name_of(ort_, output));
  for (const OrtOpAttr* attribute : ort_.list(&OrtApi::Node_GetNumAttributes, &OrtApi::Node_GetAttributes, node)) {
    const char* name = ort_.get(&OrtApi::OpAttr_GetName, attribute);
    if (std::optional<ir::AttributeValue> value = value_of(ort_, attribute))
      proto.attributes.push_back({name, ir::Attribute(name, std::move(*value))});
  }
  read_bodies(node, constants, proto);
  // The host's order is that of a hash table.
  std::ranges::sort(proto.attributes, {}, &onnx::AttributeProto::name);
  return proto;
}

void GraphReader::read_bodies(const OrtNode* node, const Constants& constants, onnx::NodeProto& proto) {
  std::vector<const OrtGraph*> bodies(ort_.get(&OrtApi::Node_GetNumSubgraphs, node));
  if (bodies.empty()) return;
  std::vector<const char*> names(bodies.size());
  ort_.check(ort_->Node_GetSubgraphs(node, bodies.data(), bodies.size(), names.data()));
  for (size_t i = 0; i < bodies.size(); ++i) {
    onnx::GraphProto body =
        read_graph(ort_.list(&OrtApi::Graph_GetNumNodes, &OrtApi::Graph_GetNodes, bodies[i]),
                   ort_.list(&OrtApi::Graph_GetNumInputs, &OrtApi::Graph_GetInputs, bodies[i]),
                   ort_.list(&OrtApi::Graph_GetNumOutputs, &OrtApi::Graph_GetOutputs, bodies[i]), &constants);
    proto.attributes.push_back({.name = names[i], .graph = std::make_unique<onnx::GraphProto>(std::move(body))});
  }
}

ConstantPtr GraphReader::read_constant(const OrtValueInfo* value) {
  const Owned<OrtExternalInitializerInfo> place(ort_.get(&OrtApi::ValueInfo_GetExternalInitializerInfo, value),
                                                ort_->ReleaseExternalInitializerInfo);
  if (ConstantPtr mapped = place ? map_constant(value, place.get()) : nullptr) return mapped;
  return borrow_constant(ort_, ort_.get(&OrtApi::ValueInfo_GetInitializerValue, value));
}

/// Mapping the file here, and not through the host, lets packing give back its pages as it goes. Null if the data is
/// not plainly beside the model, which leaves it to the host to find it or to say what is wrong.
ConstantPtr GraphReader::map_constant(const OrtValueInfo* value, const OrtExternalInitializerInfo* place) {
  const ir::DeclaredType type = declared_type(ort_, value);
  if (!type.dims || type.element == ElementType::String) return nullptr;
  const std::string& location =
      *locations_.emplace(impl::text_of(ort_->ExternalInitializerInfo_GetFilePath(place))).first;
  const std::string offset = std::to_string(ort_->ExternalInitializerInfo_GetFileOffset(place));
  try {
    Shape shape;
    for (const ir::DeclaredDim& dim : *type.dims) shape.push_back(dim.size.value_or(-1));
    const size_t size = ort_->ExternalInitializerInfo_GetByteSize(place);
    if (std::cmp_not_equal(size, stored_size(type.element, element_count(shape)))) return nullptr;
    const onnx::Stored stored = external_.find({{"location", location}, {"offset", offset}}, size);
    return std::make_shared<Constant>(type.element, shape, stored.bytes, stored.file);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace ortolan::impl::plugin
