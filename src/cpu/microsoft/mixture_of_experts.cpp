// MoE and QMoE. The tokens are grouped by the experts that they choose, so a call reads each chosen expert once.

#include <algorithm>

#include "compute/copy/copy.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/microsoft/expert_activation.h"
#include "cpu/microsoft/expert_layer.h"
#include "cpu/microsoft/router.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t {
  X,
  Logits,
  FirstZeroPoints = 11,
  GivenWeights = 14,
  FirstGlobalScales,
  FirstActivationScales = 17
};

class MixtureOfExperts final : public Kernel {
 public:
  MixtureOfExperts(NodeInfo& node, Router::Experts experts, std::unique_ptr<ExpertLayer> (*layer)(NodeInfo&, size_t))
      : Kernel({.computes_in_float32 = true}),
        router_(node, experts),
        fc1_(layer(node, 1)),
        fc2_(layer(node, 2)),
        fc3_(layer(node, 3)),
        activation_(node, fc3_ != nullptr) {}

  void infer(Inference& op) const override {
    expect_an_axis(op, X);
    op.expect_rank(Logits, 2, "[tokens, experts]");
    op.expect_rank(fc1_->weights(), 3, "[experts, intermediate, hidden]");
    const Fact& x = op.input(X);
    const Dim experts = op.input(fc1_->weights()).dim(0);
    const Dim width = floor_div(op.input(fc1_->weights()).dim(1), activation_.fc1_parts());
    if (known_less(experts, router_.visits_per_token())) {
      invalid_argument("attribute 'k' is {}, but '{}' holds {} experts. Choose no more than there are.",
                       router_.visits_per_token(), op.input_name(fc1_->weights()), experts);
    }
    if (width.is(0)) {
      invalid_argument("'{}' has shape {}, which leaves the experts no features. Export the model again.",
                       op.input_name(fc1_->weights()), op.input(fc1_->weights()).dims);
    }
    const Dims routing{product(x.dims.slice(0, x.rank() - 1)), experts};
    op.expect_dims(Logits, routing);
    if (op.has_input(GivenWeights)) op.expect_dims(GivenWeights, routing);
    fc1_->check(op, experts, x.dim(-1), width * activation_.fc1_parts());
    fc2_->check(op, experts, width, x.dim(-1));
    if (fc3_) fc3_->check(op, experts, x.dim(-1), width);
    op.set_output(0, x.type, x.dims);
  }

  void prepare(Preparation& op) override {
    fc1_->prepare(op);
    fc2_->prepare(op);
    if (fc3_) fc3_->prepare(op);
  }

  void execute(Execution& op) const override {
    const Scratch<Visit> visits(op.input(Logits).dim(0) * router_.visits_per_token());
    route(op, visits.span());
    // A token's results are summed in the order of the experts, whatever is batched with it.
    sort_cancellably(visits.begin(), visits.end(), [](const Visit& a, const Visit& b) { return a.expert < b.expert; });
    compute::fill_zero(op.output(), op.threads());
    for (Visit* first = visits.begin(); first != visits.end();) {
      Visit* const last = std::ranges::upper_bound(first, visits.end(), first->expert, {}, &Visit::expert);
      add_expert(op, {first, last});
      first = last;
    }
  }

  int64_t multiply_adds(const Execution& op) const override {
    const int64_t matrices = activation_.fc1_parts() + (fc3_ ? 2 : 1);
    return op.output().size() * router_.visits_per_token() * matrices * inner_width(op);
  }

 private:
  int64_t inner_width(const Execution& op) const { return op.input(fc1_->weights()).dim(1) / activation_.fc1_parts(); }

  void route(const Execution& op, std::span<Visit> visits) const {
    const Tensor& logits = op.input(Logits);
    const int64_t experts = logits.dim(1);
    const int64_t count = router_.visits_per_token();
    parallel_for(op.threads(), logits.dim(0), 32 * experts, [&](int64_t begin, int64_t end) {
      for (int64_t token = begin; token < end; ++token) {
        const int64_t start = token * experts;
        router_.route(token, logits.span<float>().subspan(start, experts),
                      op.has_input(GivenWeights) ? op.input(GivenWeights).data<float>() + start : nullptr,
                      visits.subspan(token * count, count));
      }
    });
  }

