#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "compute/matrix/matrix.h"

// A matrix kernel is a micro-kernel for one CPU, and the description of how it wants its operands. There is one kind of
// description for each format of operands. `takes` says whether a product has that format, and `multiply` runs the
// format's `MatrixJob` on the micro-kernel.
namespace ortolan::impl::compute {

struct Block;
struct BlockPanel;
struct GatheredProduct;
struct PanelProduct;
struct RotatedLayout;
struct RotatedProduct;
struct RoundedRows;

/// The sums that a micro-kernel holds in registers.
struct TileShape {
  int64_t rows;
  int64_t columns;
};

/// Float32 rows, and float32 or 16-bit weights.
struct DenseKernel {
  TileShape (*tile)();
  void (*multiply_block)(const Block&);

  static bool takes(const Rows& rows, const Matrix& matrix);
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

/// Windows of a float32 image, which it reads through a table of pointers.
struct IndirectKernel {
  TileShape (*tile)();
  void (*multiply_gathered)(const GatheredProduct&);

  static bool takes(const Rows& rows, const Matrix& matrix);
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

/// Unsigned bytes and signed bytes. All such kernels give the same sums.
struct Int8Kernel {
  void (*multiply_panel)(const PanelProduct&);
  /// Products start on multiples of this many rows.
  int64_t tile_rows = 6;
  /// Shallower matrices are left to the next kernel.
  int64_t least_depth = 0;
  /// Depths are padded with zeros to a multiple of this, itself a multiple of 8.
  int64_t depth_unit = 8;
  /// This many bytes along the depth lie together, 4 or 8: a panel is [depth / run, columns, run].
  int64_t run = 4;
  /// This many rows are packed together likewise, as [depth / run, rows, run]. The last ones are padded.
  int64_t interleaved_rows = 1;
  /// What it subtracts from each unsigned byte before it multiplies: Arm's sdot takes signed bytes alone.
  int32_t row_shift = 0;
  /// Whether both sides come with the norms of int8/acc16.h.
  bool needs_norms = false;
  /// For a single row, it also takes this many panels at once.
  int64_t one_row_panels = 1;
  /// Whether it can turn sums into the output's bytes while they are in registers.
  bool requantizes = false;
  /// About how many times as fast as a kernel without a dot product it is. It gets that many more rows at a time.
  int64_t pace = 1;

  bool takes(const Rows& rows, const Matrix& matrix) const;
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

/// Float32 rows, and low-bit weights that are dequantized on the way to a dense kernel.
struct DequantizingKernel {
  /// Sets `c`, [rows, kDequantizingColumns], to the product of up to `kFewDequantizingRows` rows with up to four panels
  /// of whole words, which it dequantizes in registers.
  void (*multiply_few_rows)(const float* a, int64_t a_row_stride, int64_t rows, std::span<const BlockPanel> panels,
                            float* c);

  static bool takes(const Rows& rows, const Matrix& matrix);
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

/// Rows that are rounded to bytes in groups, and low-bit weights. All such kernels give the same bits.
struct RoundingKernel {
  /// Of the weights that it takes; or 0 for any.
  int bits = 0;
  /// Writes all 16 columns of `c = a * panel + bias`. `bias` may be null.
  void (*multiply_panel)(const RoundedRows& a, int64_t rows, const BlockPanel& panel, const float* bias, float* c,
                         int64_t c_row_stride);
  /// The same for one row of the largest groups and two panels, whose columns lie `distance` apart. Without it, a
  /// single row is left to the next kernel.
  void (*multiply_pair)(const RoundedRows& a, const std::array<BlockPanel, 2>& panels, const float* bias, float* c,
                        int64_t distance) = nullptr;

  bool takes(const Rows& rows, const Matrix& matrix) const;
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

/// What the integers of a group must keep to, before they are rounded. A limit of 0 is none.
struct CodeLimits {
  float largest;
  /// At 16 bits, of the group. At 8 bits, of the same two bytes of eight neighbouring words.
  float norm = 0;
  /// Of the sum of two such bytes.
  float pair = 0;
  /// It is added to each byte.
  int32_t offset = 0;
};

/// Float32 rows and weights, both rounded to integers as rotated/pack.h describes.
struct RotatedKernel {
  /// 8 or 16.
  int bits;
  CodeLimits row_limits;
  CodeLimits weight_limits;
  /// For rows with an offset: each run of this many turns in a group starts from a line that takes the offset off, and
  /// that `find_starts` fills from the lines after it.
  int64_t start_turns = 0;
  void (*find_starts)(std::byte* starts, int64_t lines, int32_t offset) = nullptr;
  void (*multiply_tiles)(const RotatedProduct&);
  /// About how many times as fast as float32 its inner loop is.
  double (*speedup)(const RotatedLayout&);

  bool takes(const Rows& rows, const Matrix& matrix) const;
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const;
};

struct MatrixKernel {
  /// Part of the name of the weights that are packed for it.
  std::string_view name;
  std::variant<DenseKernel, IndirectKernel, Int8Kernel, DequantizingKernel, RoundingKernel, RotatedKernel> format;
  /// Whether this CPU can run it on the current target.
  bool (*is_available)() = [] { return true; };

  bool takes(const Rows& rows, const Matrix& matrix) const {
    return std::visit([&](const auto& kernel) { return kernel.takes(rows, matrix); }, format);
  }
  /// There is at least one row, and it takes all the products.
  void multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
    std::visit([&](const auto& kernel) { kernel.multiply(rows, products, threads); }, format);
  }
};

using MatrixKernels = std::vector<MatrixKernel>;

/// Those of every CPU, the fastest first.
const MatrixKernels& matrix_kernels();

/// The first that takes these operands and is available.
const MatrixKernel& fastest_kernel(const Rows& rows, const Matrix& matrix);

}  // namespace ortolan::impl::compute
