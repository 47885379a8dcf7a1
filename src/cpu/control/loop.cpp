#include <algorithm>
#include <limits>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "cpu/control/body.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Collects the slices of one scan output, whose number is known only at the end, in a tensor that doubles when full.
class SliceStack {
 public:
  explicit SliceStack(size_t output) : output_(output) {}

  void push(const Value& value, const Threads& threads) {
    const Tensor& slice = checked_slice(value, output_, count_, count_ > 0 ? &last_ : nullptr);
    if (count_ == 0 || count_ == buffer_.dim(0)) {
      Tensor larger = Tensor::allocate(slice.type(), Shape{std::max<int64_t>(2 * count_, 1)} + slice.shape());
      if (count_ > 0) compute::copy(buffer_, larger.sliced(0, 0, count_), threads);
      buffer_ = std::move(larger);
    }
    last_ = buffer_.selected(0, count_++);
    compute::copy(slice, last_, threads);
  }

  void finish(Execution& op, const ir::DeclaredType& declared) const {
    if (!op.has_output(output_)) return;
    const Tensor slice = count_ > 0 ? last_ : declared_slice(declared, output_);
    const Tensor& output = op.allocate_output(output_, slice.type(), Shape{count_} + slice.shape());
    if (count_ > 0) compute::copy(buffer_.sliced(0, 0, count_), output, op.threads());
  }

 private:
  size_t output_;
  int64_t count_ = 0;
  Tensor buffer_;
  Tensor last_;
};

bool read_condition(const Value& value) {
  if (!value.is_tensor() || value.type() != ElementType::Bool || value.tensor().size() != 1) {
    invalid_graph("its body gives {} as the condition, which must be one bool. Make that the body's first output.",
                  Fact(value));
  }
  return *value.tensor().data<bool>();
}

bool is_true(const Fact& condition) {
  return condition.elements && condition.elements->size() == 1 && (*condition.elements)[0].is(1);
}

/// The node's inputs are (trip count, condition, states...), and its outputs (states..., scan outputs...).
/// The body's inputs are (iteration, condition, states...), and its outputs (condition, states..., slices...).
/// The body's condition ends the loop even if the node has none, since that is how exporters spell `break`.
class Loop final : public Kernel {
 public:
  explicit Loop(NodeInfo& node)
      : states_(std::max<size_t>(node.input_count(), 2) - 2),
        body_(read_body(node, "body", 2 + states_, 1 + std::max(states_, node.output_count()))) {}

  void infer(Inference& op) const override {
    const Dim trips = op.has_input(0) ? op.integer(0) : Dim::unknown();
    if (op.has_input(1)) op.expect_one_element(1);
    if (!op.is_compiling()) return;

    std::vector<Fact> inputs{Fact(ElementType::Int64, {}), Fact(ElementType::Bool, {})};
    inputs[1].elements = Dims{1};
    for (size_t i = 0; i < states_; ++i) inputs.push_back(op.input(2 + i));
    const std::vector<Fact> outputs = infer_loop_body(op, body_.index, inputs, {2, 1, states_});
    for (size_t i = 0; i < states_; ++i) describe_output(op, i, inputs[2 + i]);
    if (op.output_count() <= states_) return;

    const bool starts = (!op.has_input(1) || op.integer(1).is(1)) && (!op.has_input(0) || assume_at_most(1, trips));
    const Dim count = starts && is_true(outputs[0]) ? trips : Dim::unknown();
    for (size_t i = states_; i < op.output_count(); ++i) {
      const Fact slice = starts ? outputs[1 + i] : slice_if_any(outputs[1 + i], i);
      if (slice.is_tensor()) op.set_output(i, slice.type, Dims{count} + slice.dims);
    }
  }

  void execute(Execution& op) const override {
    const int64_t trips = op.has_input(0) ? *op.input(0).data<int64_t>() : std::numeric_limits<int64_t>::max();
    bool goes_on = !op.has_input(1) || *op.input(1).data<bool>();
    int64_t iteration = 0;
    static constexpr bool kTrue = true;

    // Each state's next value takes the place of the last, which the body may therefore update where it lies.
    const ScratchValues values(1 + body_.declared_outputs.size());
    const std::span<Value> inputs = values.span().first(body_.input_count);
    const std::span<Value> outputs = values.span().subspan(1);
    // The first two are borrowed, so that a body that returns them has to copy them.
    inputs[0] = Tensor(ElementType::Int64, {}, &iteration);
    for (size_t i = 0; i < states_; ++i) inputs[2 + i] = op.value(2 + i);
    std::vector<SliceStack> stacks;
    for (size_t i = states_; i < op.output_count(); ++i) stacks.emplace_back(i);

    for (; goes_on && iteration < trips; ++iteration) {
      check_cancelled();
      inputs[1] = Tensor(ElementType::Bool, {}, &kTrue);
      op.run_body(body_.index, inputs, outputs);
      goes_on = read_condition(outputs[0]);
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(outputs[1 + states_ + i], op.threads());
    }
    for (size_t i = 0; i < states_; ++i) op.set_output(i, std::move(inputs[2 + i]));
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].finish(op, body_.declared_outputs[1 + states_ + i]);
  }

 private:
  /// What holds of a scan output's slices whether or not the body runs.
  Fact slice_if_any(const Fact& inferred, size_t output) const {
    const ir::DeclaredType& declared = body_.declared_outputs[1 + output];
    if (declared.element == ElementType::Undefined) return {};
    const Tensor slice = declared_slice(declared, output);
    return common_fact(inferred, Fact(slice.type(), Dims(slice.shape())));
  }

  size_t states_;
  BodyInfo body_;
};

}  // namespace

void add_loop_operators(Registry& registry) {
  registry.add("Loop", since(1), {optional(kInt64), optional(kBool), repeated(kAnyValue)}, make<Loop>, kAnyNumber);
}

}  // namespace ortolan::impl::cpu
