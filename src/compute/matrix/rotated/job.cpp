// Rows are rounded once, ahead of the regions or by the one that reads them. The micro-kernel finds them through a
// table of pointers, which makes a convolution the same product.

#include "compute/matrix/job.h"

#include "base/check_cancelled.h"
#include "compute/float_mode.h"
#include "compute/matrix/float/block.h"
#include "compute/matrix/rotated/layout.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {
namespace {

/// The epilogue runs on this many columns at a time, while they are in the cache.
constexpr int64_t kBlockColumns = 128;
constexpr int64_t kMostRegionRows = 144;
/// What it costs to round a channel, as `parallel_for` counts it.
constexpr int64_t kRoundingCost = 4;

class RotatedJob final : public MatrixJob {
 public:
  RotatedJob(const RotatedKernel& kernel, const Rows& rows, std::span<const Product> products, const Threads& threads)
      : MatrixJob(rows, products),
        kernel_(kernel),
        layout_(kernel, rows.channels, rows.taps()),
        has_windows_(!rows.are_pixels()),
        image_(has_windows_ ? checked_multiply(pixel_count() + 1, layout_.row_bytes()) : 0) {
    if (has_windows_) round_image(threads);
  }

 private:
  int64_t pixel_count() const {
    const Shape shape = rows().image_shape();
    return element_count(shape.slice(0, shape.size() - 1));
  }

  static const std::byte* packed_of(const Product& product) { return std::get<RotatedMatrix>(product.matrix).packed; }

  void round(const Product& product, Interval pixels, std::byte* to) const {
    round_rows(rows().floats(pixels.begin), rows().stride, pixels.size(),
               ChannelFactors::of(packed_of(product), layout_), layout_, kernel_.row_limits, to);
  }

  /// After a pixel of padding, whose scales are zero.
  void round_image(const Threads& threads) {
    Shape shape = rows().image_shape();
    shape.back() = layout_.row_bytes();
    strides_ = contiguous_strides(shape);
    std::fill_n(image_.data(), layout_.row_bytes(), std::byte{0});
    parallel_for(threads, pixel_count(), kRoundingCost * layout_.channels, [&](int64_t begin, int64_t end) {
      const FlushDenormals flush;
      round(products()[0], {begin, end}, &image_[(begin + 1) * layout_.row_bytes()]);
    });
  }

  Blocking blocking(int /*threads*/) const override {
    // The rows stay in the L2 cache while the weights stream past. Neighbouring windows share most of their pixels.
    const int64_t fitting = tuning().l2_bytes * 2 / 5 / (layout_.row_bytes() * std::min<int64_t>(layout_.taps, 3));
    const TileShape tile = tile_shape();
    return {.row_unit = tile.rows,
            .column_unit = rows().count == 1 ? 4 * kPanelColumns : tile.columns,
            .most_rows = std::clamp<int64_t>(fitting, 48, kMostRegionRows),
            .regions_per_thread = 16};
  }

  /// Each matrix has factors of its own, and so rounded rows of its own.
  int64_t packed_bytes(int64_t count) const override {
    return has_windows_ ? 0 : std::ssize(products()) * count * layout_.row_bytes();
  }
  std::byte* rounded_row(const PackedRows& packed, const Product& product, int64_t row) const {
    return packed.data +
           ((&product - products().data()) * packed.rows.size() + row - packed.rows.begin) * layout_.row_bytes();
  }
  void pack(const PackedRows& to, Interval part) const override {
    for (const Product& product : products()) round(product, part, rounded_row(to, product, part.begin));
  }

  void compute(const PackedRows& packed, const Region& region, const Region& /*next*/) const override {
    const auto& [product, pixels, columns] = region;
    const Scratch<const std::byte*> sources(layout_.taps * pixels.size());
    if (has_windows_) {
      point_at_windows(*rows().window, strides_, pixels, image_.data() + layout_.row_bytes(), image_.data(),
                       sources.data());
    } else {
      const std::byte* const first = rounded_row(packed, *product, pixels.begin);
      for (int64_t i = 0; i < pixels.size(); ++i) sources[i] = first + i * layout_.row_bytes();
    }
    const TileOutput output = product->epilogue.in_registers();
    const int64_t width = pixels.size() == 1 ? columns.size() : kBlockColumns;
    for (int64_t first = columns.begin; first < columns.end; first += width) {
      const Interval block = columns.from(first, width);
      kernel_.multiply_tiles({.rows = pixels.size(),
                              .columns = block.size(),
                              .layout = &layout_,
                              .sources = sources.data(),
                              .padding = image_.data(),
                              .panels = packed_of(*product) + layout_.matrix_bytes(first),
                              .output = output.from(pixels.begin, first)});
      product->epilogue.finish(output, pixels, block);
      if (block.end < columns.end) check_cancelled();
    }
  }

  const RotatedKernel& kernel_;
  RotatedLayout layout_;
  bool has_windows_;
  Scratch<std::byte> image_;
  /// Of the rounded image, in bytes.
  Strides strides_;
};

}  // namespace

bool RotatedKernel::takes(const Rows& /*rows*/, const Matrix& matrix) const {
  const auto* rotated = std::get_if<RotatedMatrix>(&matrix);
  return rotated != nullptr && std::get_if<RotatedKernel>(&rotated->kernel->format) == this;
}

void RotatedKernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  // In a job of its own, a product's many rows are rounded in the cache of the thread that multiplies them.
  const size_t at_once = rows.are_pixels() && rows.count <= kMostRegionRows ? products.size() : 1;
  for (size_t i = 0; i < products.size(); i += at_once)
    RotatedJob(*this, rows, products.subspan(i, at_once), threads).run(threads);
}

}  // namespace ortolan::impl::compute
