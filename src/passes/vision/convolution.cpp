// Folds into a convolution's weight, bias and padding what is linear and constant around it.

#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/attention/mask.h"
#include "compute/conv/filter_profile.h"
#include "ops/layers.h"
#include "ops/layout.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

using namespace ops::layer;

using Numbers = std::vector<float>;

bool is_float32_constant(const ir::Value* value) { return is_float32(value) && value->constant(); }

Numbers numbers_of(const ir::Value* constant) {
  const Tensor tensor = constant->constant()->read();
  return {tensor.span<float>().begin(), tensor.span<float>().end()};
}

/// A number for each channel of `image`, if `value` is a finite constant that varies along no other axis.
std::optional<Numbers> per_channel(const ir::Value* value, const Fact& image) {
  if (!is_float32_constant(value) || value->fact.rank() > image.rank() || !image.dim(1).is_constant())
    return std::nullopt;
  const int64_t channels = image.dim(1).value();
  // A weight that is empty or fed may claim any number of filters.
  constexpr int64_t kMostChannels = int64_t{1} << 20;
  if (channels > kMostChannels) return std::nullopt;
  const int64_t size = value->constant()->size();
  const int axis = value->fact.rank() - image.rank() + 1;
  if (size != 1 && (size != channels || axis < 0 || !value->fact.dim(axis).is(channels))) return std::nullopt;
  const Numbers numbers = numbers_of(value);
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return std::nullopt;
  return size == 1 ? Numbers(channels, numbers[0]) : numbers;
}

/// Whether a node may take in, or pass a layout on to, elementwise neighbours.
bool may_merge(const ir::Node* node, Compilation& compilation) {
  return node != nullptr && (is_elementwise(*node, compilation) || compilation.has(*node, Windowed) ||
                             node->is("Concat") || node->is("Resize") || node->op.domain == kFusedDomain);
}

/// With constant statistics it is (x - mean) * factor + bias, which other rules can fold, fuse and lay out.
bool spell_out_batch_normalization(Patch& patch, ir::Node& node) {
  const bool trains = node.attribute<int64_t>("training_mode", 0) != 0 || node.outputs().size() > 1;
  if (trains || !is_float32(node.output()) || node.output()->fact.rank() < 2 ||
      !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_float32_constant)) {
    return false;
  }
  // By itself, its kernel is faster than the three instructions; but not on a wide table, where working out each
  // feature's factor in every call may outweigh the few rows.
  constexpr int64_t kWideTable = 256;
  const bool is_wide_table = node.output()->fact.rank() == 2 && node.input(1)->constant()->size() >= kWideTable;
  const auto merges = [&](const ir::Node* neighbour) { return may_merge(neighbour, patch.compilation()); };
  if (!is_wide_table && !merges(node.input(0)->producer()) && std::ranges::none_of(node.output()->users(), merges))
    return false;
  Shape shape = node.input(1)->constant()->shape();
  while (shape.size() + 1 < node.output()->fact.rank()) shape.push_back(1);
  const auto spread = [&](const Numbers& numbers) { return patch.constant(Tensor::of(shape, numbers)); };
  const double epsilon = node.attribute("epsilon", 1e-5F);
  Numbers factors = numbers_of(node.input(1));
  std::ranges::transform(factors, numbers_of(node.input(4)), factors.begin(), [=](double scale, double variance) {
    return static_cast<float>(scale / std::sqrt(variance + epsilon));
  });
  ir::Value* centred = patch.add({"Sub"}, {node.input(0), spread(numbers_of(node.input(3)))});
  return patch.replace(
      patch.add({"Add"}, {patch.add({"Mul"}, {centred, spread(factors)}), spread(numbers_of(node.input(2)))}));
}

/// Whether a product with this factor stays as far from overflow and from denormals as one without it.
bool is_moderate(float factor) { return factor == 0 || (std::abs(factor) > 1e-12F && std::abs(factor) < 1e12F); }

/// The weight with each filter multiplied by its factor, unless that would change more than the rounding of a sum.
std::optional<Tensor> scaled_weight(const ir::Node& conv, const Numbers& factors) {
  const Tensor weight = conv.input(Weight)->constant()->read();
  if (!std::ranges::all_of(factors, is_moderate) || compute::gives_exact_sums(weight.span<float>()))
    return std::nullopt;
  Tensor scaled = Tensor::allocate(weight.type(), weight.shape());
  const bool transposed = conv.is("ConvTranspose");
  const int64_t run = element_count(weight.shape().slice(transposed ? 2 : 1));
  const int64_t runs_in_group = weight.dim(0) / conv.attribute<int64_t>("group", 1) * weight.dim(1);
  for (int64_t i = 0; i * run < weight.size(); ++i) {
    const float factor = factors[transposed ? i / runs_in_group * weight.dim(1) + i % weight.dim(1) : i];
    const float* from = weight.data<float>() + i * run;
    std::transform(from, from + run, scaled.mutable_data<float>() + i * run, [=](float w) { return w * factor; });
  }
  const float norm = compute::largest_norm(scaled.data<float>(), 1, 0, scaled.size());
  if (norm < 1e-6F || norm > 1e6F) return std::nullopt;
  return scaled;
}

