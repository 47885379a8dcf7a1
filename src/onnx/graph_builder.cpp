#include "onnx/graph_builder.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "onnx/constant_node.h"
#include "onnx/idle_attributes.h"
#include "onnx/load_limits.h"
#include "onnx/place.h"

namespace ortolan::impl::onnx {
namespace {

using Values = std::vector<ir::Value*>;

std::string label(const NodeProto& node) {
  if (node.name.empty() && !node.outputs.empty()) return format("{} for '{}'", node.type, node.outputs[0]);
  return format("{} '{}'", node.type, node.name);
}

bool is_constant(const NodeProto& node) { return node.type == "Constant" && node.domain == kOnnxDomain; }

Binding input_of(const NodeProto& node, size_t index, const Scope& scope) {
  if (index >= node.inputs.size() || node.inputs[index].empty()) return {};
  if (const Binding* binding = scope.find(node.inputs[index])) return *binding;
  invalid_graph("{} reads '{}', which no input, initializer or node defines. Check the model with onnx.checker.",
                label(node), node.inputs[index]);
}

Values outputs_of(const NodeProto& node, const Scope& scope) {
  Values outputs;
  outputs.reserve(node.outputs.size());
  for (const std::string_view name : node.outputs) outputs.push_back(name.empty() ? nullptr : scope.find(name)->value);
  return outputs;
}

ir::Value* result_named(std::string_view name, const Scope& scope) {
  const Binding* binding = scope.find(name);
  if (binding == nullptr || binding->value == nullptr) {
    invalid_graph("no input, initializer or node defines the output '{}'. Check the model with onnx.checker.", name);
  }
  return scope.frame().reach(*binding);
}

/// Null unless one of the node's tensors has a fault.
const std::exception_ptr* fault_of(const NodeProto& node) {
  const auto found = std::ranges::find_if(node.attributes, [](const AttributeProto& each) { return !!each.fault; });
  return found != node.attributes.end() ? &found->fault : nullptr;
}

bool hold_the_same(const Binding& a, const Binding& b) {
  if (a.value == nullptr || b.value == nullptr) return false;
  const Tensor x = a.value->constant()->read();
  const Tensor y = b.value->constant()->read();
  if (x.type() != y.type() || x.shape() != y.shape()) return false;
  if (x.type() == ElementType::String) return std::ranges::equal(x.span<std::string>(), y.span<std::string>());
  return std::equal(x.data(), x.data() + x.byte_size(), y.data());
}

void check_domain(const NodeProto& node) {
  if (node.domain == kFusedDomain) {
    invalid_graph("{} is in the domain '{}', which Ortolan keeps for itself. Choose another domain.", label(node),
                  kFusedDomain);
  }
  if (node.domain == "com.microsoft.nchwc") {
    fail(ErrorCode::NotImplemented,
         "{} is in the domain '{}': ONNX Runtime optimised this file for one CPU, and did not record that CPU's block "
         "size. The original model will load; so will one that is saved at ORT_ENABLE_EXTENDED or below.",
         label(node), node.domain);
  }
}

/// A Loop gives its body the iteration and the condition as scalars, but older exporters declare them with shape [1].
void unsqueeze_loop_counters(const std::vector<ir::Port>& inputs, ir::Graph& body) {
  constexpr int kLastOpsetWithAxesAttribute = 12;
  for (size_t i = 0; i < 2 && i < inputs.size(); ++i) {
    if (!inputs[i].type.dims || inputs[i].type.dims->size() != 1) continue;
    ir::Value* vector = body.add_value(inputs[i].name);
    body.replace_uses(*body.inputs()[i], *vector);
    body.add_node({"Unsqueeze", {{"axes", std::vector<int64_t>{0}}}, "", kLastOpsetWithAxesAttribute},
                  {body.inputs()[i]}, {vector}, body.first_node());
  }
}

void check_rank(const ir::Port& input) {
  if (!input.type.dims || std::ssize(*input.type.dims) <= kMaxRank) return;
  fail(ErrorCode::NotImplemented, "input '{}' has {} axes, past Ortolan's limit of {}. Merge some of them.", input.name,
       input.type.dims->size(), kMaxRank);
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const ModelProto& model) : model_(&model) {
    for (const FunctionProto& function : model.functions) {
      if (!functions_.try_emplace({function.name, function.domain, function.overload}, &function).second) {
        invalid_graph("the function '{}' is defined twice. Give each its own name or overload.", function.name);
      }
    }
  }

