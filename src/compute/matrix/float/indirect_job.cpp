// A convolution as a matrix product with a row for each output pixel. The rows are not copied out of the image, as
// im2col would: the product reads them through a small table of pointers.

#include "compute/matrix/float/block.h"
#include "compute/matrix/float/gathered.h"
#include "compute/matrix/job.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {
namespace {

// Every tile's height divides it.
constexpr int64_t kPixelUnit = 12;
constexpr int64_t kColdColumns = 64;
// With fewer channels than this, one tap is too short a segment.
constexpr int64_t kFewChannels = 32;

class IndirectJob final : public MatrixJob {
 public:
  IndirectJob(const IndirectKernel& kernel, const Rows& image, const Product& product)
      : MatrixJob(image, {&product, 1}),
        kernel_(kernel),
        window_(*image.window),
        along_(window_.back()),
        is_pointwise_(image.are_pixels()),
        strides_(is_pointwise_ ? Strides() : contiguous_strides(image.image_shape())),
        weights_(std::get<FilterPanels>(product.matrix)),
        channels_(image.channels),
        inputs_(channels_ / image.groups),
        outputs_(product.columns / image.groups),
        depth_(image.depth()),
        group_size_(ceil_div(outputs_, kPanelColumns) * panel_size(depth_)),
        has_cold_weights_(group_size_ > resident_weights()),
        has_few_outputs_(image.groups == 1 && outputs_ <= kFewColumns && inputs_ >= kPanelColumns),
        joins_taps_(image.groups == 1 && along_.dilation == 1 && along_.kernel > 1 && channels_ < kFewChannels),
        taps_(joins_taps_ ? Interval{0, 1} : useful_taps(along_)),
        starts_(image.taps() / along_.kernel * taps_.size()),
        zeros_(joins_taps_ ? along_.kernel * channels_ : channels_),
        columns_(has_few_outputs_ ? outputs_ * depth_ : 0) {
    std::ranges::fill(zeros_, 0.0F);
    for (int64_t i = 0; i < starts_.size(); ++i) {
      starts_[i] = (i / taps_.size() * along_.kernel + taps_.begin + i % taps_.size()) * inputs_;
    }
    for (int64_t column = 0; has_few_outputs_ && column < outputs_; ++column) {
      for (int64_t k = 0; k < depth_; ++k) columns_[column * depth_ + k] = weights_.data[k * kPanelColumns + column];
    }
  }

 private:
  /// Leaves out the taps at either end that never meet the input.
  static Interval useful_taps(const WindowAxis& along) {
    const int64_t first = along.taps_inside(along.output - 1).begin;
    return {first, std::max(first, along.taps_inside(0).end)};
  }

  Blocking blocking(int /*threads*/) const override {
    constexpr int64_t kRegionMultiplyAdds = 1 << 18;
    // The floats of input that stay in the L2 cache while more weights than fit there stream past.
    const int64_t resident_input = tuning().l2_bytes * 3 / 16 / int64_t{sizeof(float)};
    const int64_t wanted = has_cold_weights_ ? resident_input / (inputs_ * std::min<int64_t>(rows().taps(), 4))
                                             : kRegionMultiplyAdds / std::max<int64_t>(rows().groups * group_size_, 1);
    const int64_t most_rows = std::clamp<int64_t>(wanted / kPixelUnit, has_cold_weights_ ? 5 : 4, 17) * kPixelUnit;
    const int64_t pixels = rows().count - rows().first;
    return {.row_unit = pixels > 4 * most_rows ? kPixelUnit : 1,
            .column_unit = std::max<int64_t>(kernel_.tile().columns, pixels < 4 ? 32 : 0),
            .most_rows = most_rows,
            .most_columns = has_cold_weights_ ? kColdColumns : INT64_MAX,
            .regions_per_thread = 4};
  }

  void compute(const PackedRows& /*packed*/, const Region& region, const Region& /*next*/) const override {
    const auto [product, pixels, columns] = region;
    const Scratch<const float*> sources(starts_.size() * pixels.size());
    const Scratch<float> edges(joins_taps_ ? pixels.size() * depth_ : 0);
    const Upcoming next_input = find_sources(pixels, sources.data(), edges.data());
    const Epilogue& epilogue = product->epilogue;
    const TileOutput output = has_few_outputs_ ? epilogue.bias_only() : epilogue.in_registers();
    const bool is_dilated = std::ranges::any_of(window_, [](const WindowAxis& axis) { return axis.dilation > 1; });
    for_each_row_part(columns, outputs_, [&, pixels = pixels](int64_t group, Interval part) {
      const GatheredProduct gathered{
          .rows = pixels.size(),
          .columns = part.size(),
          .segment_starts = starts_.span(),
          .segment_length = joins_taps_ ? along_.kernel * channels_ : inputs_,
          .sources = sources.data(),
          .source_offset = group * inputs_,
          .zeros = is_dilated && weights_.is_finite ? zeros_.data() : nullptr,
          .panels = weights_.data + group * group_size_ + part.begin / kPanelColumns * panel_size(depth_),
          .panel_size = panel_size(depth_),
          .output = output.from(pixels.begin, group * outputs_ + part.begin),
          .cold_panels = has_cold_weights_,
          .upcoming = rows().groups == 1 ? next_input : Upcoming()};
      has_few_outputs_ ? multiply_few_columns(gathered, columns_.data(), depth_) : kernel_.multiply_gathered(gathered);
    });
    epilogue.finish(output, pixels, columns);
  }

