// A linear model may have more coefficients than its input has use for, and ONNX Runtime then reads the first.

#include "passes/rewrite.h"
#include "provider/node_info.h"

namespace ortolan::impl::passes {
namespace {

/// Only where the model fixes the input's width. Elsewhere, a narrow input is more likely the caller's mistake.
bool drop_spare_coefficients(Patch& patch, ir::Node& node) {
  const Fact& table = node.input(0)->fact;
  if (!table.is_tensor() || table.rank() == 0 || !table.dim(-1).is_constant()) return false;
  NodeInfo attributes(node);
  const std::span<const float> coefficients = attributes.numbers("coefficients");
  const int64_t rows = node.op.type == "LinearRegressor" ? attributes.integer("targets", 1)
                                                         : std::ssize(attributes.numbers("intercepts"));
  const int64_t width = table.dim(-1).value();
  if (rows == 0 || width == 0 || width >= std::ssize(coefficients) / rows) return false;
  const std::vector used(coefficients.begin(), coefficients.begin() + rows * width);
  const ir::Node& trimmed = patch.add_in_place_of(node, ops::with(node.op, {"coefficients", used}), node.inputs());
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) != nullptr) patch.replace(node.output(i), trimmed.output(i));
  }
  return true;
}

}  // namespace

void add_linear_model_lowering_rules(Rules& rules) {
  for (const char* type : {"LinearClassifier", "LinearRegressor"}) {
    rules.push_back({OperatorName(type, kMlDomain), drop_spare_coefficients});
  }
}

}  // namespace ortolan::impl::passes
