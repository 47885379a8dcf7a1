#pragma once

#include <bit>
#include <cmath>
#include <vector>

#include "compute/conv/filter.h"
#include "compute/matrix/kernel.h"
#include "support/guarded.h"

// Random operands in the format of any matrix kernel, for the tests and the benchmarks.
namespace ortolan::impl::testing {

struct MatrixShape {
  int64_t rows, channels, columns;
  // For a kernel that takes a window, which slides along the rows and is padded in front.
  int64_t taps = 1, groups = 1;
  /// For low-bit weights.
  int64_t block_size = 32;

  int64_t depth() const { return taps * channels / groups; }
};

template <class... Formats>
bool is_one_of(const compute::MatrixKernel& kernel) {
  return (std::holds_alternative<Formats>(kernel.format) || ...);
}

inline bool takes(const compute::MatrixKernel& kernel, const MatrixShape& shape) {
  if (is_one_of<compute::RotatedKernel>(kernel)) return shape.groups == 1;
  return shape.taps == 1 || is_one_of<compute::IndirectKernel, compute::Int8Kernel>(kernel);
}

/// Of an element, as a share of the L2 norm of its terms: five times the usual error of a kernel that rounds.
inline double rounding_error(const compute::MatrixKernel& kernel) {
  const auto* rotated = std::get_if<compute::RotatedKernel>(&kernel.format);
  return rotated == nullptr ? 0 : rotated->bits == 8 ? 0.06 : 5e-4;
}

/// In bits.
inline std::vector<int> weight_widths(const compute::MatrixKernel& kernel) {
  if (is_one_of<compute::DenseKernel>(kernel)) return {16, 32};
  if (is_one_of<compute::IndirectKernel>(kernel)) return {32};
  if (is_one_of<compute::Int8Kernel>(kernel)) return {8};
  if (const auto* rotated = std::get_if<compute::RotatedKernel>(&kernel.format)) return {rotated->bits};
  const auto* rounding = std::get_if<compute::RoundingKernel>(&kernel.format);
  return rounding != nullptr && rounding->bits != 0 ? std::vector{rounding->bits} : std::vector{2, 4, 8};
}

/// Whole numbers, with 127 among every 16, so that rounding them to bytes changes nothing.
class RandomRows {
 public:
  RandomRows(const compute::MatrixKernel& kernel, const MatrixShape& shape)
      : shape_(shape),
        window_{{.input = shape.rows, .output = shape.rows, .kernel = shape.taps, .pad_before = shape.taps - 1}},
        floats_(shape.rows * shape.channels, 1, -kZeroPoint, 127),
        bytes_(shape.rows * shape.channels),
        rows_{ElementType::Float32, floats_.data(), shape.rows, shape.channels} {
    for (int64_t i = 0; i < shape.rows * shape.channels; ++i) {
      floats_[i] = i % shape.channels % 16 == 0 ? 127 : std::round(floats_[i]);
      bytes_[i] = static_cast<uint8_t>(floats_[i] + kZeroPoint);
    }
    if (is_one_of<compute::IndirectKernel>(kernel) || shape.taps * shape.groups > 1) rows_.window = &window_;
    rows_.groups = shape.groups;
    if (!is_one_of<compute::Int8Kernel>(kernel)) return;
    rows_.type = ElementType::UInt8;
    rows_.data = bytes_.data();
    rows_.zero_point = kZeroPoint;
  }

  const compute::Rows& rows() const { return rows_; }

  /// What weight `k` of this column meets.
  float at(int64_t row, int64_t k, int64_t column) const {
    const int64_t width = shape_.channels / shape_.groups;
    const int64_t pixel = window_[0].position(row, k / width);
    return pixel < 0 ? 0
                     : floats_[pixel * shape_.channels + column / (shape_.columns / shape_.groups) * width + k % width];
  }

 private:
  static constexpr int kZeroPoint = 40;

  MatrixShape shape_;
  compute::Window window_;
  Guarded<float> floats_;
  Guarded<uint8_t> bytes_;
  compute::Rows rows_;
};

class RandomMatrix {
 public:
  RandomMatrix(const compute::MatrixKernel& kernel, const MatrixShape& shape, int bits, unsigned seed)
      : shape_(shape), seed_(seed), weights_(shape.columns * shape.depth(), seed), scales_(shape.columns, seed + 1) {
    if (is_one_of<compute::DenseKernel>(kernel)) {
      make_panels(bits);
    } else if (is_one_of<compute::IndirectKernel>(kernel)) {
      make_filter();
    } else if (is_one_of<compute::Int8Kernel>(kernel)) {
      make_bytes(kernel);
    } else if (is_one_of<compute::RotatedKernel>(kernel)) {
      const compute::StoredRotatedMatrix stored{{ElementType::Float32, shape.depth(), shape.columns, true}, shape.taps};
      matrix_ =
          compute::RotatedMatrix::of(stored, kernel, keep(pack_rotated_matrix(stored, kernel, bytes_of(weights_))));
    } else {
      make_blocks(bits, is_one_of<compute::RoundingKernel>(kernel));
    }
  }

  /// `epilogue` has a bias.
  compute::Product product(compute::Epilogue epilogue) const {
    if (std::holds_alternative<compute::Int8Matrix>(matrix_)) epilogue.scales = scales_.data();
    return {matrix_, shape_.columns, epilogue};
  }