  /// Fills the table [segments, pixels]. Returns the input that the next region is likely to be the first to read.
  Upcoming find_sources(Interval pixels, const float** sources, float* edges) const {
    const float* input = rows().floats(0);
    if (is_pointwise_) {
      point_at(input + pixels.begin * channels_, channels_, {sources, sources + pixels.size()});
      return {input + pixels.end * channels_, pixels.size() * channels_};
    }
    std::fill_n(sources, starts_.size() * pixels.size(), zeros_.data());
    const Scratch<WindowRow> found(max_rows(window_));
    Upcoming next;
    for_each_row_part(pixels, along_.output, [&](int64_t output_row, Interval part) {
      const int64_t count = find_rows(window_, strides_, output_row, found.data());
      for (const WindowRow& row : found.span().first(count)) {
        const float** table = sources + row.tap * taps_.size() * pixels.size();
        if (joins_taps_) {
          point_at_windows(input + row.offset, part, table, edges);
        } else {
          point_at_taps(input + row.offset, part, table, pixels.size());
        }
        next = {input + row.offset + along_.position(part.end) * channels_, pixels.size() * along_.stride * channels_};
      }
      sources += part.size();
    });
    return next;
  }

  void point_at_taps(const float* row, Interval outputs, const float** table, int64_t table_stride) const {
    for (int64_t tap = taps_.begin; tap < taps_.end; ++tap, table += table_stride) {
      const int64_t first = along_.position(outputs.begin, tap);
      const Interval inside = steps_within(first, along_.stride, outputs.size(), along_.input);
      point_at(row + (first + inside.begin * along_.stride) * channels_, along_.stride * channels_,
               {table + inside.begin, table + inside.end});
    }
  }

  /// A row of a window is one segment. Where it reaches into the padding, it is put together in `edges`.
  void point_at_windows(const float* row, Interval outputs, const float** table, float*& edges) const {
    const Interval whole =
        steps_within(along_.position(outputs.begin), along_.stride, outputs.size(), along_.input - along_.kernel + 1);
    point_at(row + along_.position(outputs.begin + whole.begin) * channels_, along_.stride * channels_,
             {table + whole.begin, table + whole.end});
    for (const Interval edge : {Interval{0, whole.begin}, Interval{whole.end, outputs.size()}}) {
      for (int64_t i = edge.begin; i < edge.end; ++i) {
        const Interval taps = along_.taps_inside(outputs.begin + i);
        if (taps.size() == 0) continue;
        std::fill_n(edges, zeros_.size(), 0.0F);
        std::copy_n(row + along_.position(outputs.begin + i, taps.begin) * channels_, taps.size() * channels_,
                    edges + taps.begin * channels_);
        table[i] = std::exchange(edges, edges + zeros_.size());
      }
    }
  }

  IndirectKernel kernel_;
  const Window& window_;
  const WindowAxis& along_;
  bool is_pointwise_;
  Strides strides_;
  FilterPanels weights_;
  int64_t channels_;
  // Of one group. Its panels take `group_size_` floats.
  int64_t inputs_, outputs_, depth_, group_size_;
  bool has_cold_weights_;
  bool has_few_outputs_;
  bool joins_taps_;
  /// The taps of the last axis at which a segment starts.
  Interval taps_;
  Scratch<int64_t> starts_;
  Scratch<float> zeros_;
  /// If there are few outputs, the weights as [outputs, depth].
  Scratch<float> columns_;
};

}  // namespace

bool IndirectKernel::takes(const Rows& /*rows*/, const Matrix& matrix) {
  return std::holds_alternative<FilterPanels>(matrix);
}

void IndirectKernel::multiply(const Rows& rows, std::span<const Product> products, const Threads& threads) const {
  for (const Product& product : products) IndirectJob(*this, rows, product).run(threads);
}

void add_indirect_kernels(MatrixKernels& kernels) {
  kernels.push_back({"indirect", IndirectKernel{tile_shape, multiply_gathered}});
}

}  // namespace ortolan::impl::compute
