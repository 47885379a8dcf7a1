// com.microsoft's CausalConvWithState, spelled with the standard one.

#include "passes/lowering/lowering.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

enum Input : uint8_t { X, Weight, Bias, PastState };

void expect_default(NodeInfo& node, const char* name, int64_t usual) {
  if (const int64_t value = node.integer(name, usual); value != usual) {
    fail(ErrorCode::NotImplemented, "attribute '{}' is {}, but Ortolan takes only {}. Export the model for the CPU.",
         name, value, usual);
  }
}

/// The same batch and length, with these trailing sizes.
ir::Value* with_channel_axes(const Lowering& op, ir::Value* x, ir::Value* sizes) {
  ir::Value* shape = op.add("Concat", {op.size(x, 0), op.size(x, 1), sizes}, {{"axis", int64_t{0}}});
  return op.add("Reshape", {x, shape}, {{"allowzero", int64_t{1}}});
}

ir::Value* to_channels_first(const Lowering& op, ir::Value* x) {
  return op.transpose(with_channel_axes(op, x, op.size(op.input(Weight), 0)), {0, 2, 1});
}

ir::Value* to_channels_last(const Lowering& op, ir::Value* x) {
  return with_channel_axes(op, op.transpose(x, {0, 2, 1}), op.add("Shape", {op.input(X)}, {{"start", int64_t{2}}}));
}

bool causal_conv(Lowering& op) {
  expect_default(op.attributes, "ndim", 1);
  expect_default(op.attributes, "state_channels_last", -1);
  for (const char* name :
       {"input_channel_offset", "input_channels", "state_length", "state_update_capacity", "state_window"}) {
    expect_default(op.attributes, name, 0);
  }
  if (op.wants(2)) {
    fail(ErrorCode::NotImplemented, "its output state_update is used, which Ortolan lacks. Export for the CPU.");
  }
  const bool channels_last = op.attributes.flag("channels_last");
  const auto samples = [&](Input input) {
    return channels_last && op.input(input) != nullptr ? to_channels_first(op, op.input(input)) : op.input(input);
  };
  const ir::Node& conv =
      op.add_node("CausalConvWithState", {samples(X), op.input(Weight), op.input(Bias), samples(PastState)},
                  op.passed_on({"activation", "dilation"}), 2);
  for (size_t i = 0; i < 2; ++i) {
    if (op.wants(i)) op.set_output(i, channels_last ? to_channels_last(op, conv.output(i)) : conv.output(i));
  }
  return true;
}

}  // namespace

void add_causal_conv_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("CausalConvWithState"), lower_by<causal_conv>});
}

}  // namespace ortolan::impl::passes
