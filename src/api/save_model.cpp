#include "api/save_model.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>
#include <utility>

#include "api/options.h"
#include "api/origin.h"
#include "base/call_context.h"
#include "base/fork.h"
#include "cpu/cpu_provider.h"
#include "files/file_watch.h"
#include "memory/budget.h"
#include "onnx/given_initializers.h"
#include "onnx/graph_builder.h"
#include "onnx/messages.h"
#include "onnx/ort_format.h"
#include "onnx/save.h"
#include "passes/pipeline.h"
#include "runtime/session.h"

namespace ortolan::api {
namespace {

namespace onnx = impl::onnx;
using Names = std::unordered_set<std::string_view>;

/// Adds all that a node's bodies name too, whichever graph defines it.
void add_read_names(const onnx::NodeProto& node, Names& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const onnx::AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (const onnx::NodeProto& inner : attribute.graph->nodes) add_read_names(inner, names);
    for (const onnx::ValueInfoProto& output : attribute.graph->outputs) names.insert(output.name);
  }
}

/// Whether the node is a standard operator, which means what the CPU's kernel computes.
bool is_standard(const onnx::NodeProto& node, const onnx::ModelProto& model, const SessionOptions& options) {
  const auto opset = model.opsets.find(impl::kOnnxDomain);
  const auto is_namesake = [&](const auto& other) { return other.name == node.type; };
  return node.domain == impl::kOnnxDomain && opset != model.opsets.end() &&
         (node.type == "Constant" || impl::cpu::provider().registry().find(node.domain, node.type, opset->second)) &&
         std::ranges::none_of(node.attributes,
                              [](const auto& attribute) { return attribute.graph || attribute.fault; }) &&
         std::ranges::none_of(model.functions, is_namesake) &&
         std::ranges::none_of(options.custom_operators, is_namesake);
}

/// Cuts the main graph down to the nodes that depend on constants alone, and makes all their results its outputs.
/// Gives the names that the rest of the model needs.
Names keep_constant_part(onnx::ModelProto& model, const SessionOptions& options) {
  onnx::GraphProto& graph = model.graph;
  Names needed;
  Names constants;
  for (const onnx::NamedConstant& initializer : graph.initializers) constants.insert(initializer.name);
  for (const onnx::ValueInfoProto& input : std::exchange(graph.inputs, {})) {
    needed.insert(input.name);
    constants.erase(input.name);
  }
  for (const onnx::ValueInfoProto& output : std::exchange(graph.outputs, {})) needed.insert(output.name);

  const auto is_constant = [&](std::string_view name) { return name.empty() || constants.contains(name); };
  for (onnx::NodeProto& node : std::exchange(graph.nodes, {})) {
    if (!std::ranges::all_of(node.inputs, is_constant) || std::ranges::any_of(node.outputs, &std::string_view::empty) ||
        !is_standard(node, model, options)) {
      add_read_names(node, needed);
      continue;
    }
    constants.insert(node.outputs.begin(), node.outputs.end());
    for (const std::string_view name : node.outputs) graph.outputs.push_back({name});
    graph.nodes.push_back(std::move(node));
  }
  return needed;
}

onnx::Edits fold_constants(onnx::ModelProto model, const SessionOptions& options, const impl::CompileOptions& compile) {
  // Before IR version 4, an initializer had to be an input too.
  if (model.ir_version < 4) return {};
  Names needed = keep_constant_part(model, options);
  const impl::ir::Model part = onnx::build_graph(model);
  impl::SymbolTable no_symbols;
  impl::passes::Compilation compilation(impl::cpu::provider(), compile, impl::single_thread(), no_symbols);
  impl::passes::fold_constants(*part.graph, compilation);

  onnx::Edits edits;
  std::span<impl::ir::Value* const> rest = part.graph->outputs();
  for (const onnx::NodeProto& node : model.graph.nodes) {
    const auto results = rest.first(node.outputs.size());
    rest = rest.subspan(results.size());
    if (!std::ranges::all_of(results, [](const impl::ir::Value* value) { return value->constant() != nullptr; })) {
      add_read_names(node, needed);
      continue;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      edits.removed.emplace(node.outputs[i]);
      edits.initializers.push_back({std::string(node.outputs[i]), results[i]->constant()});
    }
  }
  std::erase_if(edits.initializers, [&](const onnx::NamedConstant& each) { return !needed.contains(each.name); });
  for (const onnx::NamedConstant& initializer : model.graph.initializers) {
    if (!needed.contains(initializer.name)) edits.removed.insert(initializer.name);
  }
  edits.removed.erase("");
  return edits;
}

onnx::Edits edits_for(onnx::ModelProto model, const onnx::Origin& origin, const SessionOptions& options,
                      const impl::CompileOptions& compile) {
  const std::vector<std::string> unused = replace_initializers(model.graph, origin);
  onnx::Edits edits = compile.optimize ? fold_constants(std::move(model), options, compile) : onnx::Edits();
  for (const auto& [name, constant] : origin.initializers) {
    if (std::ranges::count(unused, name) == 0 && edits.removed.insert(name).second) {
      edits.initializers.push_back({name, constant});
    }
  }
  return edits;
}

onnx::Destination destination_for(const std::string& path, const ConfigEntries& entries) {
  onnx::Destination destination{path};
  bool is_ort_format = path.ends_with(".ort");
  for (const auto& [key, value] : entries) {
    if (value.empty()) continue;
    if (key == "session.save_model_format") is_ort_format = value == "ORT";
    if (key == "session.optimized_model_external_initializers_file_name") destination.data_file = value;
    if (key == "session.optimized_model_external_initializers_min_size_in_bytes") {
      const char* end = value.data() + value.size();
      const auto [stop, error] = std::from_chars(value.data(), end, destination.least_external_bytes);
      if (error != std::errc() || stop != end)
        impl::invalid_argument("the config entry '{}' is '{}'. Give a number of bytes.", key, value);
    }
  }
  if (is_ort_format) impl::fail(ErrorCode::NotImplemented, "Ortolan does not write the .ort format. Save it as .onnx.");
  return destination;
}

/// `read` gives the model's bytes.
void save(impl::FunctionRef<onnx::Stored()> read, const std::optional<std::string>& model_path,
          const SessionOptions& options, const ConfigEntries& entries, const std::string& path) {
  const impl::runtime::SessionOptions checked = runtime_options(options);
  const impl::ForkDelay no_fork;
  impl::MemoryBudget budget(impl::MemoryBudget::Work::Loading, checked.memory_limit);
  const impl::CallScope charged(&impl::CallContext::budget, &budget);
  try {
    const onnx::Destination destination = destination_for(path, entries);
    impl::FileWatch().load([&] {
      const onnx::Stored model = read();
      if (onnx::is_ort_format(model.bytes))
        impl::fail(ErrorCode::NotImplemented,
                   "it is a .ort file, which Ortolan cannot write again. Load the .onnx file.");
      onnx::Origin origin = origin_of(options);
      origin.model_path = model_path;
      const onnx::Edits edits = edits_for(parse_model(model, origin, false), origin, options, checked.compile);
      onnx::save(model.bytes, origin, edits, destination);
    });
  } catch (const Error& error) {
    impl::throw_with_context(error, impl::format("Cannot save the model as '{}'", path));
  }
}

}  // namespace

void save_model_file(const std::string& model_path, const SessionOptions& options, const ConfigEntries& entries,
                     const std::string& path) {
  const auto read = [&] {
    const auto file = impl::map_watched(model_path);
    return onnx::Stored{file->bytes(), file};
  };
  save(read, model_path, options, entries, path);
}

void save_model_bytes(std::string_view model, const SessionOptions& options, const ConfigEntries& entries,
                      const std::string& path) {
  save([&] { return onnx::Stored{model}; }, std::nullopt, options, entries, path);
}

std::vector<std::string> external_files(const std::string& model_path) {
  const impl::MappedFile model(model_path);
  return onnx::is_ort_format(model.bytes()) ? std::vector<std::string>() : onnx::external_files(model.bytes());
}

}  // namespace ortolan::api
