// Resize and Upsample.

#include "compute/image/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "compute/convert/convert.h"
#include "cpu/vision/real_parts.h"
#include "cpu/vision/resampler.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr size_t kRoi = 1;
constexpr size_t kSizes = 3;
constexpr double kLargestSize = 0x1p53;

Dim checked_size(double size) {
  if (size >= kLargestSize) invalid_argument("an axis would be resized to {} elements. Give smaller sizes.", size);
  return static_cast<int64_t>(size);
}

Dim scaled_size(Dim size, double scale) {
  if (!(scale > 0) || std::isinf(scale)) invalid_argument("a scale is {}. Give a positive, finite number.", scale);
  constexpr int64_t kFineness = 256;
  if (const double steps = scale * kFineness; steps == std::floor(steps) && scale <= kFineness) {
    const auto numerator = static_cast<int64_t>(steps);
    const int64_t common = std::min(numerator & -numerator, kFineness);
    return floor_div(size * (numerator / common), kFineness / common);
  }
  if (!size.is_constant()) return Dim::unknown();
  // A scale such as 0.7 is stored a little off. At the precision that it has, 10 times it is 7, as was meant.
  const double product = static_cast<double>(size.value()) * scale;
  return checked_size(product < 0x1p24 ? static_cast<float>(product) : product);
}

/// A list of the right length may have further axes, as in [1, 4].
void expect_list(const Inference& op, size_t input, int64_t length) {
  if (known_different(op.input(input).size(), length)) op.expect_dims(input, {length});
}

