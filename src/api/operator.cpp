#include "ortolan/operator.h"

#include <algorithm>
#include <utility>

#include "api/bridge.h"
#include "api/read_only.h"
#include "base/error.h"
#include "base/fork.h"
#include "compute/copy/copy.h"
#include "cpu/cpu_provider.h"
#include "ir/graph.h"
#include "memory/scratch.h"
#include "parallel/thread_pool.h"
#include "provider/compile_options.h"
#include "runtime/destinations.h"

namespace ortolan {
namespace {

using api::inner;
using api::tensor_of;
using impl::invalid_argument;
using impl::Tensor;

impl::ir::AttributeValue internal(const Value& tensor) {
  return std::make_shared<const impl::Constant>(impl::compute::clone(tensor_of(tensor), impl::single_thread()));
}

template <class T>
impl::ir::AttributeValue internal(const T& plain) {
  return plain;
}

std::unique_ptr<impl::Operation> create_operation(const Node& node) {
  if (node.domain == impl::kFusedDomain) {
    impl::invalid_graph("domain '{}' is Ortolan's own. Use an operator from supported_operators().", node.domain);
  }
  if (node.output_count < 1)
    impl::invalid_graph("{} is given {} outputs. Ask for 1 or more.", node.type, node.output_count);
  impl::ir::Operator op{.type = node.type,
                        .domain = std::string(impl::normal_domain(node.domain)),
                        .opset = node.opset.value_or(impl::kNewestOpset),
                        .integers_serve_as_floats = true};
  for (const Attribute& attribute : node.attributes) {
    op.attributes.emplace_back(attribute.name,
                               std::visit([](const auto& value) { return internal(value); }, attribute.value));
  }
  impl::ir::Graph graph;
  std::vector<impl::ir::Value*> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? nullptr : graph.add_input(name));
  std::vector<impl::ir::Value*> outputs(node.output_count);
  for (impl::ir::Value*& output : outputs) output = graph.add_value("");
  return impl::cpu::provider().create(graph.add_node(std::move(op), inputs, outputs), {.optimize = false});
}

void check_output(size_t index, const Tensor& given, ElementType type, const impl::Shape& shape) {
  if (given.type() != type || given.shape() != shape) {
    invalid_argument("output {} is {}{}, but the result is {}{}. Pass a tensor of the result's type and shape.", index,
                     given.type(), given.shape(), type, shape);
  }
  impl::runtime::check_destination(given, std::to_string(index));
}

/// Checks the caller's outputs before the kernel starts, and lends it their memory where that is safe.
class CallerHost final : public impl::Host {
 public:
  CallerHost(const impl::Threads& threads, List<Value> inputs, List<Value> outputs)
      : Host(threads), inputs_(inputs), outputs_(outputs) {}

  Tensor allocate(size_t output, ElementType type, const impl::Shape& shape) override {
    const Tensor& given = tensor_of(outputs_[output]);
    check_output(output, given, type, shape);
    return can_lend(given) ? given : Tensor::allocate(type, shape);
  }

 private:
  // A kernel may fill one output before it asks for the next, and may meet a bad string half-way.
  bool can_lend(const Tensor& given) const {
    return outputs_.size() == 1 && given.is_contiguous() && std::ranges::none_of(inputs_, [&](const Value& input) {
             return input.type() == ElementType::String || impl::runtime::overlap(inner(input), given);
           });
  }

  List<Value> inputs_;
  List<Value> outputs_;
};

Parameter publish(const impl::OperatorSpec& row, const impl::Parameter& parameter) {
  impl::TypeSet types = parameter.types;
  for (int like = parameter.like; like >= 0; like = row.inputs[like].like) types.bits &= row.inputs[like].types.bits;
  return {static_cast<Parameter::Presence>(parameter.presence), static_cast<Parameter::Kind>(parameter.kinds),
          types.members(), parameter.like >= 0 ? std::optional(parameter.like) : std::nullopt};
}

}  // namespace

struct Operator::State {
  State(const Node& node, int thread_count)
      : operation(create_operation(node)),
        input_names(node.inputs),
        output_count(node.output_count),
        threads(thread_count) {}

  std::vector<Value> run(List<Value> inputs, impl::Host& host) const {
    if (inputs.size() != input_names.size()) {
      invalid_argument("{}: {} inputs are given, but its node names {}. Give one for each.", operation->label(),
                       inputs.size(), input_names.size());
    }
    int64_t count = std::ssize(inputs);
    while (count > 0 && input_names[count - 1].empty()) --count;
    const impl::Scratch<const impl::Value*> arguments(count);
    for (int64_t i = 0; i < count; ++i) arguments[i] = input_names[i].empty() ? nullptr : &inner(inputs[i]);
    std::vector<Value> results(output_count);
    const impl::Scratch<impl::Value*> slots(output_count);
    for (int i = 0; i < output_count; ++i) slots[i] = &inner(results[i]);
    operation->run(arguments.span(), slots.span(), host);
    return results;
  }

  std::unique_ptr<impl::Operation> operation;
  std::vector<std::string> input_names;
  int output_count;
  impl::PoolThreads threads;
};

Operator::Operator(const Node& node, int threads) {
  if (threads < 0)
    invalid_argument("the number of threads is {}. Give a positive number, or 0 for all cores.", threads);
  const impl::ForkDelay no_fork;
  state_ = std::make_shared<const State>(node, threads);
}

std::vector<Value> Operator::run(List<Value> inputs) const {
  impl::Host host(state_->threads);
  std::vector<Value> results = state_->run(inputs, host);
  for (Value& result : results) inner(result) = impl::compute::unshared(std::move(inner(result)), state_->threads);
  return results;
}

void Operator::run_into(List<Value> inputs, List<Value> outputs) const {
  if (std::ssize(outputs) != state_->output_count) {
    invalid_argument("{}: {} outputs are given, but its node has {}. Give one for each.", state_->operation->label(),
                     outputs.size(), state_->output_count);
  }
  for (size_t i = 0; i < outputs.size(); ++i) api::check_writable(outputs[i], std::to_string(i));
  CallerHost host(state_->threads, inputs, outputs);
  std::vector<Value> results = state_->run(inputs, host);
  const auto is_in_place = [&](size_t i) {
    return results[i].data() == outputs[i].data() && outputs[i].is_contiguous() && results[i].is_contiguous();
  };
  // A kernel may also hand over a finished value, which the host has not seen and which may be one of the inputs.
  for (size_t i = 0; i < outputs.size(); ++i) {
    check_output(i, tensor_of(outputs[i]), results[i].type(), tensor_of(results[i]).shape());
    if (!is_in_place(i)) inner(results[i]) = impl::compute::unshared(std::move(inner(results[i])), state_->threads);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_in_place(i)) impl::compute::copy(tensor_of(results[i]), tensor_of(outputs[i]), state_->threads);
  }
}

std::vector<OperatorSupport> supported_operators() {
  std::vector<OperatorSupport> result;
  for (const impl::OperatorSpec* row : impl::cpu::provider().registry().rows()) {
    if (row->domain == impl::kFusedDomain) continue;
    std::vector<Parameter> inputs;
    inputs.reserve(row->inputs.size());
    for (const impl::Parameter& parameter : row->inputs) inputs.push_back(publish(*row, parameter));
    result.push_back({std::string(row->domain), std::string(row->name), row->opsets.first, row->opsets.last,
                      std::move(inputs), row->outputs.regular});
  }
  return result;
}

}  // namespace ortolan
