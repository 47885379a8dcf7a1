// The bound has to be tight: it is 3,146 for bert-base, where a mask of -10000 allows 4,797.

#include "passes/rows/score_bounds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "compute/attention/mask.h"
#include "compute/convert/convert.h"
#include "compute/elementwise/program.h"
#include "compute/matrix/matrix.h"
#include "ops/layers.h"
#include "passes/quantized/query.h"
#include "passes/query.h"
#include "passes/rows/region.h"

namespace ortolan::impl::passes {
namespace {

using enum ops::Attention::Input;

using namespace ops::layer;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

Tensor floats_of(const ir::Value* constant) {
  return compute::converted(constant->constant()->read(), ElementType::Float32, single_thread());
}

/// The largest L2 norm among the runs of `size` elements.
double largest_norm(const Tensor& floats, int64_t size) {
  return size > 0 ? compute::largest_norm(floats.data<float>(), floats.size() / size, size, size) : 0;
}

/// The L2 norm of a whole constant, and 0 for an absent one.
double norm_of(const ir::Value* constant) {
  if (constant == nullptr) return 0;
  return constant->constant() ? largest_norm(floats_of(constant), constant->constant()->size()) : kUnbounded;
}

bool is_norm(const ir::Node& node) {
  return (node.is("LayerNormalization") || node.is("RMSNormalization")) && works_on_last_axis(node) &&
         node.attribute("epsilon", 1e-5F) > 0;
}

/// The rows `axes * v` for all v up to the length `radius`.
struct Ellipsoid {
  Tensor axes;
  double radius;
};

/// What holds the results of a norm with constant parameters, whatever its input is.
std::optional<Ellipsoid> range_of_norm(const ir::Value* value) {
  const ir::Node* norm = value->producer();
  if (norm == nullptr || norm->output() != value || !is_norm(*norm)) return std::nullopt;
  const Dim size = value->fact.dim(-1);
  const ir::Value* bias = norm->input(2);
  if (!is_constant_row(norm->input(1), size) || (bias != nullptr && !is_constant_row(bias, size))) return std::nullopt;
  const Tensor scales = floats_of(norm->input(1));
  const Tensor shifts = bias != nullptr ? floats_of(bias) : Tensor();
  const Tensor axes = Tensor::allocate(ElementType::Float32, {size.value()});
  double shifted = 0;
  for (int64_t i = 0; i < axes.size(); ++i) {
    const float shift = bias != nullptr ? std::abs(shifts.data<float>()[i]) : 0;
    const float axis = axes.mutable_data<float>()[i] = std::max(std::abs(scales.data<float>()[i]), shift);
    shifted += shift == 0 ? 0 : std::pow(shift / axis, 2);
  }
  return Ellipsoid{axes, std::sqrt(static_cast<double>(axes.size())) + std::sqrt(shifted)};
}

/// A bound on how much any `size` neighbouring columns of [depth, columns] stretch a vector. The fourth power of that
/// is the largest eigenvalue of their Gram matrix's square, which is at most its Frobenius norm. The matrix's own
/// Frobenius norm would be too coarse to tell a trained model's scores from a mask of -10000.
double largest_gain(const Tensor& matrix, int64_t size, const Threads& threads) {
  const int64_t blocks = matrix.dim(1) / size;
  const Tensor columns =
      matrix.strided({blocks, matrix.dim(0), size}, {size * matrix.stride(1), matrix.stride(0), matrix.stride(1)});
  const Tensor gram = Tensor::allocate(ElementType::Float32, {blocks, size, size});
  compute::matmul(columns.permuted({0, 2, 1}), columns, gram, threads);
  const Tensor square = Tensor::allocate(ElementType::Float32, gram.shape());
  compute::matmul(gram, gram, square, threads);
  return std::pow(largest_norm(square, size * size), 0.25);
}

bool varies_by_query(const ir::Value* mask) {
  return mask != nullptr && mask->fact.rank() >= 2 && !mask->fact.dim(-2).is(1);
}

/// Whether the node works within each sample of [batch, length, n], and makes finite numbers of finite ones.
bool keeps_finite(const ir::Node& node, const Compilation& compilation) {
  if (node.output() == nullptr || !node.output()->fact.is_tensor() || node.output()->fact.rank() != 3) return false;
  if (node.is("Div")) return scalar_of(node.input(1)).value_or(0) != 0;
  if (node.is("Split")) return node.attribute<int64_t>("axis") != nullptr && works_on_last_axis(node);
  if (node.is("Cast")) return is_float32(node.output());
  if (node.is("DequantizeLinear")) return quantization_of(node).has_value();
  if (node.is("Softmax")) return works_on_last_axis(node);
  return is_norm(node) || selects_rows(node) || compilation.has(node, KeepsFinite);
}

}  // namespace

/// At most `coefficient * pow(r, degree)`, with the r of `coefficients`.
struct ScoreBounds::Bound {
  double coefficient;
  int degree = 0;

