#include <algorithm>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/movement/integer_list.h"

namespace ortolan::impl::cpu {
namespace {

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// Fills the positions of `axis` from `size` on, from the `size` before them. Each pass copies all that is filled, so a
/// border of any width takes few.
void extend(const Tensor& line, int axis, int64_t size, PadMode mode, const Threads& threads) {
  const int64_t total = line.dim(axis);
  if (mode == PadMode::Edge || size == 1) {
    return compute::copy(line.sliced(axis, size - 1, 1), line.sliced(axis, size, total - size), threads);
  }
  for (int64_t filled = size; filled < total;) {
    const int64_t count = std::min(total - filled, mode == PadMode::Wrap ? filled : filled - 1);
    const Tensor source =
        mode == PadMode::Wrap ? line.sliced(axis, 0, count) : line.sliced(axis, filled - 2, count, -1);
    compute::copy(source, line.sliced(axis, filled, count), threads);
    filled += count;
  }
}

/// Places `data` in `output` at `before`, which crops it where negative, and fills the rest. A null `constant` is zero.
void pad(const Tensor& data, const Shape& before, const Tensor& output, PadMode mode, const Tensor* constant,
         const Threads& threads) {
  const auto fill = [&](const Tensor& part) {
    constant != nullptr ? compute::copy(*constant, part, threads) : compute::fill_zero(part, threads);
  };
  Tensor kept = data;
  Tensor done = output;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (before[axis] <= -data.dim(axis) || before[axis] >= output.dim(axis) || data.size() == 0) return fill(output);
    const int64_t start = std::max<int64_t>(before[axis], 0);
    const int64_t cropped = start - before[axis];
    const int64_t size = std::min(data.dim(axis) - cropped, output.dim(axis) - start);
    kept = kept.sliced(axis, cropped, size);
    done = done.sliced(axis, start, size);
  }
  compute::copy(kept, done, threads);

  // The finished part grows to the output's full length, one axis after another.
  for (int axis = data.rank() - 1; axis >= 0; --axis) {
    const int64_t start = std::max<int64_t>(before[axis], 0);
    const int64_t size = kept.dim(axis);
    const int64_t total = output.dim(axis);
    if (size == total) continue;
    Shape shape = done.shape();
    shape[axis] = total;
    done = done.strided(shape, output.strides(), -start * output.stride(axis));
    if (mode == PadMode::Constant) {
      fill(done.sliced(axis, 0, start));
      fill(done.sliced(axis, start + size, total - start - size));
    } else {
      extend(done.sliced(axis, start, total - start), axis, size, mode, threads);
      extend(done.sliced(axis, start + size - 1, start + size, -1), axis, size, mode, threads);
    }
  }
}

class Pad final : public Kernel {
 public:
  explicit Pad(NodeInfo& node)
      : Kernel({.strided = {0}}),
        pads_(node, "pads", 1, kFirstOpsetWithInputs),
        axes_(node, "axes", 3, 0),
        mode_(node.choice("mode", {"constant", "reflect", "edge", "wrap"}, PadMode::Constant)) {
    pads_.require("pads");
    if (node.opset() < kFirstOpsetWithInputs && node.has("value")) value_ = node.number("value");
  }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    if (op.has_input(2) && mode_ == PadMode::Constant) op.expect_one_element(2);
    const std::optional<Axes> axes = axes_.axes(op, data.rank(), data.rank());
    const std::optional<Integers> pads = pads_.read(op);
    if (!axes || !pads) return op.set_output(0, data.type, Dims::filled(data.rank(), Dim::unknown()));
    if (pads->size() != int64_t{2} * axes->size()) {
      invalid_argument("it has {} pads for {} axes. Give the pad before each axis, then the pad after each.",
                       pads->size(), axes->size());
    }
    Dims dims = data.dims;
    for (int i = 0; i < axes->size(); ++i) {
      dims[(*axes)[i]] = padded_size(op, (*axes)[i], (*pads)[i], (*pads)[axes->size() + i]);
    }
    op.set_output(0, data.type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    const Tensor& pads = pads_.read(op);
    Shape before = Shape::filled(data.rank(), 0);
    for (int64_t i = 0; i < pads.size() / 2; ++i) {
      before[normalize_axis(axes_.is_given() ? axes_.read(op).integer_at(i) : i, data.rank())] = pads.integer_at(i);
    }
    double storage = 0;
    std::optional<Tensor> constant;
    if (value_) {
      constant = Tensor(data.type(), {}, &storage);
      compute::convert(Tensor(ElementType::Float32, {}, &*value_), *constant, op.threads());
    } else if (op.has_input(2) && mode_ == PadMode::Constant) {
      constant = op.input(2).reshaped({});
    }
    pad(data, before, op.output(), mode_, constant ? &*constant : nullptr, op.threads());
  }

 private:
  static constexpr int kFirstOpsetWithInputs = 11;

  Dim padded_size(const Inference& op, int64_t axis, Dim before, Dim after) const {
    const Dim size = op.input(0).dims[axis];
    const Dim padded = size + before + after;
    if (known_less(padded, 0)) {
      invalid_argument("the pads {} and {} crop more than axis {} of '{}' has (size {}). Crop less.", before, after,
                       axis, op.input_name(0), size);
    }
    if (mode_ != PadMode::Constant && known_less(0, padded) &&
        known_at_most(size + min(before, 0) + min(after, 0), 0)) {
      invalid_argument(
          "with the pads {} and {}, axis {} of '{}' (size {}) has no elements to repeat. Only mode 'constant' can pad "
          "an empty axis.",
          before, after, axis, op.input_name(0), size);
    }
    return padded;
  }

  IntegerList pads_;
  IntegerList axes_;
  PadMode mode_;
  std::optional<float> value_;
};

class CenterCropPad final : public Kernel {
 public:
  explicit CenterCropPad(NodeInfo& node) : Kernel({.strided = {0}}), axes_(node, "axes", 2, INT_MAX) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const Axes axes = axes_.axes(op, data.rank(), data.rank()).value_or(Axes());
    const Dims sizes = read_sizes(op, 1).value_or(Dims::filled(axes.size(), Dim::unknown()));
    if (sizes.size() != axes.size()) {
      invalid_argument("the shape {} does not suit the axes {}. Give one size for each axis.", sizes, axes);
    }
    Dims dims = data.dims;
    for (int i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i];
    op.set_output(0, data.type, dims);
  }

  void execute(Execution& op) const override {
    Shape before = op.output().shape();
    for (int axis = 0; axis < before.size(); ++axis) before[axis] = (before[axis] - op.input(0).dim(axis)) / 2;
    pad(op.input(0), before, op.output(), PadMode::Constant, nullptr, op.threads());
  }

 private:
  IntegerList axes_;
};

}  // namespace

void add_pad_operators(Registry& registry) {
  registry.add("Pad", opsets(2, 10), {kFloats}, make<Pad>).is(Selects);
  registry.add("Pad", opsets(11, 17), {kAllTypes, kInt64, optional(like(0))}, make<Pad>).is(Selects);
  registry.add("Pad", since(18), {kAllTypes, kInt64, optional(like(0)), optional(kIndices)}, make<Pad>).is(Selects);
  registry.add("CenterCropPad", since(18), {kAllTypes, kIndices}, make<CenterCropPad>).is(Selects);
}

}  // namespace ortolan::impl::cpu