  /// Adds one expert's weighted results to the rows of its visitors.
  void add_expert(const Execution& op, std::span<const Visit> visits) const {
    const int64_t rows = std::ssize(visits);
    const int64_t hidden = op.input(X).dim(-1);
    const Scratch<float> tokens(rows * hidden);
    parallel_for(op.threads(), rows, hidden, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::copy_n(op.input(X).data<float>() + (visits[row].token * hidden), hidden, &tokens[row * hidden]);
      }
    });
    run_expert(op, visits.front().expert, rows, tokens.data());
    parallel_for(op.threads(), rows, hidden, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* const sums = op.output().mutable_data<float>() + (visits[row].token * hidden);
        const float weight = visits[row].weight;
        for (int64_t i = 0; i < hidden; ++i) sums[i] += weight * tokens[(row * hidden) + i];
      }
    });
  }

  /// Replaces each row with the expert's result for it.
  void run_expert(const Execution& op, int64_t expert, int64_t rows, float* tokens) const {
    const int64_t width = inner_width(op);
    const int64_t fc1_width = width * activation_.fc1_parts();
    const Scratch<float> gates(checked_multiply(rows, fc1_width));
    const Scratch<float> inner(rows * width);
    fc1_->multiply(op, expert, rows, tokens, gates.data());
    if (fc3_) fc3_->multiply(op, expert, rows, tokens, inner.data());
    parallel_for(op.threads(), rows, 8 * width, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        activation_.apply(&gates[row * fc1_width], &inner[row * width], inner.span().subspan(row * width, width));
      }
    });
    fc2_->multiply(op, expert, rows, inner.data(), tokens);
  }

  Router router_;
  std::unique_ptr<ExpertLayer> fc1_;
  std::unique_ptr<ExpertLayer> fc2_;
  /// May be null.
  std::unique_ptr<ExpertLayer> fc3_;
  ExpertActivation activation_;
};

void expect_no_inputs(NodeInfo& node, size_t first, size_t end) {
  for (size_t i = first; i < end; ++i) {
    if (!node.has_input(i)) continue;
    invalid_graph("it has input {}, which 'quant_type' '{}' does not use. Remove it.", i,
                  node.text("quant_type", "int"));
  }
}

std::unique_ptr<Kernel> make_fp4(NodeInfo& node) {
  if (const int64_t layout = node.integer("weights_prepacked", -1); layout != 1) {
    fail(ErrorCode::NotImplemented,
         "attribute 'weights_prepacked' is {}, a layout of 4-bit floats for GPUs. Export them row by row, with 1.",
         layout);
  }
  expect_no_inputs(node, FirstZeroPoints, GivenWeights);
  expect_no_inputs(node, FirstActivationScales, node.input_count());
  return make<MixtureOfExperts, Router::Experts::Fp4, fp4_layer>(node);
}

std::unique_ptr<Kernel> make_quantized(NodeInfo& node) {
  const std::string format = node.text("quant_type", "int");
  if (format == "fp4" || format == "nvfp4") return make_fp4(node);
  if (format != "int") {
    fail(ErrorCode::NotImplemented,
         "attribute 'quant_type' is '{}', which Ortolan lacks. Quantize the experts to integers or to 4-bit floats.",
         format);
  }
  if (const int64_t layout = node.integer("weights_prepacked", -1); layout != -1 && layout != 0) {
    fail(ErrorCode::NotImplemented,
         "attribute 'weights_prepacked' is {}, a layout of ONNX Runtime's own. Export with plain weights.", layout);
  }
  expect_no_inputs(node, FirstGlobalScales, node.input_count());
  return make<MixtureOfExperts, Router::Experts::Quantized, quantized_layer>(node);
}

}  // namespace

void add_mixture_of_experts_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  constexpr TypeSet kCodes = ElementType::UInt8;
  constexpr Parameter kSame = like(X);
  constexpr Parameter kOptional = optional(kSame);
  constexpr Parameter kScales = optional(kTypes | ElementType::Float8E4M3FN | ElementType::Float8E8M0);
  constexpr Parameter kFactors = optional(kFloat32);
  registry.add(kMicrosoftDomain, "MoE", since(1),
               {kTypes, kSame, kSame, kOptional, kSame, kOptional, kOptional, kOptional},
               make<MixtureOfExperts, Router::Experts::Float, float_layer>);
  registry.add(kMicrosoftDomain, "QMoE", since(1), {kTypes,           kSame,
                                                    kCodes,           kScales,
                                                    kOptional,        kCodes,
                                                    kScales,          kOptional,
                                                    optional(kCodes), kScales,
                                                    kOptional,        optional(kCodes),
                                                    optional(kCodes), optional(kCodes),
                                                    kOptional,        kFactors,
                                                    kFactors,         kFactors,
                                                    kFactors,         kScales,
                                                    kScales},
               make_quantized);
}

}  // namespace ortolan::impl::cpu
