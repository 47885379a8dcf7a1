#include <cmath>
#include <numbers>

#include "passes/pattern.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

Pattern times(const Pattern& x, double factor) { return either({x * factor, x / (1 / factor)}); }

/// x * (1 + y) / 2
Pattern gated_by_half_open(const Pattern& x, const Pattern& y) {
  const Pattern gate = y + 1.0;
  return either({product({x, 0.5, gate}), x * gate / 2.0, x / 2.0 * gate, x * (y * 0.5 + 0.5)});
}

bool fuse_gelu(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern gelu = gated_by_half_open(x, op("Erf", {times(x, 1 / std::numbers::sqrt2)}));
  const auto found = match_to_fuse(gelu, node.output(), patch, "GELU");
  return found && patch.replace(patch.add({"Gelu"}, {(*found)[x]}));
}

bool fuse_tanh_gelu(Patch& patch, ir::Node& node) {
  constexpr double kCubic = 0.044715;
  static const double slope = std::sqrt(2 / std::numbers::pi);
  static const Pattern x = any();
  static const Pattern cubic = either({op("Pow", {x, 3.0}) * kCubic, product({x, x, x, kCubic})});
  static const Pattern argument = either({(x + cubic) * slope, product({x, slope, product({x, x, kCubic}) + 1.0})});
  static const Pattern gelu = gated_by_half_open(x, op("Tanh", {argument}));
  const auto found = match_to_fuse(gelu, node.output(), patch, "GELU");
  return found && patch.replace(patch.add({"Gelu", {{"approximate", std::string("tanh")}}}, {(*found)[x]}));
}

/// SiLU, and QuickGELU with its factor.
bool fuse_swish(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern alpha = any_scalar();
  static const Pattern swish = x * op("Sigmoid", {either({x, x * alpha})});
  const auto found = match_to_fuse(swish, node.output(), patch, "SiLU");
  if (!found) return false;
  const float factor = (*found)[alpha] != nullptr ? found->number(alpha) : 1;
  return patch.replace(patch.add({"Swish", {{"alpha", factor}}}, {(*found)[x]}));
}

bool fuse_hard_swish(Patch& patch, ir::Node& node) {
  static const Pattern x = any();
  static const Pattern gate = op("HardSigmoid", {x});
  static const Pattern relu6 = op("Clip", {x + 3.0, 0.0, 6.0});
  static const Pattern hard_swish = either({x * gate, times(x * relu6, 1.0 / 6), x * times(relu6, 1.0 / 6)});
  const auto found = match_to_fuse(hard_swish, node.output(), patch, "HardSwish");
  if (!found) return false;
  if ((*found)[gate] != nullptr) {
    const ir::Node& sigmoid = found->node(gate);
    if (std::abs(sigmoid.attribute("alpha", 0.0F) * 6 - 1) > 3e-7F || sigmoid.attribute("beta", 0.5F) != 0.5F)
      return false;
  }
  return patch.replace(patch.add({"HardSwish"}, {(*found)[x]}));
}

}  // namespace

void add_activation_rules(Rules& rules) {
  for (const char* type : {"Mul", "Div"}) {
    for (const auto fuse : {fuse_gelu, fuse_tanh_gelu, fuse_swish, fuse_hard_swish}) rules.push_back({type, fuse});
  }
}

}  // namespace ortolan::impl::passes