  /// Later products read another copy of the packed weights.
  void copy_weights() {
    const Buffer& copy = keep(Buffer(buffers_.front().size(), Allocator::Weights));
    std::copy_n(buffers_.front().data(), copy.size(), copy.data());
    if (auto* panels = std::get_if<compute::Panels>(&matrix_)) *panels = compute::Panels::of(copy);
    if (auto* filter = std::get_if<compute::FilterPanels>(&matrix_)) filter->data = copy.as<float>();
    if (auto* bytes = std::get_if<compute::Int8Matrix>(&matrix_)) bytes->packed = copy.data();
    if (auto* rotated = std::get_if<compute::RotatedMatrix>(&matrix_)) rotated->packed = copy.data();
    if (auto* blocks = std::get_if<compute::BlockWeights>(&matrix_)) blocks->codes = copy.as<uint32_t>();
  }

  float at(int64_t k, int64_t column) const {
    const int64_t width = shape_.channels / shape_.groups;
    return weights_[column * shape_.depth() + k % width * shape_.taps + k / width];
  }

 private:
  template <class T>
  static const std::byte* bytes_of(const Guarded<T>& array) {
    return std::as_bytes(array.span()).data();
  }
  const Buffer& keep(Buffer buffer) { return buffers_.emplace_back(std::move(buffer)); }

  void make_panels(int bits) {
    for (float& weight : weights_.span())
      weight = std::bit_cast<float>(std::bit_cast<uint32_t>(weight) & ~0U << (32 - bits));
    const compute::StoredMatrix stored{ElementType::Float32, shape_.depth(), shape_.columns, true};
    matrix_ = compute::Panels::of(keep(pack_matrix(stored, bytes_of(weights_))));
  }

  void make_filter() {
    const compute::Filter filter({shape_.columns, shape_.channels / shape_.groups, shape_.taps}, shape_.groups, false);
    auto* const packed = keep(Buffer(filter.packed_size() * sizeof(float))).as<float>();
    pack_filter(filter, bytes_of(weights_), packed, single_thread());
    matrix_ = compute::FilterPanels{packed, true};
  }

  /// Bell-shaped as trained weights are, since the speed of some kernels depends on that. Every other seed has zero
  /// points.
  void make_bytes(const compute::MatrixKernel& kernel) {
    const Guarded<int8_t> codes(std::ssize(weights_.span()));
    zero_points_.resize(shape_.columns);
    for (int64_t i = 0; i < std::ssize(codes.span()); ++i) {
      const int64_t column = i / shape_.depth();
      zero_points_[column] = static_cast<int32_t>(seed_ % 2 * (column % 7));
      codes[i] = static_cast<int8_t>(127 * std::pow(weights_[i], 5));
      weights_[i] = static_cast<float>(codes[i] - zero_points_[column]) * scales_[column];
    }
    const compute::StoredInt8Matrix stored{
        ElementType::Int8, shape_.channels / shape_.groups, shape_.columns / shape_.groups, true, shape_.taps,
        shape_.groups};
    matrix_ = compute::Int8Matrix{stored, keep(pack_int8_matrix(stored, kernel, bytes_of(codes))).data(),
                                  seed_ % 2 != 0 ? zero_points_.data() : nullptr};
  }

  /// Every other seed has zero points.
  void make_blocks(int bits, bool may_round) {
    compute::BlockWeights b{.depth = shape_.depth(),
                            .columns = shape_.columns,
                            .bits = bits,
                            .block_size = shape_.block_size,
                            .may_round = may_round};
    const Guarded<uint8_t> codes(b.columns * b.stored_codes().column_bytes, seed_, 0, 256);
    const Guarded<uint8_t> zeros(b.columns * b.stored_zero_codes().column_bytes, seed_ + 1, 0, 256);
    const Guarded<float> scales(b.columns * b.blocks(), seed_ + 2);
    const auto code = [&](const Guarded<uint8_t>& bytes, int64_t column, int64_t index) {
      return bytes[column * std::ssize(bytes.span()) / b.columns + index * bits / 8] >> (index * bits % 8) &
             ((1 << bits) - 1);
    };
    for (int64_t i = 0; i < b.columns * b.depth; ++i) {
      const int64_t column = i / b.depth;
      const int64_t block = i % b.depth / b.block_size;
      const int zero = seed_ % 2 != 0 ? code(zeros, column, block) : 1 << (bits - 1);
      weights_[i] = static_cast<float>(code(codes, column, i % b.depth) - zero) * scales[column * b.blocks() + block];
    }
    b.codes = keep(pack_codes(b.stored_codes(), bytes_of(codes))).as<uint32_t>();
    if (seed_ % 2 != 0) b.zero_codes = keep(pack_codes(b.stored_zero_codes(), bytes_of(zeros))).as<uint32_t>();
    b.scales = compute::Panels::of(
        keep(compute::pack_matrix({ElementType::Float32, b.blocks(), b.columns, true}, bytes_of(scales))));
    matrix_ = b;
  }

  MatrixShape shape_;
  unsigned seed_;
  /// [columns, channels of a group, taps].
  Guarded<float> weights_;
  Guarded<float> scales_;
  std::vector<int32_t> zero_points_;
  std::vector<Buffer> buffers_;
  compute::Matrix matrix_;
};

}  // namespace ortolan::impl::testing
