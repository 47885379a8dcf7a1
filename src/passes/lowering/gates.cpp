// com.microsoft's gates, spelled in standard operators. They then join the programs and epilogues around them.

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

void set_narrowed_output(const Lowering& op, size_t output, ir::Value* wide) {
  op.set_output(output, op.add("CastLike", {wide, op.input(0)}));
}

bool gated_add(Lowering& op) {
  enum Input : uint8_t { X, Y, Gate, GateWeight };
  if (op.input(GateWeight) != nullptr) {
    fail(ErrorCode::NotImplemented, "it has the input gate_weight, which is for CUDA. Export the model for the CPU.");
  }
  op.set_output(0, op.sum(op.input(X), op.add("Mul", {op.input(Y), op.input(Gate)})));
  return true;
}

bool linear_attention_gate(Lowering& op) {
  enum Input : uint8_t { RawDecay, DecayBias, DecayScale, RawRate };
  enum Output : uint8_t { Decay, Rate };
  ir::Value* softened = op.add("Softplus", {op.sum(op.to_float32(op.input(RawDecay)), op.input(DecayBias))});
  set_narrowed_output(op, Decay, op.add("Mul", {softened, op.input(DecayScale)}));
  if (!op.wants(Rate)) return true;
  if (op.input(RawRate) == nullptr) invalid_graph("its output beta is used, but its input b is missing. Give b.");
  op.set_output(Rate, op.add("Sigmoid", {op.input(RawRate)}));
  return true;
}

/// The last axis holds several heads, each as long as the scale, which are normalised apart.
bool gated_norm(Lowering& op) {
  enum Input : uint8_t { X, Scale, Gate };
  enum class Activation : uint8_t { Silu, Swish, Sigmoid };
  op.expect_rank(Scale, 1, "[head size]");
  ir::Value* size = op.size(op.input(Scale), -1);
  ir::Value* heads = op.add("Div", {op.size(op.input(X), -1), size});
  ir::Value* by_heads = op.reshape(op.to_float32(op.input(X)), {op.leading_sizes(op.input(X), -1), heads, size});
  ir::Value* normalized =
      op.add("RMSNormalization", {by_heads, op.to_float32(op.input(Scale))}, op.passed_on({"epsilon"}));
  const Activation activation = op.attributes.choice("activation", {"silu", "swish", "sigmoid"}, Activation::Silu);
  ir::Value* gate = op.add(activation == Activation::Sigmoid ? "Sigmoid" : "Swish", {op.to_float32(op.input(Gate))});
  set_narrowed_output(op, 0, op.add("Mul", {op.reshape(normalized, {op.add("Shape", {op.input(X)})}), gate}));
  return true;
}

}  // namespace

void add_gate_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("GatedAdd"), lower_by<gated_add>});
  rules.push_back({microsoft("GatedRMSNorm"), lower_by<gated_norm>});
  rules.push_back({microsoft("LinearAttentionGate"), lower_by<linear_attention_gate>});
}

}  // namespace ortolan::impl::passes
