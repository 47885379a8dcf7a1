#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

/// Shape arithmetic, however it is spelled, becomes a constant or a few expressions over the inputs' sizes.
bool evaluate_shape_arithmetic(Patch& patch, ir::Node& node) {
  const bool is_evaluated = node.is(ops::Dimensions::kName);
  for (ir::Value* output : node.outputs()) {
    if (output == nullptr || !output->is_used()) continue;
    const Fact& fact = output->fact;
    if (!fact.is_tensor() || !fact.elements || !follow_from_inputs(*fact.elements)) return false;
    const std::optional<Shape> shape = constant_shape(fact.dims);
    if (!shape || (is_evaluated && !constant_shape(*fact.elements))) return false;
    patch.replace(output, patch.integers(fact.type, *shape, *fact.elements));
  }
  return true;
}

}  // namespace

void add_shape_rules(Rules& rules) { rules.push_back({Everywhere(), evaluate_shape_arithmetic}); }

}  // namespace ortolan::impl::passes
