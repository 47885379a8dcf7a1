// MatMulInteger and QLinearMatMul in full: batches on both sides, and parameters for each row and each column.

#include <array>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/matrix/int8/unpacked.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/quantized/int8_weights.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using compute::kBytes;

enum class Side : uint8_t { Left, Right };

/// An operand's sizes with at least two axes: a vector is a row on the left, and a column on the right.
template <class T>
AxisVector<T> as_matrices(AxisVector<T> sizes, Side side) {
  if (sizes.size() == 1) sizes.insert(side == Side::Left ? 0 : 1, 1);
  return sizes;
}

/// A scale's or a zero point's sizes, such that it broadcasts: a vector runs over rows on the left.
template <class T>
AxisVector<T> as_parameter(AxisVector<T> sizes, Side side) {
  if (sizes.size() == 1 && side == Side::Left) sizes.push_back(1);
  return sizes;
}

Tensor parameter_view(const Tensor& parameter, Side side) {
  return parameter.reshaped(parameter.size() == 1 ? Shape() : as_parameter(parameter.shape(), side));
}

/// The product of two inputs, less the zero points in two others.
class ZeroPointProduct {
 public:
  ZeroPointProduct(size_t b, size_t a_zero, size_t b_zero) : b_(b), a_zero_(a_zero), b_zero_(b_zero) {}

  Dims output_dims(const Inference& op) const {
    const Dims dims = matmul_dims(op, b_);
    check_parameter(op, a_zero_, Side::Left);
    check_parameter(op, b_zero_, Side::Right);
    return dims;
  }

  void check_parameter(const Inference& op, size_t input, Side side) const {
    if (!op.has_input(input) || !known_different(op.input(input).size(), 1)) return;
    const size_t operand = side == Side::Left ? 0 : b_;
    Dims expected = as_matrices(op.input(operand).dims, side);
    expected[expected.size() - (side == Side::Left ? 1 : 2)] = 1;
    if (may_broadcast_to(as_parameter(op.input(input).dims, side), expected)) return;
    invalid_argument("'{}' has shape {}, which does not suit '{}' {}. Give one element, or one for each {}, as {}.",
                     op.input_name(input), op.input(input).dims, op.input_name(operand), op.input(operand).dims,
                     side == Side::Left ? "row" : "column", expected);
  }

  void prepare(Preparation& op) {
    const Constant* b = op.constant(b_);
    if (b == nullptr || b->shape().size() < 2) return;
    const Shape& shape = b->shape();
    const compute::StoredInt8Matrix matrix{.type = b->type(),
                                           .channels = shape[shape.size() - 2],
                                           .columns = shape.back(),
                                           .count = element_count(leading(shape))};
    // A batch of tiny matrices would be packed into mostly padding.
    const bool fills_panels = matrix.count == 1 || std::min(matrix.channels, matrix.columns) >= 16;
    if (fills_panels && !compute::is_faster_unpacked(/*rows=*/INT64_MAX, matrix.channels, matrix.columns))
      weights_.prepare(op, b_, matrix);
  }

  /// The output's, with the axes that vectors leave out.
  Shape shape(const Execution& op) const {
    const Shape a = as_matrices(op.input(0).shape(), Side::Left);
    const Shape b = as_matrices(op.input(b_).shape(), Side::Right);
    return op.output().shape().slice(0, std::max(a.size(), b.size()) - 2) + Shape{a[a.size() - 2], b.back()};
  }