  /// Returns a port for each of the graph's inputs.
  std::vector<ir::Port> fill(const GraphProto& proto, Frame& frame, const Place& around) {
    Scope scope(frame, around.scope, proto.inputs.size() + proto.initializers.size() + proto.nodes.size());
    std::vector<ir::Port> inputs = define_inputs(proto, scope);
    for (const ir::Port& input : inputs) frame.graph().declared_inputs.push_back(input.type);
    add_nodes(proto.nodes, {&scope, around.call}, {});
    Values outputs;
    for (const ValueInfoProto& output : proto.outputs) {
      outputs.push_back(result_named(output.name, scope));
      frame.graph().declared_outputs.push_back(output.type);
    }
    frame.graph().set_outputs(std::move(outputs));
    frame.finish();
    return inputs;
  }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::vector<ir::Port> define_inputs(const GraphProto& proto, Scope& scope) {
    count_inlined(proto.inputs.size() + proto.initializers.size() + proto.outputs.size());
    ByName<const NamedConstant*> defaults;
    for (const ValueInfoProto& input : proto.inputs) defaults.try_emplace(input.name);
    // Before IR version 4, every initializer had to be listed as an input.
    const bool has_defaults = model_->ir_version >= 4;
    for (const NamedConstant& initializer : proto.initializers) {
      const auto input = defaults.find(initializer.name);
      if (input != defaults.end()) input->second = &initializer;
      if (input != defaults.end() && has_defaults) continue;
      define_constant(initializer.name, initializer.constant, initializer.fault ? &initializer.fault : nullptr, scope);
    }
    std::vector<ir::Port> ports;
    for (const auto& [name, type] : proto.inputs) {
      const NamedConstant* initializer = defaults[name];
      if (initializer != nullptr && !has_defaults) continue;
      if (initializer != nullptr && initializer->fault) std::rethrow_exception(initializer->fault);
      ports.push_back({std::string(name), type, initializer != nullptr ? initializer->constant : nullptr});
      ir::Value* input = scope.graph().add_input(std::string(name));
      if (!name.empty()) scope.define(name, {input, &scope.frame()});
    }
    return ports;
  }

  /// Tools that merge graphs repeat constants. The last one counts.
  void define_constant(std::string_view name, ConstantPtr constant, const std::exception_ptr* fault, Scope& scope) {
    ir::Value* value = fault == nullptr ? scope.graph().add_constant(std::string(name), std::move(constant)) : nullptr;
    const Binding binding{.value = value, .owner = &scope.frame(), .fault = fault};
    if (open_calls_ > 0) return scope.define(name, binding);
    const std::optional<Binding> earlier = scope.redefine_constant(name, binding);
    if (!earlier || !warnings_.empty() || hold_the_same(*earlier, binding)) return;
    warnings_.push_back(format(
        "The model has different constants named '{}', of which Ortolan takes the last. Remove the others.", name));
  }

  void define_constant(const NodeProto& node, const Place& place) {
    const std::exception_ptr* fault = fault_of(node);
    ConstantPtr constant = fault == nullptr ? constant_node_value(attributes_of(node, place)) : nullptr;
    if ((!constant && fault == nullptr) || node.outputs.size() != 1) {
      invalid_graph("{} must have one output and one value attribute. Check the model with onnx.checker.", label(node));
    }
    define_constant(node.outputs[0], std::move(constant), fault, *place.scope);
  }

  /// Names every output before any node is added, since nodes may come in any order. An output in `given` takes that
  /// value in place of a new one.
  void define_outputs(const std::vector<NodeProto>& nodes, const Place& place, const ByName<ir::Value*>& given) {
    Scope& scope = *place.scope;
    for (const NodeProto& node : nodes) {
      if (is_constant(node)) {
        define_constant(node, place);
        continue;
      }
      for (const std::string_view name : node.outputs) {
        if (name.empty()) continue;
        const auto found = given.find(name);
        ir::Value* value = found != given.end() ? found->second : scope.graph().add_value(std::string(name));
        scope.define(name, {value, &scope.frame(), true});
      }
    }
  }

  void add_nodes(const std::vector<NodeProto>& nodes, const Place& place, const ByName<ir::Value*>& given_outputs) {
    check_nesting(depth_++, "subgraphs and function calls");
    for (size_t i = 0; open_calls_ > 0 && i < nodes.size(); ++i) count_inlined(parts_of(nodes[i], place));
    define_outputs(nodes, place, given_outputs);
    for (const NodeProto& node : nodes) {
      if (is_constant(node)) continue;
      const auto function = functions_.find({node.type, node.domain, node.overload});
      if (function != functions_.end()) {
        add_call(node, *function->second, place);
      } else {
        add_node(node, place);
      }
    }
    --depth_;
  }

