// The part of 8-bit operators in keeping images with their channels last; see passes/vision/layout.cpp.

#include "cpu/support/layout.h"

#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rewrite.h"
#include "passes/vision/attributes.h"

namespace ortolan::impl::passes {
namespace {

bool lower_convolution(Patch& patch, ir::Node& node) {
  if (node.op.domain != kFusedDomain || !node.output()->fact.is_tensor()) return false;
  const Axes axes = first_axes(node.output()->fact.rank());
  std::vector<ir::Value*> inputs = node.inputs();
  inputs[0] = patch.transpose(inputs[0], cpu::channels_last(axes));
  const ir::Node& conv =
      patch.add_in_place_of(node, fused("ChannelsLastInt8Conv", node.op.attributes), std::move(inputs));
  return patch.replace(patch.transpose(conv.output(), cpu::channels_first(axes)));
}

/// With one scale, the order of the elements does not matter.
bool sink_transpose(Patch& patch, ir::Node& node) {
  const ir::Node* transpose = made_by(node.input(0), "Transpose");
  if (transpose == nullptr || node.output() == nullptr || !node.output()->fact.is_tensor()) return false;
  if (!node.is("DynamicQuantizeLinear") && !has_one_element(node.input(1))) return false;
  std::vector<ir::Value*> inputs = node.inputs();
  inputs[0] = transpose->input(0);
  const ir::Node& sunk = patch.add_in_place_of(node, node.op, std::move(inputs));
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) patch.replace(node.output(i), sunk.output(i));
  }
  return patch.replace(patch.transpose(sunk.output(), permutation_of(*transpose)));
}

}  // namespace

void add_int8_channels_last_rules(Rules& rules) { rules.push_back({"Int8Conv", lower_convolution}); }

void add_int8_layout_rules(Rules& rules) {
  for (const char* type : {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}) {
    rules.push_back({type, sink_transpose});
  }
}

}  // namespace ortolan::impl::passes
