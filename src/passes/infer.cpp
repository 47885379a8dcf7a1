#include "passes/infer.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"

namespace ortolan::impl::passes {
namespace {

bool is_about_sizes(const Error& error) {
  return error.code() == ErrorCode::InvalidArgument || error.code() == ErrorCode::OutOfMemory;
}

/// Gives the unknown sizes of a value symbols of their own, so that later nodes can at least tell that they are equal.
void assign(ir::Value& value, Fact fact, SymbolTable& symbols) {
  for (int axis = 0; fact.is_tensor() && axis < fact.rank(); ++axis) {
    const Dim dim = symbols.resolve(fact.dims[axis]);
    fact.dims[axis] = dim.is_known() ? dim : symbols.opaque(&value, axis);
    if (dim.is_constant() && dim.value() < 0) fact = {};
  }
  if (fact.elements) {
    for (Dim& element : *fact.elements) element = symbols.resolve(element);
  }
  value.fact = fact;
}

bool is_small_integers(const Fact& fact) {
  if (!fact.is_tensor() || !(kIndices | kBool).contains(fact.type)) return false;
  const std::optional<Shape> shape = constant_shape(fact.dims);
  const auto is_short = [](int64_t size) { return size >= 0 && size <= kMaxRank; };
  return shape && std::ranges::all_of(*shape, is_short) && shape->size() < 8 && is_short(element_count(*shape));
}

std::optional<Dims> constant_elements(const Fact& small) {
  const Dims elements = Integers::of(small)->dims();
  return constant_shape(elements) ? std::optional(elements) : std::nullopt;
}

class Bodies final : public BodyInference {
 public:
  Bodies(ir::Node& node, Compilation& compilation)
      : node_(&node), compilation_(&compilation), inferred_(node.bodies.size()) {}

  std::vector<Fact> infer_body(size_t index, std::span<const Fact> inputs) override {
    ir::Graph& body = *node_->bodies[index].graph;
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      assign(*body.inputs()[i], i < inputs.size() ? inputs[i] : Fact(), compilation_->symbols());
    }
    for (size_t i = 0; i < body.captures().size(); ++i) body.captures()[i]->fact = node_->captures()[i]->fact;
    infer(body, *compilation_);
    inferred_[index] = true;

    // A size that only running reveals may differ between iterations, so its symbol stays inside.
    std::vector<Fact> outputs;
    for (const ir::Value* output : body.outputs()) {
      Fact& fact = outputs.emplace_back(output->fact);
      fact.elements = is_small_integers(fact) ? constant_elements(fact) : std::nullopt;
      fact.value = nullptr;
      for (Dim& dim : fact.dims) dim = dim.follows_from_inputs() ? dim : Dim::unknown();
    }
    return outputs;
  }

  /// Infers, for unknown inputs, the bodies that the rule did not reach; or all, if it failed half-way.
  void finish(bool rule_failed) {
    for (size_t index = 0; index < inferred_.size(); ++index) {
      if (rule_failed || !inferred_[index]) infer_body(index, {});
    }
  }

 private:
  ir::Node* node_;
  Compilation* compilation_;
  std::vector<bool> inferred_;
};

/// Carries symbolic elements through a kernel that only moves them, by running it on their numbers in a table.
void move_elements(const Operation& operation, std::span<const Fact* const> inputs, std::span<Fact> outputs) {
  if (!std::ranges::all_of(outputs, is_small_integers)) return;
  std::vector<Dim> table;
  std::vector<Value> values(inputs.size() + outputs.size());
  std::vector<const Value*> arguments(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    arguments[i] = inputs[i]->value;
    const bool is_moved = operation.traits().moves.contains(i);
    if (!is_moved && arguments[i] != nullptr) continue;
    if (!is_small_integers(*inputs[i])) return;
    Shape numbers;
    for (const Dim element : Integers::of(*inputs[i])->dims()) {
      if (!is_moved && !element.is_constant()) return;
      numbers.push_back(is_moved ? std::ssize(table) : element.value());
      table.push_back(element);
    }
    const Tensor tensor = Tensor::of(*constant_shape(inputs[i]->dims), numbers);
    values[i] = is_moved ? tensor : compute::converted(tensor, inputs[i]->type, single_thread());
    arguments[i] = &values[i];
  }

  std::vector<Value*> results;
  for (size_t i = inputs.size(); i < values.size(); ++i) results.push_back(&values[i]);
  Host host(single_thread());
  operation.run(arguments, results, host);
  for (size_t i = 0; i < outputs.size(); ++i) {
    Dims& elements = outputs[i].elements.emplace();
    for (const int64_t number : results[i]->tensor().span<int64_t>()) elements.push_back(table[number]);
  }
}

/// Returns the clash of shapes, if there is one.
std::optional<Error> infer_or_clash(ir::Node& node, Compilation& compilation) {
  check_cancelled();
  const Operation& operation = compilation.operation(node);
  std::vector<const Fact*> inputs;
  for (const ir::Value* input : node.inputs()) inputs.push_back(input != nullptr ? &input->fact : nullptr);
  std::vector<Fact> outputs(node.outputs().size());
  Bodies bodies(node, compilation);
  std::optional<Error> clash;
  try {
    operation.infer(inputs, outputs, &bodies);
    if (!operation.traits().moves.empty()) move_elements(operation, inputs, outputs);
  } catch (const Error& error) {
    if (!is_about_sizes(error)) throw;
    clash = error;
  }
  bodies.finish(clash.has_value());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.output(i) != nullptr) assign(*node.output(i), clash ? Fact() : outputs[i], compilation.symbols());
  }
  return clash;
}

}  // namespace

void infer(ir::Node& node, Compilation& compilation) { infer_or_clash(node, compilation); }

void infer(ir::Graph& graph, Compilation& compilation) {
  for (ir::Value* input : graph.inputs()) assign(*input, input->fact, compilation.symbols());
  for (ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) infer(*node, compilation);
}

std::optional<Error> find_clash(ir::Graph& graph, Compilation& compilation) {
  for (ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    std::optional<Error> clash = infer_or_clash(*node, compilation);
    if (clash && node->bodies.empty()) return clash;
  }
  return std::nullopt;
}

std::vector<std::string> find_unimplemented(ir::Graph& graph, Compilation& compilation) {
  std::vector<std::string> messages;
  for (ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    try {
      infer(*node, compilation);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Cancelled) throw;
      if (error.code() == ErrorCode::NotImplemented) messages.emplace_back(error.what());
    }
  }
  return messages;
}

}  // namespace ortolan::impl::passes