  /// Into `sums` of that shape, which are int32 unless they go through an epilogue.
  void multiply_bytes(const Execution& op, const Tensor& sums, const compute::Epilogue& epilogue = {}) const {
    const Tensor& b = op.input(b_);
    const Shape batch = leading(sums.shape());
    const int64_t depth = op.input(0).dim(-1);
    const int64_t columns = sums.dim(-1);
    const int64_t count = element_count(leading(b.shape())) == 1 ? 1 : element_count(batch);
    const int64_t rows = sums.size() / columns / count;
    const bool by_rows = op.has_input(a_zero_) && op.input(a_zero_).size() != 1;
    const Scratch<int32_t> a_zeros(by_rows ? count * rows : 1);
    const Scratch<int32_t> b_zeros(count * columns);
    read_zero_points(op, Side::Left, by_rows ? batch + Shape{sums.dim(-2), 1} : Shape(), a_zeros);
    read_zero_points(op, Side::Right, (count == 1 ? Shape::filled(batch.size(), 1) : batch) + Shape{1, columns},
                     b_zeros);

    parallel_for(op.threads(), count, rows * depth * columns / 4 + 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const compute::Rows left{.type = op.input(0).type(),
                                 .data = matrix_of(op.input(0), batch, i),
                                 .count = rows,
                                 .channels = depth,
                                 .zero_point = by_rows ? 0 : a_zeros[0],
                                 .row_zero_points = by_rows ? &a_zeros[i * rows] : nullptr};
        compute::Epilogue own = epilogue;
        own.output = sums.mutable_data() + i * rows * columns * element_size(sums.type());
        own.row_stride = columns;
        if (!weights_.is_packed() && compute::is_faster_unpacked(rows, depth, columns)) {
          compute::multiply_unpacked(left, {b.type(), {depth, columns}, matrix_of(b, batch, i)}, &b_zeros[i * columns],
                                     own, op.threads());
          continue;
        }
        Buffer packed_now;
        const std::byte* const stored = weights_.is_packed() ? nullptr : matrix_of(b, batch, i);
        compute::Int8Matrix matrix = weights_.matrix({b.type(), depth, columns}, stored, packed_now);
        if (weights_.is_packed()) matrix.index = index_in(b, batch, i);
        const std::span zeros = b_zeros.span().subspan(i * columns, columns);
        if (std::ranges::count(zeros, matrix.stored.middle()) < columns) matrix.zero_points = zeros.data();
        compute::multiply(left, {matrix, columns, own}, op.threads());
      }
    });
  }

  /// For 8-bit floats, into float32 `sums`.
  void multiply_floats(const Execution& op, const Tensor& sums) const {
    compute::matmul(centred(op, 0, a_zero_, Side::Left), centred(op, b_, b_zero_, Side::Right), sums, op.threads());
  }

 private:
  /// Which matrix of a contiguous operand meets the one with this number in `batch`.
  static int64_t index_in(const Tensor& operand, const Shape& batch, int64_t index) {
    int64_t found = 0;
    for (int64_t back = 1, step = 1; back <= operand.rank() - 2; step *= operand.dim(-2 - back++)) {
      const int64_t size = batch[batch.size() - back];
      if (operand.dim(-2 - back) > 1) found += index % size * step;
      index /= size;
    }
    return found;
  }

  static const std::byte* matrix_of(const Tensor& operand, const Shape& batch, int64_t index) {
    if (operand.rank() <= 2) return operand.data();
    return operand.data() + index_in(operand, batch, index) * operand.dim(-2) * operand.dim(-1);
  }

  void read_zero_points(const Execution& op, Side side, const Shape& shape, const Scratch<int32_t>& scratch) const {
    const Tensor to(ElementType::Int32, shape, scratch.data());
    const Tensor* given = op.optional_input(side == Side::Left ? a_zero_ : b_zero_);
    if (given == nullptr) return compute::fill_zero(to, op.threads());
    compute::convert(parameter_view(*given, side).broadcast_to(shape), to, op.threads());
  }

  static Tensor centred(const Execution& op, size_t input, size_t zero, Side side) {
    Tensor wide = compute::converted(op.input(input), ElementType::Float32, op.threads())
                      .reshaped(as_matrices(op.input(input).shape(), side));
    const Tensor zero_point =
        compute::converted(parameter_view(op.input(zero), side), ElementType::Float32, op.threads());
    compute::run(compute::Instruction{compute::Opcode::Sub, 0, 1}, std::array<const Tensor*, 2>{&wide, &zero_point},
                 wide, op.threads());
    return wide;
  }

  size_t b_, a_zero_, b_zero_;
  Int8Weights weights_;
};

class MatMulInteger final : public Kernel {
 public:
  void infer(Inference& op) const override { op.set_output(0, ElementType::Int32, product_.output_dims(op)); }
  void prepare(Preparation& op) override { product_.prepare(op); }
  void execute(Execution& op) const override { product_.multiply_bytes(op, op.output().reshaped(product_.shape(op))); }
  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(-1); }

 private:
  ZeroPointProduct product_{1, 2, 3};
};

enum QLinearInput : uint8_t { X, XScale, XZero, Weight, WeightScale, WeightZero, YScale, YZero };

class QLinearMatMul final : public Kernel {
 public:
  QLinearMatMul() : Kernel({.computes_in_float32 = true}) {}

