// The layers of models with hyper-connections, spelled in standard operators and computed in float32. Such a model has
// several residual streams, or branches: [..., branches, hidden], or [..., branches * hidden] given `num_branches`.

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::passes {
namespace {

constexpr float kUsualEpsilon = 1e-5F;

/// Cuts the last axis into as many equal parts as the vector `count` says.
ir::Value* split_last_axis(const Lowering& op, ir::Value* x, ir::Value* count) {
  return op.reshape(x, {op.leading_sizes(x, -1), count, op.add("Div", {op.size(x, -1), count})});
}

/// Input 0, with an axis for its branches.
class Streams {
 public:
  explicit Streams(Lowering& op) : op_(&op), values_(op.to_float32(op.input(0))), rank_(op.input(0)->fact.rank()) {
    if (const int64_t branches = read_at_least(op.attributes, "num_branches", 0, 0); branches > 0) {
      values_ = split_last_axis(op, values_, op.list({branches}));
      ++rank_;
    }
    if (rank_ < 2) {
      invalid_graph("input '{}' has shape {}. Give it as [..., branches, hidden], or flattened with 'num_branches'.",
                    op.input(0)->name, op.input(0)->fact.dims);
    }
  }

  ir::Value* values() const { return values_; }

  /// An input with a factor for each branch or for each of its features, in a shape that broadcasts to the streams.
  ir::Value* gates(size_t input) const {
    ir::Value* factors = op_->to_float32(op_->input(input));
    const int rank = op_->input(input)->fact.rank();
    if (rank == 0 || rank == rank_) return factors;
    op_->expect_rank(input, rank_ - 1, "[..., branches] or [..., branches, hidden]");
    return split_last_axis(*op_, factors, op_->size(values_, -2));
  }

  /// Sets the output to new streams, in the shape and the type of the input.
  void set_output(ir::Value* streams) const {
    ir::Value* x = op_->input(0);
    op_->set_output(0, op_->cast(op_->reshape(streams, {op_->add("Shape", {x})}), x->fact.type));
  }

 private:
  const Lowering* op_;
  ir::Value* values_;
  int rank_;
};

ir::Value* normalized(Lowering& op, ir::Value* x, ir::Value* scale) {
  return op.add("RMSNormalization", {op.to_float32(x), op.to_float32(scale)},
                {{"epsilon", op.attributes.number("epsilon", kUsualEpsilon)}});
}

bool normalize_branches(Lowering& op) {
  if (!op.knows_ranks()) return false;
  const Streams x(op);
  ir::Value* scale = op.input(1);
  scale = scale != nullptr ? op.reshape(scale, {op.list({-1}), op.size(x.values(), -1)}) : op.scalar(1);
  x.set_output(normalized(op, x.values(), scale));
  return true;
}

/// The input of a block is a weighted sum of the branches.
bool mix_before_block(Lowering& op) {
  if (!op.knows_ranks()) return false;
  const Streams x(op);
  ir::Value* terms = op.add("Mul", {x.values(), x.gates(1)});
  ir::Value* sum = op.add("ReduceSum", {terms, op.list({-2})}, {{"keepdims", int64_t{0}}});
  ir::Value* scaled = op.add("Mul", {sum, op.scalar(op.attributes.number("reduction_scale", 1))});
  op.set_output(0, op.cast(scaled, op.input(0)->fact.type));
  return true;
}

/// Each branch becomes a weighted sum of all, and takes its share of the block's output.
bool mix_after_block(Lowering& op) {
  enum Input : uint8_t { BlockOutput = 1, Shares, Mix };
  if (!op.knows_ranks()) return false;
  const Streams x(op);
  ir::Value* mixed = x.values();
  if (op.input(Mix) != nullptr) {
    mixed = op.add("Einsum", {op.to_float32(op.input(Mix)), mixed}, {{"equation", std::string("...ck,...ch->...kh")}});
  }
  ir::Value* block = op.add("Unsqueeze", {op.to_float32(op.input(BlockOutput)), op.list({-2})});
  x.set_output(op.sum(mixed, op.add("Mul", {x.gates(Shares), block})));
  return true;
}

/// Gives each branch a looked-up value, as far as the branch's query agrees with the value's key.
bool engram_gate(Lowering& op) {
  enum Input : uint8_t { Key, Query, Value, KeyScale, QueryScale, ResultScale };
  constexpr float kLeastScore = 1e-6F;
  if (!op.knows_ranks()) return false;
  for (const Input input : {Key, Query}) op.expect_rank(input, 4, "[batch, sequence, branches, hidden]");
  op.expect_rank(Value, 3, "[batch, sequence, hidden]");
  ir::Value* terms = op.add("Mul", {normalized(op, op.input(Key), op.input(KeyScale)),
                                    normalized(op, op.input(Query), op.input(QueryScale))});
  ir::Value* score = op.add("Div", {op.add("ReduceSum", {terms, op.list({-1})}),
                                    op.add("Sqrt", {op.to_float32(op.size(op.input(Key), -1))})});
  ir::Value* root = op.add("Sqrt", {op.add("Max", {op.add("Abs", {score}), op.scalar(kLeastScore)})});
  ir::Value* gate = op.add("Sigmoid", {op.add("Mul", {op.add("Sign", {score}), root})});
  ir::Value* gated = op.add("Mul", {gate, op.add("Unsqueeze", {op.to_float32(op.input(Value)), op.list({2})})});
  const ElementType type = op.input(Key)->fact.type;
  op.set_output(0, op.cast(gated, type));
  if (!op.wants(1)) return true;
  if (op.input(ResultScale) == nullptr) {
    invalid_graph("its output gated_value_normed is used, but it has no conv_norm_scale. Give that input.");
  }
  op.set_output(1, op.cast(normalized(op, gated, op.input(ResultScale)), type));
  return true;
}

}  // namespace

void add_hyper_connection_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("BranchwiseRMSNorm"), lower_by<normalize_branches>});
  rules.push_back({microsoft("EngramGate"), lower_by<engram_gate>});
  rules.push_back({microsoft("HyperConnectionPostMix"), lower_by<mix_after_block>});
  rules.push_back({microsoft("HyperConnectionPreMix"), lower_by<mix_before_block>});
}

}  // namespace ortolan::impl::passes