  Bound operator+(const Bound& other) const {
    return {coefficient + other.coefficient, std::max(degree, other.degree)};
  }
  Bound operator*(const Bound& other) const { return {coefficient * other.coefficient, degree + other.degree}; }
};

ScoreBounds::Bound ScoreBounds::measure(ir::Value* value) {
  if (!value->fact.is_tensor() || affected_->contains(value->producer())) return {kUnbounded};
  if (value->constant()) return {norm_of(value)};
  if (std::ranges::count(measured_, value) == 0) measured_.push_back(value);
  return {1, 1};
}

bool ScoreBounds::prove_finite(ir::Value* value) {
  for (std::vector<ir::Value*> open{value}; !open.empty();) {
    ir::Value* next = open.back();
    open.pop_back();
    if (next == nullptr || (next->fact.is_tensor() && !kFloats.contains(next->fact.type))) continue;
    const ir::Node* node = next->producer();
    if (!affected_->contains(node)) {
      if (!std::isfinite(measure(next).coefficient)) return false;
    } else if (!finite_.insert(node).second) {
      continue;
    } else if (node->is(ops::Attention::kName)) {
      const AttentionNode attention(*node);
      // A query that has no key gives NaN. Where a mask decides the live rows, that keeps all of them; and one that is
      // the same for all queries spoils the live rows too.
      if (varies_by_query(attention[Mask]) && !attentions_->contains(node)) return false;
      open.insert(open.end(), {attention[Q], attention[K], attention[V]});
    } else if (keeps_finite(*node, *compilation_)) {
      // A weight that is not finite spoils the live rows as it does the others.
      const bool has_weights = compilation_->has(*node, SumsProducts);
      open.insert(open.end(), node->inputs().begin(), has_weights ? node->inputs().begin() + 1 : node->inputs().end());
    } else {
      return false;
    }
  }
  return true;
}

bool ScoreBounds::bound_scores(const AttentionNode& attention) {
  constexpr int kMostSteps = 6;
  const Dim width = attention[K]->fact.dim(-1);
  if (!width.is_constant()) return false;
  const int64_t size = std::max<int64_t>(width.value() / attention.kv_heads, 1);
  const Bound scores =
      Bound{std::abs(attention.scale)} * norm(attention[Q], size, kMostSteps) * norm(attention[K], size, kMostSteps);
  if (!(scores.coefficient < std::numeric_limits<float>::max())) return false;
  coefficients_.resize(std::max<size_t>(coefficients_.size(), scores.degree + 1));
  coefficients_[scores.degree] = std::max(coefficients_[scores.degree], static_cast<float>(scores.coefficient));
  return true;
}

ScoreBounds::Bound ScoreBounds::norm(ir::Value* value, int64_t size, int steps_left) {
  const auto divides = [&](const ir::Value* part) {
    return part != nullptr && part->fact.dim(-1).is_constant() && part->fact.dim(-1).value() % size == 0;
  };
  const ir::Node* node = value->producer();
  if (node == nullptr || steps_left == 0 || !keeps_finite(*node, *compilation_)) return measure(value);
  if (const std::optional<Ellipsoid> range = range_of_norm(value))
    return {range->radius * largest_norm(range->axes, 1)};
  if (node->is(ops::Linear::kName)) {
    // A format's own rounding at most doubles the result.
    const Bound rounding{ops::read<ops::Linear>(*node).format == ops::Linear::kFloat ? 1.0 : 2.0};
    if (node->input(WeightScale) != nullptr) return rounding * norm_of_quantized_linear(*node, size, steps_left - 1);
    if (divides(value)) return rounding * norm_of_linear(*node, size, steps_left - 1);
  }
  if (node->is("RotaryEmbedding")) {
    // Whole rows, since its heads need not be the runs. The 1 is for the part that it does not turn.
    return row_norm(node->input(0), steps_left - 1) * (measure(node->input(1)) + measure(node->input(2)) + Bound{1});
  }
  if (!affected_->contains(node)) return measure(value);

  const auto of_input = [&](size_t index) {
    ir::Value* input = node->input(index);
    const bool is_whole = input->fact.rank() > 0 && known_equal(input->fact.dim(-1), value->fact.dim(-1));
    if (is_whole) return norm(input, size, steps_left - 1);
    return row_norm(input, steps_left - 1) * Bound{std::sqrt(static_cast<double>(size))};
  };
  if (node->is("Split") && std::ranges::all_of(node->outputs(), divides))
    return norm(node->input(0), size, steps_left - 1);
  if (node->is("DequantizeLinear")) return norm_of_bytes(node->input(1), size);
  if (selects_rows(*node)) return of_input(0);
  if (node->is("Add") || node->is("Sub")) return of_input(0) + of_input(1);
  if (node->is("Mul")) return of_input(0) * of_input(1);
  if (node->is("Cast") && kFloats.contains(node->input(0)->fact.type)) return of_input(0);
  return {kUnbounded};
}

ScoreBounds::Bound ScoreBounds::row_norm(ir::Value* value, int steps_left) {
  const Fact& fact = value->fact;
  const bool has_rows = fact.rank() > 0 && fact.dim(-1).is_constant() && !fact.dim(-1).is(0);
  return has_rows ? norm(value, fact.dim(-1).value(), steps_left) : measure(value);
}

ScoreBounds::Bound ScoreBounds::norm_of_linear(const ir::Node& linear, int64_t size, int steps_left) {
  // A Gram matrix costs as much as this many rows of the product.
  constexpr int64_t kWidestGram = 128;
  const bool transposed = ops::read<ops::Linear>(linear).transposed;
  Tensor matrix = floats_of(linear.input(Weight));
  const std::optional<Ellipsoid> range = range_of_norm(linear.input(X));
  if (range && matrix.size() > 0) {
    const Tensor axes = range->axes.reshaped(transposed ? Shape{1, matrix.dim(1)} : Shape{matrix.dim(0), 1});
    const Tensor scaled = Tensor::allocate(ElementType::Float32, matrix.shape());
    compute::run({compute::Opcode::Mul, 0, 1}, std::array<const Tensor*, 2>{&matrix, &axes}, scaled,
                 compilation_->threads());
    matrix = scaled;
  }
  const double gain = size <= kWidestGram
                          ? largest_gain(transposed ? matrix.permuted({1, 0}) : matrix, size, compilation_->threads())
                          : largest_norm(matrix, matrix.size());
  const ir::Value* bias = linear.input(Bias);
  const double shift = bias != nullptr && bias->constant() ? largest_norm(floats_of(bias), size) : norm_of(bias);
  return (Bound{gain} * (range ? Bound{range->radius} : row_norm(linear.input(X), steps_left))) + Bound{shift};
}

ScoreBounds::Bound ScoreBounds::norm_of_bytes(ir::Value* scale, int64_t size) {
  return Bound{255 * std::sqrt(static_cast<double>(size))} * measure(scale);
}

ScoreBounds::Bound ScoreBounds::norm_of_quantized_linear(const ir::Node& linear, int64_t size, int steps_left) {
  const Dim depth = linear.input(X)->fact.dim(-1);
  if (!depth.is_constant()) return {kUnbounded};
  const ir::Value* zeros = linear.input(WeightZero);
  const double largest_code = std::ldexp(1.0, element_bits(linear.input(Weight)->fact.type)) +
                              (zeros != nullptr && kFloats.contains(zeros->fact.type) ? norm_of(zeros) : 0);
  // The Frobenius norm of `size` columns, from the most weights that one scale covers among them.
  const int64_t covered = depth.value() * (has_one_element(linear.input(WeightScale)) ? size : 1);
  const double gain = std::sqrt(covered) * largest_code * norm_of(linear.input(WeightScale));
  ir::Value* x_scale = linear.input(XScale);
  const Bound x = x_scale != nullptr ? norm_of_bytes(x_scale, depth.value()) : row_norm(linear.input(X), steps_left);
  return (Bound{gain} * x) + Bound{norm_of(linear.input(Bias))};
}

}  // namespace ortolan::impl::passes
