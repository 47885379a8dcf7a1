#include "passes/vision/exact_sums.h"

#include <algorithm>

#include "ir/table.h"
#include "ops/layers.h"
#include "passes/query.h"

namespace ortolan::impl::passes {
namespace {

/// What lies between a value and the nearest comparison. Most heads end in a 1 x 1 convolution, which reads one
/// window's result alone.
enum class Distance : uint8_t { NoProduct, Pointwise, Far };

Distance before(const ir::Node& node, Distance after, const Compilation& compilation) {
  const auto is_pointwise = [](const Fact& weight) {
    return weight.is_tensor() && product(weight.dims.slice(2)).is(1);
  };
  if (!node.bodies.empty() || is_discontinuous(node, compilation)) return Distance::NoProduct;
  if (after == Distance::NoProduct && node.is(ops::kChannelsLastConv) &&
      is_pointwise(node.input(ops::layer::Weight)->fact))
    return Distance::Pointwise;
  return compilation.has(node, SumsProducts) ? Distance::Far : after;
}

/// What crosses the edge of a body may be compared on the other side.
void mark(ir::Graph& graph, Compilation& compilation, bool is_body) {
  ir::Table<ir::Value, Distance> distances(graph, Distance::Far);
  for (const ir::Value* output : graph.outputs()) distances[output] = is_body ? Distance::NoProduct : Distance::Far;
  const std::vector<ir::Node*> nodes = graph.nodes();
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    ir::Node& node = **each;
    Distance after = Distance::Far;
    for (const ir::Value* output : node.outputs())
      after = output != nullptr ? std::min(after, distances[output]) : after;
    if (after != Distance::Far && node.is(ops::kChannelsLastConv)) {
      node.op.attributes.emplace_back(ops::kExactAttribute, int64_t{1});
      compilation.forget(node);
    }
    for (const ir::Body& body : node.bodies) mark(*body.graph, compilation, true);
    const Distance own = before(node, after, compilation);
    for (const ir::Value* capture : node.captures()) distances[capture] = own;
    for (size_t i = 0; own != Distance::Far && i < node.inputs().size(); ++i) {
      if (node.input(i) != nullptr && !compilation.operation(node).traits().shape_only.contains(i))
        distances[node.input(i)] = std::min(distances[node.input(i)], own);
    }
  }
}

}  // namespace

void mark_exact_sums(ir::Graph& graph, Compilation& compilation) { mark(graph, compilation, false); }

}  // namespace ortolan::impl::passes