class Resize final : public Kernel {
 public:
  Resize(NodeInfo& node, bool legacy)
      : Kernel({.computes_in_float32 = node.text("mode", "nearest") != "nearest"}),
        resampler_(node, legacy),
        scales_input_(legacy ? 1 : 2),
        fixed_scales_(node.numbers("scales")),
        axes_(node.integers("axes")),
        policy_(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}, Policy::Stretch)),
        outside_(node.number("extrapolation_value", 0)) {}

  void infer(Inference& op) const override {
    const Fact& input = op.input(0);
    if (input.type == ElementType::String && !resampler_.is_nearest()) {
      invalid_graph("input '{}' holds strings, which cannot be interpolated. Use mode 'nearest'.", op.input_name(0));
    }
    const Axes axes = resized_axes(input.rank());
    if (resampler_.crops() && is_given(op, kRoi)) expect_list(op, kRoi, int64_t{2} * axes.size());
    Dims before;
    for (const int64_t axis : axes) before.push_back(input.dims[axis]);
    const Dims after = new_sizes(op, before);
    Dims output = input.dims;
    for (int i = 0; i < axes.size(); ++i) {
      if (known_less(after[i], 0) || (before[i].is(0) && known_less(0, after[i]))) {
        invalid_argument("axis {} of '{}' cannot be resized from {} to {} elements. Check the sizes.", axes[i],
                         op.input_name(0), before[i], after[i]);
      }
      output[axes[i]] = after[i];
    }
    op.set_output(0, input.type, output);
  }

  void execute(Execution& op) const override {
    const AxisVector<ResizedAxis> axes = describe_axes(op);
    int64_t entries = 0;
    for (const ResizedAxis& axis : axes)
      entries = checked_add(entries, checked_multiply(axis.output, resampler_.taps(axis)));
    const Scratch<int64_t> places(entries);
    const Scratch<double> weights(entries);
    AxisVector<compute::Resampling> tables;
    int64_t next = 0;
    for (const ResizedAxis& axis : axes) {
      resampler_.tabulate(axis, places.data() + next, weights.data() + next);
      tables.push_back({resampler_.taps(axis), places.data() + next, weights.data() + next});
      next += axis.output * tables.back().taps;
    }
    if (resampler_.is_nearest()) {
      return compute::resize_nearest(tables, op.input(0), outside(op.output().type()), op.output(), op.threads());
    }
    bool imaginary = false;
    map_as_floats(op.input(0), op.output(), op.threads(), [&](const Tensor& input, const Tensor& output) {
      compute::resize_weighted(tables, input, outside(input.type(), std::exchange(imaginary, true)), output,
                               op.threads());
    });
  }

 private:
  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };

  /// An empty tensor stands for an omitted input.
  static bool is_given(const Inference& op, size_t index) {
    return op.has_input(index) && known_less(0, op.input(index).size());
  }
  static bool is_given(const Execution& op, size_t index) { return op.has_input(index) && op.input(index).size() > 0; }

  Axes resized_axes(int rank) const {
    if (!axes_.empty()) return normalize_axes(axes_, rank);
    Axes all;
    for (int axis = 0; axis < rank; ++axis) all.push_back(axis);
    return all;
  }

  Dims new_sizes(const Inference& op, const Dims& before) const {
    const Dims unknown = Dims::filled(before.size(), Dim::unknown());
    if (!fixed_scales_.empty() && fixed_scales_.size() != before.size()) {
      invalid_graph("attribute 'scales' has {} items. Give one for each of the {} axes.", fixed_scales_.size(),
                    before.size());
    }
    const auto is_absent = [&](size_t index) { return !op.has_input(index) || op.input(index).size().is(0); };
    const bool has_scales = !fixed_scales_.empty() || is_given(op, scales_input_);
    if (has_scales ? is_given(op, kSizes) : is_absent(scales_input_) && is_absent(kSizes)) {
      invalid_argument("it has {} 'scales' {} 'sizes'. Give exactly one of them.", has_scales ? "both" : "neither",
                       has_scales ? "and" : "nor");
    }
    if (is_given(op, kSizes)) {
      expect_list(op, kSizes, before.size());
      const std::optional<Integers> sizes = op.integers(kSizes);
      return sizes ? fit_sizes(before, sizes->dims()) : unknown;
    }
    if (is_given(op, scales_input_)) expect_list(op, scales_input_, before.size());
    const Tensor* scales = op.contents(scales_input_);
    if (!has_scales || (scales == nullptr && fixed_scales_.empty())) return unknown;
    Dims after;
    for (int i = 0; i < before.size(); ++i) after.push_back(scaled_size(before[i], scale_at(scales, i)));
    return after;
  }

  double scale_at(const Tensor* scales, int index) const {
    return fixed_scales_.empty() ? scales->number_at(index) : fixed_scales_[index];
  }

  /// The one scale of a policy that keeps the aspect ratio, as `numerator` and `denominator`.
  std::array<double, 2> common_scale(const Shape& before, const Shape& wanted) const {
    std::optional<std::array<double, 2>> best;
    for (int i = 0; i < before.size(); ++i) {
      const std::array scale{static_cast<double>(wanted[i]), static_cast<double>(before[i])};
      if (before[i] == 0) continue;
      if (!best || (scale[0] / scale[1] < (*best)[0] / (*best)[1]) == (policy_ == Policy::NotLarger)) best = scale;
    }
    return best.value_or(std::array{1.0, 1.0});
  }

  Dims fit_sizes(const Dims& before, const Dims& wanted) const {
    if (policy_ == Policy::Stretch || std::ranges::any_of(wanted, [](Dim size) { return known_less(size, 0); })) {
      return wanted;
    }
    const std::optional<Shape> from = constant_shape(before);
    const std::optional<Shape> to = constant_shape(wanted);
    if (!from || !to) return Dims::filled(before.size(), Dim::unknown());
    const auto [numerator, denominator] = common_scale(*from, *to);
    Dims after;
    for (const int64_t size : *from)
      after.push_back(checked_size(static_cast<double>(size) * numerator / denominator + 0.5));
    return after;
  }

  AxisVector<ResizedAxis> describe_axes(const Execution& op) const {
    AxisVector<ResizedAxis> all;
    for (int axis = 0; axis < op.input(0).rank(); ++axis) all.push_back({op.input(0).dim(axis), op.output().dim(axis)});
    const Axes axes = resized_axes(all.size());
    Shape before;
    for (const int64_t axis : axes) before.push_back(all[axis].input);
    for (int i = 0; i < axes.size(); ++i) {
      ResizedAxis& axis = all[axes[i]];
      std::array scale{static_cast<double>(axis.output), static_cast<double>(axis.input)};
      if (!is_given(op, kSizes)) {
        scale = {scale_at(op.optional_input(scales_input_), i), 1};
      } else if (policy_ != Policy::Stretch) {
        scale = common_scale(before, Shape(op.input(kSizes).span<int64_t>()));
      }
      axis.numerator = scale[0];
      axis.denominator = scale[1];
      if (resampler_.crops() && is_given(op, kRoi)) {
        axis.roi_start = op.input(kRoi).number_at(i);
        axis.roi_end = op.input(kRoi).number_at(i + axes.size());
      }
    }
    return all;
  }

  /// The value of the positions that lie outside the input, or its imaginary part.
  Tensor outside(ElementType type, bool imaginary = false) const {
    static constexpr std::array<double, 2> kZero{};
    if (type == ElementType::String) return Tensor::allocate(type, {});
    if (outside_ == 0 || imaginary) return {type, {}, kZero.data()};
    if (type == ElementType::Complex64) return retyped(Tensor::of({2}, std::array{outside_, 0.0F}), type);
    if (type == ElementType::Complex128) return retyped(Tensor::of({2}, std::array<double, 2>{outside_, 0}), type);
    return compute::converted(Tensor(ElementType::Float32, {}, &outside_), type, single_thread());
  }

  static Tensor retyped(const Tensor& parts, ElementType type) { return {type, {}, parts.data(), parts.owner()}; }

  Resampler resampler_;
  size_t scales_input_;
  AxisVector<float> fixed_scales_;
  Axes axes_;
  Policy policy_;
  float outside_;
};

}  // namespace

void add_resize_operators(Registry& registry) {
  registry.add("Upsample", opsets(7, 8), {kImageTypes}, make<Resize, true>).is(Selects);
  registry.add("Upsample", since(9), {kImageTypes, kFloat32}, make<Resize, true>).is(Selects);
  registry.add("Resize", opsets(10, 10), {kImageTypes, kFloat32}, make<Resize, true>).is(Selects);
  registry
      .add("Resize", since(11), {kImageTypes, optional(kFloats), optional(kFloat32), optional(kInt64)},
           make<Resize, false>)
      .is(Selects);
}

}  // namespace ortolan::impl::cpu
