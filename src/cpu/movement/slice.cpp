#include <algorithm>

#include "cpu/movement/integer_list.h"
#include "cpu/support/view_kernel.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int kFirstOpsetWithInputs = 10;
constexpr size_t kSteps = 4;

// A constant bound this near to an end, as in [1:] or [:-1], is meant to lie inside the axis. A larger one may well be
// a limit, as in [:512] or a sliding window's [-4096:].
constexpr int64_t kNearBound = 4;
// Exporters spell "to the end" as 10^9, INT32_MAX or INT64_MAX.
constexpr int64_t kFarBound = 1'000'000'000;
constexpr int64_t kLongerThanAnyAxis = int64_t{1} << 62;

bool is_beyond_axis(Dim bound, Dim size) {
  if (!bound.is_constant() || size.is_constant()) return false;
  const int64_t distance = bound.value() < 0 ? -(bound.value() + 1) : bound.value();
  return distance >= kLongerThanAnyAxis || (distance >= kFarBound - 1 && assume_at_most(size, distance));
}

/// The position that a start or an end stands for, clamped to low..high.
Dim position_of(Dim bound, Dim size, Dim low, Dim high) {
  if (is_beyond_axis(bound, size)) return bound.value() < 0 ? low : high;
  const bool likely_inside = !bound.is_constant() || (bound.value() >= -kNearBound && bound.value() <= kNearBound);
  if (known_at_most(0, bound) || (!known_at_most(bound, 0) && assume_at_most(0, bound))) {
    return likely_inside && assume_at_most(bound, high) ? bound : min(bound, high);
  }
  if (!assume_at_most(bound, -1)) return Dim::unknown();
  const Dim position = bound + size;
  return likely_inside && assume_at_most(low, position) ? position : max(position, low);
}

Dim first_position(Dim start, Dim size, int64_t step) {
  return step > 0 ? position_of(start, size, 0, size) : min(position_of(start, size, 0, size - 1), size - 1);
}

/// Backwards too, the largest int32 or int64 means "to the end", as in ONNX Runtime.
Dim backward_end(Dim end, Dim size) {
  if (end.is(INT32_MAX) || end.is(INT64_MAX)) return -1;
  return end.is_constant() || assume_at_most(end, INT32_MAX - 1) ? position_of(end, size, -1, size - 1)
                                                                 : Dim::unknown();
}

Dim slice_length(Dim start, Dim end, Dim size, int64_t step) {
  const Dim first = first_position(start, size, step);
  const Dim span = step > 0 ? position_of(end, size, 0, size) - first : first - backward_end(end, size);
  const int64_t stride = step > 0 ? step : -std::max(step, -INT64_MAX);
  return ceil_div(assume_at_most(0, span) ? span : max(span, 0), stride);
}

class Slice final : public ViewKernel {
 public:
  explicit Slice(NodeInfo& node)
      : starts_(node, "starts", 1, kFirstOpsetWithInputs),
        ends_(node, "ends", 2, kFirstOpsetWithInputs),
        axes_(node, "axes", 3, kFirstOpsetWithInputs) {
    starts_.require("starts");
    ends_.require("ends");
  }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const std::optional<Integers> starts = starts_.read(op);
    const std::optional<Integers> ends = ends_.read(op);
    const std::optional<Integers> steps = op.has_input(kSteps) ? op.integers(kSteps) : std::nullopt;
    const std::optional<Axes> axes = starts ? axes_.axes(op, data.rank(), starts->size()) : std::nullopt;
    if (!starts || !ends || !axes || (op.has_input(kSteps) && !steps)) {
      return op.set_output(0, data.type, Dims::filled(data.rank(), Dim::unknown()));
    }
    const int64_t count = starts->size();
    const int64_t step_count = steps ? steps->size() : count;
    if (ends->size() != count || axes->size() != count || step_count != count) {
      invalid_argument("it has {} starts, {} ends, {} axes and {} steps. Give one of each for every axis that is cut.",
                       count, ends->size(), axes->size(), step_count);
    }

    Dims dims = data.dims;
    for (int64_t i = 0; i < count; ++i) {
      const Dim step = steps ? (*steps)[i] : 1;
      if (step.is(0)) invalid_argument("the step on axis {} is 0. Give a positive or a negative step.", (*axes)[i]);
      Dim& size = dims[(*axes)[i]];
      size = step.is_constant() ? slice_length((*starts)[i], (*ends)[i], size, step.value()) : Dim::unknown();
    }
    op.set_output(0, data.type, dims);
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& shape) const override {
    const Tensor& data = op.input(0);
    const Tensor& starts = starts_.read(op);
    Strides strides = data.strides();
    int64_t offset = 0;
    for (int64_t i = 0; i < starts.size(); ++i) {
      const int axis = normalize_axis(axes_.is_given() ? axes_.read(op).integer_at(i) : i, data.rank());
      const int64_t step = op.has_input(kSteps) ? op.input(kSteps).integer_at(i) : 1;
      if (shape[axis] > 0) offset += first_position(starts.integer_at(i), data.dim(axis), step).value() * strides[axis];
      if (shape[axis] > 1) strides[axis] *= step;
    }
    return data.strided(shape, strides, offset);
  }

 private:
  IntegerList starts_;
  IntegerList ends_;
  IntegerList axes_;
};

}  // namespace

void add_slice_operators(Registry& registry) {
  registry.add("Slice", opsets(1, 9), {kAllTypes}, make<Slice>);
  registry.add("Slice", since(10), {kAllTypes, kIndices, kIndices, optional(kIndices), optional(kIndices)},
               make<Slice>);
}

}  // namespace ortolan::impl::cpu
