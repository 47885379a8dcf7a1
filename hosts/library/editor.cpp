// Building a model by calls. An entry that takes ownership does so only if it succeeds.

#include <algorithm>
#include <set>

#include "api/unaligned.h"
#include "built_model.h"
#include "session.h"
#include "table.h"

namespace ortolan::library {
namespace {

using Editor = OrtModelEditorApi;
using Names = const char* const*;

std::vector<std::string> strings_of(Names given, size_t count) {
  std::vector<std::string> strings;
  for (const char* text : array_of(given, count, "the array of strings"))
    strings.emplace_back(required(text, "a string"));
  return strings;
}

template <class Items>
Items copy_items(const void* data, size_t count) {
  const std::span items = array_of(static_cast<const typename Items::value_type*>(data), count, "the attribute's data");
  return {items.begin(), items.end()};
}

decltype(Attribute::value) attribute_value(const void* data, size_t count, OrtOpAttrType type) {
  switch (type) {
    case ORT_OP_ATTR_INT: return copy_items<std::vector<int64_t>>(data, 1)[0];
    case ORT_OP_ATTR_FLOAT: return copy_items<std::vector<float>>(data, 1)[0];
    case ORT_OP_ATTR_STRING: return copy_items<std::string>(data, count);
    case ORT_OP_ATTR_INTS: return copy_items<std::vector<int64_t>>(data, count);
    case ORT_OP_ATTR_FLOATS: return copy_items<std::vector<float>>(data, count);
    case ORT_OP_ATTR_STRINGS: return strings_of(static_cast<Names>(data), count);
    default: invalid_argument("the attribute's type is ", int{type}, ". Give numbers or strings.");
  }
}

/// An `OrtOpAttr` is an `Attribute`.
OrtOpAttr* new_attribute(std::string_view name, const void* data, int count, OrtOpAttrType type) {
  if (count < 0) invalid_argument("the length is ", count, ". Give one from 0 up.");
  return reinterpret_cast<OrtOpAttr*>(new Attribute{std::string(name), attribute_value(data, count, type)});
}

void release_attribute(OrtOpAttr* handle) { delete reinterpret_cast<Attribute*>(handle); }

template <class Object>
std::span<Object*> distinct(Object** given, size_t count) {
  const std::span objects = array_of(given, count, "the array");
  std::set<Object*> seen;
  for (Object* object : objects) {
    if (!seen.insert(required(object, "an item of the array")).second) {
      invalid_argument("the array holds one object twice. Create one for each place.");
    }
  }
  return objects;
}

/// As in ONNX Runtime, it releases the attributes and clears their places.
OrtNode* new_node(std::string_view type, std::string_view domain, std::string_view name, Names inputs,
                  size_t input_count, Names outputs, size_t output_count, OrtOpAttr** given, size_t count) {
  OrtNode node{std::string(type), std::string(domain), std::string(name), strings_of(inputs, input_count),
               strings_of(outputs, output_count)};
  const std::span attributes = distinct(given, count);
  for (const OrtOpAttr* handle : attributes) node.attributes.push_back(*reinterpret_cast<const Attribute*>(handle));
  auto* result = new OrtNode(std::move(node));
  for (OrtOpAttr*& handle : attributes) release_attribute(std::exchange(handle, nullptr));
  return result;
}

template <class Object>
void check_is_new(const std::vector<std::unique_ptr<Object>>& owned, const Object* object) {
  if (std::ranges::find(owned, object, &std::unique_ptr<Object>::get) == owned.end()) return;
  invalid_argument("the graph already owns this object. Create one for each place.");
}

template <auto Ports>
void set_ports(OrtGraph& graph, OrtValueInfo** given, size_t count) {
  const std::span values = distinct(given, count);
  std::vector<std::unique_ptr<OrtValueInfo>> ports(count);
  for (const OrtValueInfo* value : values) {
    check_is_new(graph.inputs, value);
    check_is_new(graph.outputs, value);
  }
  for (size_t i = 0; i < count; ++i) ports[i].reset(std::exchange(values[i], nullptr));
  graph.*Ports = std::move(ports);
}

void add_node(OrtGraph& graph, OrtNode& node) {
  check_is_new(graph.nodes, &node);
  graph.nodes.emplace_back(&node);
}

void add_initializer(OrtGraph& graph, std::string_view name, OrtValue& value, bool /*is_external*/) {
  tensor_of(value);
  for (const auto& [known, owned] : graph.initializers) {
    if (known == name || owned.get() == &value) {
      invalid_argument("the graph already has this name or value, as '", known, "'. Add each once.");
    }
  }
  graph.initializers[std::string(name)].reset(&value);
}

OrtModel* new_model(Names given_domains, const int* given_versions, size_t count) {
  const std::vector<std::string> domains = strings_of(given_domains, count);
  const std::span versions = array_of(given_versions, count, "the array of versions");
  auto model = std::make_unique<OrtModel>();
  for (size_t i = 0; i < count; ++i) model->opsets.emplace_back(domains[i], versions[i]);
  return model.release();
}

void add_graph(OrtModel& model, OrtGraph& graph) {
  if (model.graph) invalid_argument("the model already has a graph. Create another model.");
  model.graph.reset(&graph);
}

OrtSession* new_session(const OrtEnv& env, const OrtModel& model, const OrtSessionOptions* given) {
  if (!model.graph) invalid_argument("the model has no graph. Call AddGraphToModel first.");
  OrtSessionOptions options = given != nullptr ? *given : OrtSessionOptions();
  for (const auto& [name, value] : model.graph->initializers) {
    options.engine.initializers.emplace(name, api::aligned(value->held));
  }
  const std::string bytes = serialize(model);
  return session_from_bytes(env, bytes.data(), bytes.size(), &options);
}

template <class Info>
OrtTypeInfo* new_type_around(const OrtTypeInfo& item) {
  return new OrtTypeInfo{Info{std::make_shared<OrtTypeInfo>(item)}};
}

void define_value_infos(Table& table) {
  table.define<&Editor::CreateTensorTypeInfo>(
      [](const OrtTensorTypeAndShapeInfo& tensor) { return new OrtTypeInfo{tensor}; });
  table.define<&Editor::CreateSequenceTypeInfo>(new_type_around<OrtSequenceTypeInfo>);
  table.define<&Editor::CreateOptionalTypeInfo>(new_type_around<OrtOptionalTypeInfo>);
  table.define<&Editor::CreateMapTypeInfo>([](ONNXTensorElementDataType key, const OrtTypeInfo& item) {
    return new OrtTypeInfo{OrtMapTypeInfo{key, std::make_shared<OrtTypeInfo>(item)}};
  });

  table.define<&Editor::CreateValueInfo>(
      [](std::string_view name, const OrtTypeInfo& type) { return new OrtValueInfo{std::string(name), type}; });
  table.define<&OrtApi::ReleaseValueInfo>(destroy<OrtValueInfo>);
  table.define<&OrtApi::GetValueInfoName>([](const OrtValueInfo& value) { return value.name.c_str(); });
  table.define<&OrtApi::GetValueInfoTypeInfo>([](const OrtValueInfo& value) { return &value.type; });
}

}  // namespace

void define_editor(Table& table) {
  define_value_infos(table);
  table.define<&OrtApi::CreateOpAttr>(new_attribute);
  table.define<&OrtApi::ReleaseOpAttr>(release_attribute);
  table.define<&Editor::CreateNode>(new_node);
  table.define<&OrtApi::ReleaseNode>(destroy<OrtNode>);

  table.define<&Editor::CreateGraph>(create<OrtGraph>);
  table.define<&OrtApi::ReleaseGraph>(destroy<OrtGraph>);
  table.define<&Editor::SetGraphInputs>(set_ports<&OrtGraph::inputs>);
  table.define<&Editor::SetGraphOutputs>(set_ports<&OrtGraph::outputs>);
  table.define<&Editor::AddNodeToGraph>(add_node);
  table.define<&Editor::AddInitializerToGraph>(add_initializer);

  table.define<&Editor::CreateModel>(new_model);
  table.define<&OrtApi::ReleaseModel>(destroy<OrtModel>);
  table.define<&Editor::AddGraphToModel>(add_graph);
  table.define<&Editor::CreateSessionFromModel>(new_session);
}

}  // namespace ortolan::library
