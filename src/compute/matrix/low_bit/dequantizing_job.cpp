// Products of float32 rows with low-bit weights, which have the bits of the dense product with the dequantized matrix.

#include "compute/matrix/float/block.h"
#include "compute/matrix/job.h"
#include "compute/matrix/low_bit/panel.h"

namespace ortolan::impl::compute {
namespace {

class DequantizingJob final : public MatrixJob {
 public:
  DequantizingJob(const DequantizingKernel& kernel, const Rows& rows, std::span<const Product> products)
      : MatrixJob(rows, products), kernel_(kernel) {}

 private:
  Blocking blocking(int /*threads*/) const override {
    const bool has_few_rows = rows().count <= kFewDequantizingRows;
    return {.row_unit = tile_shape().rows,
            .column_unit = has_few_rows ? kDequantizingColumns : kPanelColumns,
            .most_rows = 192,
            .most_columns = kDequantizingColumns};
  }

  void compute(const PackedRows& /*packed*/, const Region& region, const Region& /*next*/) const override {
    const auto& b = std::get<BlockWeights>(region.product->matrix);
    const Scratch<BlockPanel> panels(ceil_div(region.columns.size(), kPanelColumns));
    const Scratch<float> zero_points(panels.size() * zero_point_floats(b));
    for (int64_t i = 0; i < panels.size(); ++i)
      panels[i] = open_panel(b, region.columns.begin / kPanelColumns + i, &zero_points[i * zero_point_floats(b)]);
    const bool is_in_registers = region.rows.size() <= kFewDequantizingRows && b.has_whole_words();
    is_in_registers ? multiply_in_registers(region, panels.span()) : multiply_slices(region, panels.span());
  }

  void multiply_in_registers(const Region& region, std::span<const BlockPanel> panels) const {
    const Epilogue& epilogue = region.product->epilogue;
    std::array<float, kFewDequantizingRows * kDequantizingColumns> sums;
    kernel_.multiply_few_rows(rows().floats(region.rows.begin), rows().stride, region.rows.size(), panels, sums.data());
    for (int64_t row = 0; row < region.rows.size(); ++row) {
      const TileOutput to = epilogue.bias_only().from(region.rows.begin + row, region.columns.begin);
      const std::span from(&sums[row * kDequantizingColumns], region.columns.size());
      if (to.bias == nullptr) {
        std::ranges::copy(from, to.c);
      } else {
        std::transform(from.begin(), from.end(), to.bias, to.c, std::plus());
      }
    }
    epilogue.finish(region.rows, region.columns);
  }

  /// Dequantizes a slice of the depth at a time, which the dense micro-kernel then finds in the cache.
  void multiply_slices(const Region& region, std::span<const BlockPanel> panels) const {
    const int64_t slice = region.rows.size() <= kFewDequantizingRows ? 96 : 512;
    const Scratch<float> floats(std::ssize(panels) * panel_size(slice));
    const TileOutput finished = region.product->epilogue.in_registers();
    const TileOutput partial{finished.c, finished.row_stride};
    for (int64_t k = 0; k < rows().channels; k += slice) {
      const int64_t depth = std::min(slice, rows().channels - k);
      for (int64_t i = 0; i < std::ssize(panels); ++i)
        dequantize_panel(panels[i], k, depth, &floats[i * panel_size(depth)]);
      TileOutput output =
          (k + depth == rows().channels ? finished : partial).from(region.rows.begin, region.columns.begin);
      output.accumulates = k > 0;
      const PanelView b = PanelView::of_floats(floats.data(), depth);
      multiply_block({.rows = region.rows.size(),
                      .depth = depth,
                      .columns = region.columns.size(),
                      .a = rows().floats(region.rows.begin) + k,
                      .a_row_stride = rows().stride,
                      .b = b,
                      .lookahead = {b.data},
                      .output = output});
    }
    region.product->epilogue.finish(finished, region.rows, region.columns);
  }

  DequantizingKernel kernel_;
};

}  // namespace

bool DequantizingKernel::takes(const Rows& /*rows*/, const Matrix& matrix) {
  return std::holds_alternative<BlockWeights>(matrix);
}

void DequantizingKernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  DequantizingJob(*this, rows, products).run(threads);
}

void add_dequantizing_kernels(MatrixKernels& kernels) {
  kernels.push_back({"dequantizing", DequantizingKernel{multiply_dequantizing}});
}

}  // namespace ortolan::impl::compute
