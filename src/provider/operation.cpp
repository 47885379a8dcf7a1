#include "provider/operation.h"

#include <algorithm>
#include <new>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "ir/graph.h"
#include "memory/scratch.h"
#include "provider/scratch_values.h"

namespace ortolan::impl {
namespace {

using Presence = Parameter::Presence;

const Parameter& parameter_at(const OperatorSpec& spec, size_t index) {
  return spec.inputs[std::min(index, spec.inputs.size() - 1)];
}

/// A value that a pass made has no name, but what it was made from has.
std::string name_for_errors(const ir::Value* value) {
  constexpr int kMostSteps = 4;
  for (int step = 0; value != nullptr && value->name.empty() && step < kMostSteps; ++step) {
    value = value->producer() != nullptr ? value->producer()->input(0) : nullptr;
  }
  return value != nullptr ? value->name : "";
}

ValueKind kind_of(const Parameter& parameter) {
  if (parameter.kinds == Parameter::Kinds::Tensor) return ValueKind::Tensor;
  return parameter.kinds == Parameter::Kinds::Sequence ? ValueKind::Sequence : ValueKind::Map;
}

std::optional<Shape> shape_of(const Fact& fact) { return fact.is_tensor() ? constant_shape(fact.dims) : std::nullopt; }

bool is_half(const Value* value) {
  return value != nullptr && value->is_tensor() && kHalfFloats.contains(value->type());
}

int64_t aligned_size(ElementType type, const Tensor& like) {
  return round_up(checked_multiply(like.size(), element_size(type)), kAlignment);
}

template <class Action>
void labelling_errors(const std::string& label, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    throw_with_context(error, label);
  }
}

/// Gives a kernel that computes in float32 new memory for an output that it sizes itself and that is narrowed later.
class WideningHost final : public Host {
 public:
  explicit WideningHost(const Host& host) : Host(host.threads()), host_(&host) {}
  std::span<const int64_t> symbols() const override { return host_->symbols(); }

 private:
  const Host* host_;
};

}  // namespace

Operation::Operation(const OperatorSpec& spec, const ir::Node& node, const CompileOptions& options,
                     FunctionRef<std::unique_ptr<Kernel>(NodeInfo&)> make)
    : spec_(&spec), label_(node.label()) {
  for (const ir::Value* input : node.inputs()) input_names_.push_back(name_for_errors(input));
  labelling_errors(label_, [&] {
    check_arity(node);
    NodeInfo info(node, &options);
    kernel_ = make(info);
    info.check_all_attributes_read();
  });
}

void Operation::check_arity(const ir::Node& node) const {
  const std::vector<Parameter>& parameters = spec_->inputs;
  const bool variadic = !parameters.empty() && parameters.back().is_variadic();
  if (!variadic && node.inputs().size() > parameters.size()) {
    invalid_graph("it has {} inputs, but takes at most {} in opset {}. Check the model with onnx.checker.",
                  node.inputs().size(), parameters.size(), node.op.opset);
  }
  for (size_t i = 0; i < std::max(parameters.size(), node.inputs().size()); ++i) {
    const Parameter& parameter = parameter_at(*spec_, i);
    const bool needed =
        parameter.presence == Presence::Repeated ? i < node.inputs().size() : parameter.presence == Presence::Required;
    if (needed && node.input(i) == nullptr) {
      invalid_graph("its input {} is missing, but is required in opset {}. Check the model with onnx.checker.", i,
                    node.op.opset);
    }
  }
  if (node.outputs().empty() || node.outputs().size() > static_cast<size_t>(spec_->outputs.most)) {
    invalid_graph("it has {} outputs, but gives 1 to {}. Check the model with onnx.checker.", node.outputs().size(),
                  spec_->outputs.most);
  }
}