/// Absorbs the Add, Sub or Mul `node`, whose input `side` may be a convolution and the other a constant.
bool absorb_affine_side(Patch& patch, ir::Node& node, size_t side) {
  ir::Node* conv = made_by(node.input(side), "Conv");
  if (conv == nullptr) conv = made_by(node.input(side), "ConvTranspose");
  if (conv == nullptr || sole_user(conv->output()) != &node || !is_float32(conv->output())) return false;
  const std::optional<Numbers> terms = per_channel(node.input(1 - side), conv->output()->fact);
  if (!terms || has_denormals(node.input(1 - side))) return false;
  if (!is_fixed(conv->input(Bias))) return false;
  const bool scales = node.is("Mul");
  // Adding a large number and taking it away again is a way to round.
  if (!scales && std::ranges::any_of(*terms, [](float term) { return std::abs(term) > 4096; })) return false;
  ir::Value* weight = conv->input(Weight);
  if (scales) {
    // A weight that others read would be held twice.
    if (!weight->constant() || sole_user(weight) != conv) return false;
    const std::optional<Tensor> scaled = scaled_weight(*conv, *terms);
    if (!scaled) return false;
    weight = patch.constant(*scaled);
  }
  Numbers bias = conv->input(Bias) != nullptr ? numbers_of(conv->input(Bias)) : Numbers(terms->size());
  const float sign = node.is("Sub") ? -1 : 1;
  std::ranges::transform(bias, *terms, bias.begin(),
                         [=](float b, float term) { return scales ? b * term : b + sign * term; });
  return patch.replace(
      patch.add_like(*conv, {conv->input(0), weight, patch.constant(Tensor::of({std::ssize(bias)}, bias))}));
}

bool absorb_affine(Patch& patch, ir::Node& node) {
  return absorb_affine_side(patch, node, 0) || (!node.is("Sub") && absorb_affine_side(patch, node, 1));
}

/// What a Pad adds before and after each axis, if it only adds zeros, and constant numbers of them.
std::optional<std::vector<int64_t>> zero_padding(const ir::Node& pad) {
  const bool pads_zeros = text_of(pad, "mode", "constant") == "constant" && pad.attribute("value", 0.0F) == 0 &&
                          (pad.input(2) == nullptr || scalar_of(pad.input(2)) == 0);
  const auto* listed = pad.attribute<std::vector<int64_t>>("pads");
  const int rank = pad.output()->fact.rank();
  if (!pads_zeros || 2 * rank > kMaxRank) return std::nullopt;
  const std::optional<Shape> amounts = listed != nullptr ? Shape(*listed) : integers_of(pad.input(1));
  const std::optional<Axes> axes = pad.input(3) != nullptr ? integers_of(pad.input(3)) : ops::first_axes(rank);
  constexpr int64_t kMost = 1 << 16;
  if (!amounts || !axes || std::ranges::any_of(*amounts, [](int64_t n) { return n < 0 || n > kMost; }))
    return std::nullopt;
  std::vector<int64_t> pads(size_t{2} * rank);
  for (int i = 0; i < axes->size(); ++i) {
    pads[normalize_axis((*axes)[i], rank)] = (*amounts)[i];
    pads[normalize_axis((*axes)[i], rank) + rank] = (*amounts)[i + axes->size()];
  }
  return pads;
}

bool absorb_padding(Patch& patch, ir::Node& node) {
  const ir::Node* pad = made_by(node.input(0), "Pad");
  if (pad == nullptr || !node.output()->fact.is_tensor() || text_of(node, "auto_pad", "").starts_with("SAME")) {
    return false;
  }
  const int rank = node.output()->fact.rank();
  const std::optional<std::vector<int64_t>> added = zero_padding(*pad);
  if (!added || (*added)[0] + (*added)[1] + (*added)[rank] + (*added)[rank + 1] != 0) return false;
  std::vector<int64_t> pads = list_of(node, "pads");
  pads.resize(size_t{2} * (rank - 2));
  for (int axis = 2; axis < rank; ++axis) {
    pads[axis - 2] += (*added)[axis];
    pads[axis - 2 + rank - 2] += (*added)[axis + rank];
  }
  ir::Operator padded = ops::with(ops::without(node.op, "auto_pad"), {"pads", std::move(pads)});
  return patch.replace(patch.add_in_place_of(node, std::move(padded), inputs_with_first(node, pad->input(0))).output());
}

}  // namespace

void add_convolution_rules(Rules& rules) {
  rules.push_back({"BatchNormalization", spell_out_batch_normalization});
  for (const char* type : {"Add", "Sub", "Mul"}) rules.push_back({type, absorb_affine});
  rules.push_back({"Conv", absorb_padding});
}

}  // namespace ortolan::impl::passes