  void infer(Inference& op) const override {
    const Dims dims = product_.output_dims(op);
    product_.check_parameter(op, XScale, Side::Left);
    product_.check_parameter(op, WeightScale, Side::Right);
    op.expect_one_element(YScale);
    op.expect_one_element(YZero);
    op.set_output(0, op.input(YZero).type, dims);
  }

  /// The weight is packed only if the other side is sure to be bytes too, which its zero point tells.
  void prepare(Preparation& op) override {
    if (op.constant(XZero) != nullptr && kBytes.contains(op.constant(XZero)->type())) product_.prepare(op);
  }

  void execute(Execution& op) const override {
    const Shape shape = product_.shape(op);
    const bool has_bytes = kBytes.contains(op.input(X).type()) && kBytes.contains(op.input(Weight).type());
    if (has_bytes && kBytes.contains(op.output().type()) && op.input(XScale).size() == 1 &&
        element_count(leading(op.input(WeightScale).shape())) == 1) {
      return multiply_with_epilogue(op, op.output().reshaped(shape));
    }
    const Scratch<float> scratch(op.output().size());
    const Tensor sums(ElementType::Float32, shape, scratch.data());
    if (has_bytes) {
      const Scratch<int32_t> integer_scratch(scratch.size());
      const Tensor integers(ElementType::Int32, shape, integer_scratch.data());
      product_.multiply_bytes(op, integers);
      compute::convert(integers, sums, op.threads());
    } else {
      product_.multiply_floats(op, sums);
    }
    requantize(op, sums);
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(-1); }

 private:
  static compute::Quantization output_quantization(const Execution& op, float scale) {
    return {op.output().type(), scale, static_cast<int32_t>(op.input(YZero).integer_at(0))};
  }

  /// For scales that vary along the columns at most.
  void multiply_with_epilogue(const Execution& op, const Tensor& output) const {
    const Tensor& given = op.input(WeightScale);
    const float y_scale = *op.input(YScale).data<float>();
    const Scratch<float> scales(output.dim(-1));
    const Scratch<float> bias(scales.size());
    compute::rescale(given.data<float>(), given.size(), *op.input(XScale).data<float>(), y_scale, scales.data());
    std::ranges::fill(scales.span().subspan(given.size()), float{scales[0]});
    std::ranges::fill(bias, 0.0F);
    product_.multiply_bytes(
        op, output, {.bias = bias.data(), .scales = scales.data(), .quantization = output_quantization(op, y_scale)});
  }

  void requantize(const Execution& op, const Tensor& sums) const {
    const bool to_bytes = kBytes.contains(op.output().type());
    float zero = 0;
    const Tensor y_zero(ElementType::Float32, {}, &zero);
    if (!to_bytes) compute::convert(op.input(YZero).reshaped({}), y_zero, op.threads());
    const Tensor a_scale = parameter_view(op.input(XScale), Side::Left);
    const Tensor b_scale = parameter_view(op.input(WeightScale), Side::Right);
    const Tensor y_scale = op.input(YScale).reshaped({});
    compute::run(rescaling_, std::array{&sums, &a_scale, &b_scale, &y_scale, &y_zero}, sums, op.threads());
    if (!to_bytes) return compute::convert(sums.reshaped(op.output().shape()), op.output(), op.threads());
    parallel_for(op.threads(), sums.size(), 1, [&](int64_t begin, int64_t end) {
      compute::quantize(sums.data<float>() + begin, end - begin, output_quantization(op, 1),
                        op.output().mutable_data<uint8_t>() + begin);
    });
  }

  using enum compute::Opcode;
  ZeroPointProduct product_{Weight, XZero, WeightZero};
  compute::Program rescaling_{5, {{Mul, 1, 2}, {Div, 5, 3}, {Mul, 0, 6}, {Add, 7, 4}}};
};

}  // namespace

void add_matmul_integer_operators(Registry& registry) {
  constexpr TypeSet kEightBits = kBytes | kFloat8s;
  registry.add("MatMulInteger", since(10), {kBytes, kBytes, optional(like(0)), optional(like(1))}, make<MatMulInteger>);
  registry.add("QLinearMatMul", since(10),
               {kEightBits, kFloat32 | kHalfFloats, like(0), kEightBits, like(1), like(3), like(1), kEightBits},
               make<QLinearMatMul>);
}

}  // namespace ortolan::impl::cpu