void Operation::check_types_unlabelled(std::span<const Fact* const> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Parameter& parameter = parameter_at(*spec_, i);
    if (inputs[i] == nullptr || !inputs[i]->known || parameter.kinds == Parameter::Kinds::Any) continue;
    const Fact& input = *inputs[i];
    if (input.kind != kind_of(parameter)) {
      invalid_graph("input '{}' is {}, but must be {}. Check the model with onnx.checker.", input_names_[i], input.kind,
                    kind_of(parameter));
    }
    const Fact* model = parameter.like >= 0 ? inputs[parameter.like] : nullptr;
    // `prepare` relies on a constant's type, even if the input that it must be like is not known yet.
    const TypeSet types = model != nullptr && !model->known ? spec_->inputs[parameter.like].types : parameter.types;
    if (!types.contains(input.type)) {
      fail(ErrorCode::NotImplemented, "input '{}' has type {}, which {} does not take. Cast it to one of: {}.",
           input_names_[i], input.type, spec_->name, types);
    }
    if (model != nullptr && model->known && model->type != input.type) {
      invalid_graph("inputs '{}' and '{}' have types {} and {}, but must have the same. Cast one of them.",
                    input_names_[parameter.like], input_names_[i], model->type, input.type);
    }
  }
}

void Operation::check_types(std::span<const Fact* const> inputs) const {
  labelling_errors(label_, [&] { check_types_unlabelled(inputs); });
}

void Operation::infer(std::span<const Fact* const> inputs, std::span<Fact> outputs, BodyInference* compiler) const {
  check_types(inputs);
  if (std::ranges::any_of(inputs, [](const Fact* input) { return input != nullptr && !input->known; })) return;
  Inference inference({inputs, outputs, input_names_, compiler});
  labelling_errors(label_, [&] { kernel_->infer(inference); });
}

void Operation::prepare(Preparation& preparation) {
  labelling_errors(label_, [&] { kernel_->prepare(preparation); });
}

void Operation::run(std::span<const Value* const> inputs, std::span<Value* const> outputs, Host& host) const {
  try {
    run_unlabelled(inputs, outputs, host);
  } catch (const Error& error) {
    throw_with_context(error, label_);
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, "{}: ran out of memory. Feed smaller inputs.", label_);
  }
}

void Operation::run_unlabelled(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                               Host& host) const {
  const Scratch<Fact> facts(std::ssize(inputs) + std::ssize(outputs));
  const Scratch<const Fact*> input_facts(std::ssize(inputs));
  bool copies = false;
  for (int64_t i = 0; i < input_facts.size(); ++i) {
    input_facts[i] = inputs[i] != nullptr ? new (&facts[i]) Fact(*inputs[i]) : nullptr;
    copies |= needs_copy(i, inputs[i]);
  }
  const std::span<Fact> output_facts = facts.span().subspan(inputs.size());
  for (Fact& fact : output_facts) new (&fact) Fact;

  check_types_unlabelled(input_facts.span());
  Inference inference({input_facts.span(), output_facts, input_names_});
  kernel_->infer(inference);
  if (traits().views && try_views(inputs, outputs, output_facts, host)) return;

  bool has_work = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    if (const std::optional<Shape> shape = shape_of(output_facts[i])) {
      *outputs[i] = host.allocate(i, output_facts[i].type, *shape);
      has_work |= outputs[i]->tensor().size() > 0;
    } else {
      outputs[i]->reset();
      has_work = true;
    }
    copies |= traits().computes_in_float32 && kHalfFloats.contains(output_facts[i].type);
  }
  if (!has_work) return;
  if (copies) return execute_on_copies(inputs, outputs, output_facts, host);
  execute(inputs, outputs, host);
}

bool Operation::try_views(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                          std::span<const Fact> facts, Host& host) const {
  if (!inputs[0]->is_tensor()) return false;
  const Execution execution(inputs, outputs, input_names_, host);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const std::optional<Shape> shape = shape_of(facts[i]);
    std::optional<Tensor> view = shape ? kernel_->view(execution, i, *shape) : std::nullopt;
    if (!view) return false;
    if (host.accepts_view(i, *view)) {
      *outputs[i] = std::move(*view);
    } else {
      *outputs[i] = host.allocate(i, view->type(), *shape);
      compute::copy(*view, outputs[i]->tensor(), host.threads());
    }
  }
  return true;
}

