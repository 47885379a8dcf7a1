#include <algorithm>

#include "compute/convert/convert.h"
#include "compute/reduce/normalize.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

int64_t row_cost(int64_t size) { return (4 * size) + 128; }

/// A scale or a bias, perhaps absent, as whole rows of `T` beside the rows of `x`.
template <class T>
class RowParameter {
 public:
  RowParameter(const Tensor* parameter, const Tensor& x, int axis)
      : leading_(x.shape().slice(0, axis)),
        shape_(parameter != nullptr ? whole_rows(*parameter, x, axis) : Shape{0}),
        copy_(parameter == nullptr || is_ready(*parameter) ? 0 : element_count(shape_)) {
    if (parameter == nullptr) return;
    const Tensor rows(kElementType<T>, shape_, copy_.size() > 0 ? copy_.data() : parameter->data<T>());
    if (copy_.size() > 0) compute::convert(parameter->broadcast_to(shape_), rows, single_thread());
    data_ = rows.data<T>();
    if (element_count(shape_.slice(0, axis)) > 1) strides_ = rows.broadcast_to(x.shape()).strides().slice(0, axis);
  }

  const T* row(int64_t index) const {
    const T* found = data_;
    for (int axis = strides_.size() - 1; axis >= 0; index /= leading_[axis--]) {
      found += index % leading_[axis] * strides_[axis];
    }
    return found;
  }

 private:
  static Shape whole_rows(const Tensor& parameter, const Tensor& x, int axis) {
    return (Shape::filled(x.rank() - parameter.rank(), 1) + parameter.shape()).slice(0, axis) + x.shape().slice(axis);
  }
  bool is_ready(const Tensor& parameter) const {
    return parameter.type() == kElementType<T> && parameter.size() == element_count(shape_);
  }

  Shape leading_;
  Shape shape_;
  Scratch<T> copy_;
  const T* data_ = nullptr;
  Strides strides_;  // Empty if one row serves all.
};

/// Also RMSNormalization. The result has the type of the scale.
class LayerNormalization final : public Kernel {
 public:
  LayerNormalization(NodeInfo& node, bool rms)
      : Kernel({.overwrites = {0}}),
        how_{.epsilon = node.number("epsilon", 1e-5F), .rms = rms},
        axis_(node.integer("axis", -1)),
        stash_type_(node.element_type("stash_type", ElementType::Float32)) {
    if (!kFloats.contains(stash_type_)) {
      invalid_graph("attribute 'stash_type' is {}, which cannot hold a mean. Use one of: {}.", stash_type_, kFloats);
    }
  }

  void infer(Inference& op) const override {
    const Dims& dims = op.input(0).dims;
    const int axis = normalize_axis(axis_, dims.size());
    for (size_t i = 1; i < op.input_count(); ++i) {
      if (!op.has_input(i) || may_broadcast_to(op.input(i).dims, dims)) continue;
      invalid_argument("input '{}' has shape {}, which does not broadcast to the shape {} of '{}'. Give it shape {}.",
                       op.input_name(i), op.input(i).dims, dims, op.input_name(0), dims.slice(axis));
    }
    op.set_output(0, op.input(1).type, dims);
    for (size_t i = 1; i < op.output_count(); ++i) {
      op.set_output(i, stash_type_, dims.slice(0, axis) + Dims::filled(dims.size() - axis, 1));
    }
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Tensor unwanted = op.has_output(0) ? Tensor() : Tensor::allocate(x.type(), x.shape());
    const Tensor& y = op.has_output(0) ? op.output() : unwanted;
    const bool is_wide = x.type() == ElementType::Float64 || y.type() == ElementType::Float64;
    is_wide ? normalize<double>(op, x, y) : normalize<float>(op, x, y);
  }