  void add_node(const NodeProto& proto, const Place& place) {
    check_domain(proto);
    Frame& frame = place.scope->frame();
    Values inputs(proto.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = frame.reach(input_of(proto, i, *place.scope));
    Captures captures;
    std::vector<ir::Body> bodies = make_bodies(proto, place, captures);

    ir::Operator op{std::string(proto.type), attributes_of(proto, place), std::string(proto.domain),
                    opset_of(proto, place.call), proto.declared_outputs};
    remove_idle_attributes(op);
    ir::Node& node = frame.graph().add_node(std::move(op), inputs, outputs_of(proto, *place.scope));
    node.name = name_at(place, proto);
    node.bodies = std::move(bodies);
    frame.graph().set_captures(node, captures.values());
  }

  std::vector<ir::Body> make_bodies(const NodeProto& node, const Place& place, Captures& captures) {
    std::vector<ir::Body> bodies;
    for (const AttributeProto& attribute : node.attributes) {
      const std::optional<Argument> argument = resolve(attribute, place);
      if (!argument || !argument->attribute->graph) continue;
      bodies.push_back({std::string(attribute.name), std::make_unique<ir::Graph>()});
      Frame frame(*bodies.back().graph, place.scope->frame(), captures);
      const std::vector<ir::Port> inputs = fill(*argument->attribute->graph, frame, argument->place);
      if (node.type == "Loop" && node.domain == kOnnxDomain) unsqueeze_loop_counters(inputs, frame.graph());
    }
    for (const ir::Body& body : bodies) captures.complete(*body.graph);
    return bodies;
  }

  void add_call(const NodeProto& node, const FunctionProto& function, const Place& place) {
    check_call(node, function, place.call);
    ++open_calls_;
    count_inlined(function.inputs.size() + function.outputs.size() + function.defaults.size());
    Scope scope(place.scope->frame(), nullptr, function.inputs.size() + function.nodes.size());
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.define(function.inputs[i], input_of(node, i, *place.scope));
    }
    Call call{&function, place.call, name_at(place, node), {}};
    if (call.path.empty()) call.path = node.type;
    for (const AttributeProto& attribute : node.attributes) {
      if (const auto argument = resolve(attribute, place)) call.arguments.emplace(attribute.name, *argument);
    }
    for (const AttributeProto& fallback : function.defaults) {
      call.arguments.emplace(fallback.name, Argument{&fallback, {&scope, &call}});
    }

    const Values outputs = outputs_of(node, *place.scope);
    ByName<ir::Value*> given;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr) given.emplace(function.outputs[i], outputs[i]);
    }
    add_nodes(function.nodes, {&scope, &call}, given);
    // What is left is an input, a constant or a value that the function returns twice.
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr || outputs[i]->producer() != nullptr) continue;
      scope.graph().add_node({"Identity"}, {result_named(function.outputs[i], scope)}, {outputs[i]});
    }
    --open_calls_;
  }

  static void check_call(const NodeProto& node, const FunctionProto& function, const Call* caller) {
    for (; caller != nullptr; caller = caller->caller) {
      if (caller->function != &function) continue;
      invalid_graph("the function '{}' calls itself, which ONNX does not allow. Write the recursion as a Loop.",
                    function.name);
    }
    if (node.inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size()) {
      invalid_graph("{} has {} inputs and {} outputs, but its function has {} and {}. Export the model again.",
                    label(node), node.inputs.size(), node.outputs.size(), function.inputs.size(),
                    function.outputs.size());
    }
  }

  int opset_of(const NodeProto& node, const Call* call) const {
    for (const Opsets* opsets : {call != nullptr ? &call->function->opsets : &model_->opsets, &model_->opsets}) {
      if (const auto found = opsets->find(node.domain); found != opsets->end()) return found->second;
    }
    // Converters and graph optimisers add operators without importing their domains. ONNX Runtime takes the newest.
    if (node.domain == kOnnxDomain) return kNewestOpset;
    return node.domain == kMlDomain ? kNewestMlOpset : 1;
  }

  void count_inlined(size_t parts) {
    if (open_calls_ == 0) return;
    inlined_parts_ += parts;
    if (inlined_parts_ <= kMaxInlinedParts) return;
    fail(ErrorCode::NotImplemented,
         "its functions expand to more than {} nodes, edges and attributes, which is Ortolan's limit. Write the "
         "repetition as a Loop.",
         kMaxInlinedParts);
  }

  const ModelProto* model_;
  /// By name, domain and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  std::vector<std::string> warnings_;
  int depth_ = 0;
  int open_calls_ = 0;
  size_t inlined_parts_ = 0;
};

}  // namespace

ir::Model build_graph(const ModelProto& proto) {
  ir::Model model{.graph = std::make_unique<ir::Graph>()};
  Frame frame(*model.graph);
  GraphBuilder builder(proto);
  model.inputs = builder.fill(proto.graph, frame, {});
  model.warnings = builder.warnings();
  for (const ir::Port& input : model.inputs) check_rank(input);
  for (const auto& [name, type] : proto.graph.outputs) model.outputs.push_back({std::string(name), type});
  return model;
}

}  // namespace ortolan::impl::onnx
