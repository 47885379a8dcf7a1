#include "cpu/linear/weights.h"

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/float_mode.h"

namespace ortolan::impl::cpu {
namespace {

/// Where a matrix lies in an input that is not packed.
struct Location {
  int64_t offset;
  int64_t depth_stride;
  int64_t column_stride;
};

Location locate(const Tensor& input, const compute::StoredMatrix& matrix, int64_t index, int64_t parts) {
  const int64_t column_stride = input.stride(matrix.transposed ? -2 : -1);
  return {index / parts * input.stride(0) + index % parts * matrix.columns * column_stride,
          input.stride(matrix.transposed ? -1 : -2), column_stride};
}

}  // namespace

compute::StoredMatrix Weights::describe(ElementType type, const Shape& shape, int64_t parts) const {
  const int64_t height = shape[shape.size() - 2];
  return {type, transposed_ ? shape.back() : height, (transposed_ ? height : shape.back()) / parts, transposed_,
          (shape.size() == 3 ? shape[0] : 1) * parts};
}

void Weights::prepare(Preparation& op, size_t input, int rank, int64_t parts) {
  const Constant* constant = op.constant(input);
  if (constant == nullptr || constant->shape().size() != rank || constant->size() == 0) return;
  if (!(kFloat32 | kHalfFloats).contains(constant->type())) return;
  const compute::StoredMatrix matrix = describe(constant->type(), constant->shape(), parts);
  // A shape that the parts do not divide is for the shape rule to report.
  if (matrix.count * matrix.depth * matrix.columns != constant->size()) return;
  if (integer_bits_ != 0)
    rotated_ = std::make_shared<ops::RotatedPacker>(compute::StoredRotatedMatrix{matrix}, integer_bits_);
  packed_ = rotated_ ? op.pack(input, rotated_) : op.pack(input, std::make_shared<ops::PanelPacker>(matrix));
}

void Weights::pack(const Tensor& input, int64_t parts) {
  packed_ = std::make_shared<const Buffer>(pack_matrix(describe(input.type(), input.shape(), parts), input.data()));
}

void Weights::read_column(int64_t column, const Tensor& to) const {
  using compute::kPanelColumns;
  if (rotated_)
    return unpack_rotated_column(rotated_->matrix(), rotated_->matrix_at(*packed_), column, to.mutable_data<float>());
  const auto [data, type] = compute::Panels::of(*packed_);
  const int64_t first = column / kPanelColumns * compute::panel_size(to.size()) + column % kPanelColumns;
  compute::convert(Tensor(type, to.shape(), {kPanelColumns}, data + first * element_size(type)), to, single_thread());
}

compute::Product Weights::product(const Tensor& input, int64_t index, int64_t parts) const {
  if (rotated_) return {rotated_->matrix_at(*packed_, index), rotated_->matrix().columns};
  const compute::StoredMatrix matrix = describe(input.type(), input.shape(), parts);
  if (is_packed()) return {compute::Panels::of(*packed_, matrix, index), matrix.columns};
  const Location at = locate(input, matrix, index, parts);
  return {compute::MatrixView{input.data<float>() + at.offset, at.depth_stride, at.column_stride}, matrix.columns};
}

template <class T>
void Weights::multiply(const Tensor& input, int64_t index, int64_t parts, int64_t rows, const T* a, const T* bias, T* c,
                       const Threads& threads, int64_t earlier_reads) const {
  const compute::StoredMatrix matrix = describe(input.type(), input.shape(), parts);
  if constexpr (std::is_same_v<T, float>) {
    const compute::Rows left{.data = a, .count = rows, .channels = matrix.depth};
    if (is_packed() && !rotated_ && rows == 1 && matrix.depth * matrix.columns <= compute::kTinyProduct) {
      const compute::FlushDenormals flush;
      return multiply_tiny(left, compute::Panels::of(*packed_, matrix, index), matrix.columns,
                           {.c = c, .row_stride = matrix.columns, .bias = bias});
    }
    compute::Product whole = product(input, index, parts);
    whole.epilogue = {c, matrix.columns, bias};
    whole.earlier_reads = earlier_reads;
    compute::multiply(left, whole, threads);
  } else {
    const Location at = locate(input, matrix, index, parts);
    compute::matmul(Tensor(input.type(), {rows, matrix.depth}, a),
                    input.strided({matrix.depth, matrix.columns}, {at.depth_stride, at.column_stride}, at.offset),
                    Tensor(input.type(), {rows, matrix.columns}, c), threads);
    for (int64_t row = 0; bias != nullptr && row < rows; ++row, c += matrix.columns) {
      for (int64_t column = 0; column < matrix.columns; ++column) c[column] += bias[column];
    }
  }
}

template void Weights::multiply(const Tensor&, int64_t, int64_t, int64_t, const float*, const float*, float*,
                                const Threads&, int64_t) const;
template void Weights::multiply(const Tensor&, int64_t, int64_t, int64_t, const double*, const double*, double*,
                                const Threads&, int64_t) const;

void multiply_last_axis(const Tensor& a, std::span<const compute::Product> products, const Threads& threads,
                        int32_t zero_point) {
  compute::Rows rows{a.type(), a.data(), element_count(a.shape().slice(0, a.rank() - 1)), a.dim(-1)};
  rows.zero_point = zero_point;
  if (a.is_contiguous()) return compute::multiply(rows, products, threads);
  const std::optional<Tensor> view = a.try_reshaped({rows.count, rows.channels});
  const bool is_usable = view && (view->stride(1) == 1 || a.type() == ElementType::Float32);
  const Scratch<std::byte> copy(is_usable ? 0 : a.byte_size());
  if (copy.size() > 0) {
    compute::copy(a, Tensor(a.type(), a.shape(), copy.data()), threads);
    rows.data = copy.data();
  } else if (view) {
    rows.stride = view->stride(0);
    rows.channel_stride = view->stride(1);
  }
  compute::multiply(rows, products, threads);
}

}  // namespace ortolan::impl::cpu