 private:
  template <class T>
  void normalize(const Execution& op, const Tensor& x, const Tensor& y) const {
    const int axis = normalize_axis(axis_, x.rank());
    const int64_t size = element_count(x.shape().slice(axis));
    const RowParameter<T> scale(&op.input(1), x, axis);
    const RowParameter<T> bias(op.optional_input(2), x, axis);
    const Scratch<compute::Moments<T>> moments(element_count(x.shape().slice(0, axis)));
    const auto normalize_rows = [&](int64_t begin, int64_t end, const T* from, T* to) {
      for (int64_t i = begin; i < end; ++i, from += size, to += size) {
        const compute::NormalizedRow<T> row{
            .size = size, .x = from, .scale = scale.row(i), .bias = bias.row(i), .y = to};
        moments[i] = compute::normalize(row, how_);
      }
    };
    parallel_for(op.threads(), moments.size(), row_cost(size), [&](int64_t begin, int64_t end) {
      if (x.type() == kElementType<T> && y.type() == kElementType<T>)
        return normalize_rows(begin, end, x.data<T>() + (begin * size), y.mutable_data<T>() + (begin * size));
      // Other types are converted a few rows at a time, which stay in the cache.
      constexpr int64_t kBlockElements = 4096;
      const int64_t block = ceil_div(kBlockElements, size + 1);
      const Scratch<T> buffer(block * size);
      for (int64_t first = begin; first < end; first += block) {
        const Tensor wide(kElementType<T>, {std::min(block, end - first) * size}, buffer.data());
        const auto part_of = [&](const Tensor& all) {
          return Tensor(all.type(), wide.shape(), all.data() + (first * size * element_size(all.type())));
        };
        compute::convert(part_of(x), wide, single_thread());
        normalize_rows(first, std::min(first + block, end), buffer.data(), buffer.data());
        compute::convert(wide, part_of(y), single_thread());
      }
    });
    for (size_t i = 1; i < op.output_count(); ++i) {
      if (!op.has_output(i)) continue;
      const Tensor pairs(kElementType<T>, {moments.size(), 2}, moments.data());
      compute::convert(pairs.selected(1, i == 1 ? 0 : 1), op.output(i).reshaped({moments.size()}), op.threads());
    }
  }

  compute::Standardization how_;
  int64_t axis_;
  ElementType stash_type_;
};

class AddNorm final : public Kernel, ops::AddNorm {
 public:
  explicit AddNorm(NodeInfo& node)
      : Kernel({.overwrites = {X, Residual}}), ops::AddNorm(ops::read<ops::AddNorm>(node)) {}

  void infer(Inference& op) const override {
    const Dims& dims = op.input(X).dims;
    const Dims row{dims[normalize_axis(-1, dims.size())]};
    op.expect_dims(Residual, dims);
    op.expect_dims(Scale, row);
    if (op.has_input(Bias)) op.expect_dims(Bias, row);
    op.set_output(Y, ElementType::Float32, dims);
    op.set_output(Sum, ElementType::Float32, dims);
  }

  void execute(Execution& op) const override {
    const int64_t size = op.input(X).dim(-1);
    parallel_for(op.threads(), op.input(X).size() / size, row_cost(size), [&](int64_t begin, int64_t end) {
      for (int64_t at = begin * size; at < end * size; at += size) {
        const compute::NormalizedRow<float> row{
            .size = size,
            .x = op.input(X).data<float>() + at,
            .residual = op.input(Residual).data<float>() + at,
            .scale = op.input(Scale).data<float>(),
            .bias = op.has_input(Bias) ? op.input(Bias).data<float>() : nullptr,
            .y = op.output().mutable_data<float>() + at,
            .sum = op.has_output(Sum) ? op.output(Sum).mutable_data<float>() + at : nullptr};
        compute::normalize(row, {.epsilon = epsilon, .rms = rms});
      }
    });
  }
};

}  // namespace

void add_layer_normalization_operators(Registry& registry) {
  // ONNX Runtime's optimizer wrote LayerNormalization into the standard domain long before opset 17, and there the
  // input may have a type of its own.
  registry
      .add("LayerNormalization", opsets(1, 16), {kFloats, kFloats, optional(like(1))}, make<LayerNormalization, false>,
           3)
      .is(Normalizes);
  registry
      .add("LayerNormalization", since(17), {kFloats, like(0), optional(like(0))}, make<LayerNormalization, false>, 3)
      .is(Normalizes);
  registry.add("RMSNormalization", since(23), {kFloats, kFloats}, make<LayerNormalization, true>).is(Normalizes);
  registry.add(ops::AddNorm::kName, {kFloat32, kFloat32, kFloat32, optional(kFloat32)}, make<AddNorm>, 2);
}

}  // namespace ortolan::impl::cpu
