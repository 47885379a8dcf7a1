#include "compute/attention/attention.h"
#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/reduce/softmax.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/score_matrix.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// A graph that maps all the scores, or all the weights, to others of the same type and shape. It may be absent.
class Modifier {
 public:
  Modifier(NodeInfo& node, const char* name) : name_(name) {
    if (!node.has(name)) return;
    const BodyInfo body = node.body(name);
    if (body.input_count != 1 || body.declared_outputs.size() != 1) {
      invalid_graph("its graph '{}' has {} inputs and {} outputs. Give it one of each.", name, body.input_count,
                    body.declared_outputs.size());
    }
    body_ = body.index;
  }

  bool is_present() const { return body_.has_value(); }

  void infer(const Inference& op, const Fact& scores) const {
    if (body_ && op.is_compiling()) op.infer_body(*body_, std::span(&scores, 1));
  }

  /// Replaces `scores`, which the graph sees in the type `seen`.
  void apply(const Execution& op, const Tensor& scores, ElementType seen) const {
    if (!body_) return;
    const Value input = compute::converted(scores, seen, op.threads());
    Value output;
    op.run_body(*body_, std::span(&input, 1), std::span(&output, 1));
    if (!output.is_tensor() || output.type() != seen || !(output.tensor().shape() == scores.shape())) {
      invalid_graph("its graph '{}' turned {} into {}. Make it keep the type and the shape.", name_, Fact(input),
                    Fact(output));
    }
    // The result may be a view of the very scores that it replaces.
    compute::convert(compute::clone(output.tensor(), op.threads()), scores, op.threads());
  }

 private:
  const char* name_;
  std::optional<size_t> body_;
};

class FlexAttention final : public Kernel {
 public:
  explicit FlexAttention(NodeInfo& node)
      : Kernel({.strided = {0, 1, 2}, .computes_in_float32 = true}),
        scale_(node.has("scale") ? std::optional(node.number("scale")) : std::nullopt),
        precision_(node.element_type("softmax_precision", ElementType::Undefined)),
        score_modifier_(node, "score_mod"),
        weight_modifier_(node, "prob_mod") {
    if (precision_ != ElementType::Undefined && !kFloats.contains(precision_)) {
      invalid_graph("attribute 'softmax_precision' is {}. Use one of: {}.", precision_, kFloats);
    }
  }

  void infer(Inference& op) const override {
    for (size_t i = 0; i < 3; ++i) op.expect_rank(i, 4, "[batch, heads, sequence, size]");
    const auto [q, k, v] = attention_dims(op, 0, 0);
    const Dim batch = agreed(op, "batch size", 0, q.batch, 1, k.batch);
    const Fact scores(precision(op.input(0).type), {batch, q.heads, q.length, k.length});
    score_modifier_.infer(op, scores);
    weight_modifier_.infer(op, scores);
    op.set_output(0, op.input(0).type, {batch, q.heads, q.length, v.size});
  }

  void execute(Execution& op) const override {
    const Threads& threads = op.threads();
    const double scale = scale_ ? *scale_ : default_scale(op.input(0).dim(3));
    const ElementType seen = precision(op.input(0).type());
    const ElementType type = seen == ElementType::Float64 ? seen : op.input(0).type();
    if (type == ElementType::Float32 && !score_modifier_.is_present() && !weight_modifier_.is_present()) {
      compute::attend({op.input(0), op.input(1), op.input(2), op.output(), static_cast<float>(scale)}, threads);
      return;
    }
    const auto input = [&](size_t index) { return compute::converted(op.input(index), type, threads); };
    const Tensor scores = scaled_scores(input(0), input(1), scale, threads);
    score_modifier_.apply(op, scores, seen);
    compute::softmax(scores, 3, 4, compute::SoftmaxForm::Probabilities, scores, threads);
    weight_modifier_.apply(op, scores, seen);
    weigh_values(scores, input(2), op.output(), threads);
  }

 private:
  ElementType precision(ElementType input) const {
    if (precision_ != ElementType::Undefined) return precision_;
    return input == ElementType::Float64 ? input : ElementType::Float32;
  }

  std::optional<float> scale_;
  ElementType precision_;
  Modifier score_modifier_;
  Modifier weight_modifier_;
};

}  // namespace

void add_flex_attention_operators(Registry& registry) {
  registry.add(kPreviewDomain, "FlexAttention", since(1), {kFloats, like(0), like(0)}, make<FlexAttention>);
}

}  // namespace ortolan::impl::cpu
