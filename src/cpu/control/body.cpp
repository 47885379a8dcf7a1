#include "cpu/control/body.h"

namespace ortolan::impl::cpu {
namespace {

int known_parts(const Fact& fact) {
  int parts = fact.known ? 1 : 0;
  for (const Dim dim : fact.dims) parts += dim.is_known() ? 1 : 0;
  return parts;
}

/// Counts the loops whose bodies this thread is inferring, one inside the other.
class LoopNesting {
 public:
  LoopNesting() { ++depth; }
  LoopNesting(const LoopNesting&) = delete;
  LoopNesting& operator=(const LoopNesting&) = delete;
  ~LoopNesting() { --depth; }

  /// Each round of a loop infers all the loops inside it, so deep ones must make do with one round.
  static bool allows_rounds() { return depth <= 3; }

 private:
  static inline thread_local int depth = 0;
};

}  // namespace

BodyInfo read_body(NodeInfo& node, std::string_view name, size_t inputs, size_t outputs) {
  BodyInfo body = node.body(name);
  if (body.input_count != inputs || body.declared_outputs.size() < outputs) {
    invalid_graph(
        "its {} has {} inputs and {} outputs, but the node needs {} and {}. Check the model with onnx.checker.", name,
        body.input_count, body.declared_outputs.size(), inputs, outputs);
  }
  return body;
}

Fact common_fact(const Fact& a, const Fact& b) {
  if (!a.known || !b.known || a.kind != b.kind || a.type != b.type || a.rank() != b.rank()) return {};
  Fact common(a.type, a.dims);
  common.kind = a.kind;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (!known_equal(a.dims[axis], b.dims[axis])) common.dims[axis] = Dim::unknown();
  }
  return common;
}

void describe_output(Inference& op, size_t index, const Fact& fact) {
  if (fact.is_tensor()) {
    op.set_output(index, fact.type, fact.dims);
  } else if (fact.known) {
    op.set_output(index, fact.kind, fact.type);
  }
}

std::vector<Fact> infer_loop_body(const Inference& op, size_t body, std::span<Fact> inputs, const Carried& carried) {
  const LoopNesting nesting;
  const std::span<Fact> states = inputs.subspan(carried.first_input, carried.count);
  constexpr int kMaxRounds = 4;
  for (int round = 0;; ++round) {
    const bool gives_up = round == kMaxRounds || !LoopNesting::allows_rounds();
    for (Fact& state : states) state = gives_up ? Fact() : common_fact(state, state);
    std::vector<Fact> outputs = op.infer_body(body, inputs);
    bool confirmed = true;
    for (size_t i = 0; i < states.size(); ++i) {
      const Fact weaker = common_fact(states[i], outputs[carried.first_output + i]);
      confirmed &= known_parts(weaker) == known_parts(states[i]);
      states[i] = weaker;
    }
    if (confirmed) return outputs;
  }
}

const Tensor& checked_slice(const Value& slice, size_t output, int64_t iteration, const Tensor* earlier) {
  if (!slice.is_tensor()) {
    invalid_graph("its body gives {} for output {}, which must be a tensor. Check the model with onnx.checker.",
                  slice.kind(), output);
  }
  const Tensor& tensor = slice.tensor();
  if (earlier != nullptr && (tensor.type() != earlier->type() || tensor.shape() != earlier->shape())) {
    invalid_argument(
        "iteration {} gives {}{} for output {}, which was {}{} before. Only tensors of one type and shape can be "
        "stacked; collect others in a sequence.",
        iteration, tensor.type(), tensor.shape(), output, earlier->type(), earlier->shape());
  }
  return tensor;
}

Tensor declared_slice(const ir::DeclaredType& declared, size_t output) {
  if (declared.kind != ir::DeclaredType::Kind::Tensor || declared.element == ElementType::Undefined) {
    invalid_graph("its body never ran and declares no tensor type for output {}. Declare the types of its outputs.",
                  output);
  }
  Shape shape;
  if (declared.dims) {
    for (const ir::DeclaredDim& dim : *declared.dims) shape.push_back(dim.size.value_or(0));
  }
  return {declared.element, shape, nullptr};
}

}  // namespace ortolan::impl::cpu