bool Operation::needs_copy(size_t index, const Value* input) const {
  if (input == nullptr || !input->is_tensor() || input->tensor().data() == nullptr) return false;
  const bool unreadable = !input->tensor().is_contiguous() && !traits().strided.contains(index);
  return (unreadable || (traits().computes_in_float32 && is_half(input))) && !traits().shape_only.contains(index);
}

/// Runs the kernel on contiguous, and perhaps widened, stand-ins for the tensors that it cannot take as they are.
void Operation::execute_on_copies(std::span<const Value* const> inputs, std::span<Value* const> outputs,
                                  std::span<const Fact> facts, Host& host) const {
  const bool widens = traits().computes_in_float32;
  const auto seen_type = [&](const Value* value) {
    return widens && is_half(value) ? ElementType::Float32 : value->type();
  };
  const auto is_narrowed = [&](size_t i) {
    return widens && outputs[i] != nullptr && kHalfFloats.contains(facts[i].type);
  };
  int64_t bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (needs_copy(i, inputs[i])) bytes = checked_add(bytes, aligned_size(seen_type(inputs[i]), inputs[i]->tensor()));
  }
  bool narrows_unsized = false;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_narrowed(i)) continue;
    narrows_unsized |= outputs[i]->is_none();
    if (!outputs[i]->is_none()) bytes = checked_add(bytes, aligned_size(ElementType::Float32, outputs[i]->tensor()));
  }

  const Scratch<std::byte> memory(bytes);
  std::byte* next = memory.data();
  const ScratchValues stand_ins(inputs.size() + outputs.size());
  Value* unused = stand_ins.span().data();
  const auto stand_in = [&](const Value* value) {
    const ElementType type = seen_type(value);
    const Shape& shape = value->tensor().shape();
    if (type == ElementType::String) return &(*unused++ = Tensor::allocate(type, shape));
    return &(*unused++ = Tensor(type, shape, std::exchange(next, next + aligned_size(type, value->tensor()))));
  };
  const Scratch<const Value*> seen_inputs(std::ssize(inputs));
  const Scratch<Value*> seen_outputs(std::ssize(outputs));
  for (int64_t i = 0; i < seen_inputs.size(); ++i) {
    seen_inputs[i] = needs_copy(i, inputs[i]) ? stand_in(inputs[i]) : inputs[i];
    if (seen_inputs[i] != inputs[i]) compute::convert(inputs[i]->tensor(), seen_inputs[i]->tensor(), host.threads());
  }
  for (int64_t i = 0; i < seen_outputs.size(); ++i) {
    seen_outputs[i] = outputs[i];
    if (is_narrowed(i)) seen_outputs[i] = outputs[i]->is_none() ? unused++ : stand_in(outputs[i]);
  }

  WideningHost widening_host(host);
  execute(seen_inputs.span(), seen_outputs.span(), narrows_unsized ? widening_host : host);

  for (int64_t i = 0; i < seen_outputs.size(); ++i) {
    if (!is_narrowed(i)) continue;
    const Tensor& wide = seen_outputs[i]->tensor();
    if (outputs[i]->is_none()) *outputs[i] = host.allocate(i, facts[i].type, wide.shape());
    compute::convert(wide, outputs[i]->tensor(), host.threads());
  }
}

void Operation::execute(std::span<const Value* const> inputs, std::span<Value* const> outputs, Host& host) const {
  Execution execution(inputs, outputs, input_names_, host);
  kernel_->execute(execution);
  if (host.is_profiling()) host.count_multiply_adds(kernel_->multiply_adds(execution));
}

}  // namespace ortolan::impl
