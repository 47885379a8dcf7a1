#include "passes/vision/exact_sums.h"

#include <algorithm>

#include "ir/table.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

/// Whether the node sums so much that its result is no longer that of one window. A 1 x 1 convolution, which ends most
/// heads, does not.
bool is_product(const ir::Node& node) {
  if (node.is("ChannelsLastConv", kFusedDomain) && node.input(1)->fact.is_tensor())
    return !product(node.input(1)->fact.dims.slice(2)).is(1);
  if (node.op.domain == kFusedDomain) return !node.op.type.ends_with("Pool") && node.op.type != "GroupMoments";
  return is_one_of(node, {"Attention", "Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN"});
}

/// What crosses the edge of a body may be compared on the other side.
void mark(ir::Graph& graph, Compilation& compilation, bool is_body) {
  ir::Table<ir::Value, char> is_compared(graph);
  for (const ir::Value* output : graph.outputs()) is_compared[output] = is_body ? 1 : 0;
  const std::vector<ir::Node*> nodes = graph.nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    ir::Node& node = **each;
    const bool feeds_comparison = std::ranges::any_of(
        node.outputs(), [&](const ir::Value* output) { return output != nullptr && is_compared[output] != 0; });
    if (feeds_comparison && node.is("ChannelsLastConv", kFusedDomain)) {
      node.op.attributes.emplace_back("exact", int64_t{1});
      compilation.forget(node);
    }
    for (const ir::Body& body : node.bodies) mark(*body.graph, compilation, true);
    if (node.bodies.empty() && !is_discontinuous(node) && (!feeds_comparison || is_product(node))) continue;
    for (const ir::Value* capture : node.captures()) is_compared[capture] = 1;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) != nullptr && !compilation.operation(node).traits().shape_only.contains(i))
        is_compared[node.input(i)] = 1;
    }
  }
}

}  // namespace

void mark_exact_sums(ir::Graph& graph, Compilation& compilation) { mark(graph, compilation, false); }

}  // namespace ortolan::impl::passes
