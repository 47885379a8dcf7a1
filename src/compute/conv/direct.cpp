// A convolution as a matrix product with a row for each output pixel. The rows are not copied out of the image, as
// im2col would: the product reads them through a small table of pointers.

#include <algorithm>

#include "compute/conv/algorithms.h"
#include "compute/conv/product.h"
#include "compute/gemm/pack.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

// Every tile's height divides it.
constexpr int64_t kPixelUnit = 12;
// The floats of input that stay in the second-level cache while more weights than fit there stream past.
constexpr int64_t kResidentInput = 24 * 1024;
constexpr int64_t kColdColumns = 64;
// With fewer channels than this, one tap is too short a segment.
constexpr int64_t kFewChannels = 32;

class DirectConvolution {
 public:
  DirectConvolution(const Convolution& convolution, const Epilogue& epilogue)
      : job_(convolution),
        filter_(convolution.filter),
        along_(convolution.window.back()),
        epilogue_(epilogue),
        has_few_outputs_(filter_.groups == 1 && filter_.outputs <= kFewColumns && filter_.inputs >= kPanelColumns),
        quick_(has_few_outputs_ ? std::nullopt : epilogue.quick()),
        channels_(filter_.all_inputs()),
        pointwise_(std::ranges::all_of(convolution.window, &WindowAxis::is_pointwise)),
        joins_taps_(filter_.groups == 1 && along_.dilation == 1 && along_.kernel > 1 && channels_ < kFewChannels),
        taps_(joins_taps_ ? Interval{0, 1} : useful_taps(along_)),
        starts_(filter_.taps / along_.kernel * taps_.size()),
        zeros_(joins_taps_ ? along_.kernel * channels_ : channels_),
        columns_(has_few_outputs_ ? filter_.outputs * filter_.depth() : 0) {
    if (has_few_outputs_) unpack_columns();
    std::ranges::fill(zeros_, 0.0F);
    for (int64_t i = 0; i < starts_.size(); ++i) {
      starts_[i] = (i / taps_.size() * along_.kernel + taps_.begin + i % taps_.size()) * filter_.inputs;
    }
  }

  void run(const Threads& threads) const {
    const int64_t pixels = job_.output.size() / filter_.all_outputs();
    int64_t pixel_blocks = ceil_div(pixels, block_pixels());
    const int64_t multiply_adds = job_.output.size() * filter_.depth();
    const bool shares = threads.width() > 1 && multiply_adds >= kWorthSharing;
    const int64_t wanted_tasks =
        shares ? threads.width() * std::clamp<int64_t>(multiply_adds / kWorthSharing / 4, 1, 4) : 1;
    const int64_t unit = std::max<int64_t>(strip_columns(), pixels < 4 ? 32 : 0);
    int64_t splits = ceil_div(wanted_tasks, pixel_blocks);
    if (has_cold_weights()) splits = std::max(splits, filter_.outputs / kColdColumns);
    const int64_t group_blocks = std::min(splits, filter_.groups);
    const int64_t column_blocks =
        std::clamp<int64_t>(splits / group_blocks, 1, std::max<int64_t>(filter_.outputs / unit, 1));
    const int64_t blocks = group_blocks * column_blocks;
    // More blocks of pixels each read the weights again, so they make up only half of the tasks that are wanted.
    pixel_blocks = std::max(pixel_blocks, std::min(ceil_div(wanted_tasks, 2 * blocks), pixels / kPixelUnit));
    run_tasks(threads, pixel_blocks * blocks, multiply_adds, [&](int64_t task) {
      run_block(even_part(pixels, pixel_blocks, task / blocks, pixel_blocks > 4 ? kPixelUnit : 1),
                even_part(filter_.groups, group_blocks, task % blocks / column_blocks),
                even_part(filter_.outputs, column_blocks, task % column_blocks, unit));
    });
  }

  void run(std::span<const Interval> runs, const Threads& threads) const {
    int64_t pixels = 0;
    for (const Interval run : runs) pixels += run.size();
    run_tasks(threads, std::ssize(runs), pixels * filter_.packed_size(), [&](int64_t task) {
      for (auto [first, end] = runs[task]; first < end; first += block_pixels())
        run_block({first, std::min(end, first + block_pixels())}, {0, filter_.groups}, {0, filter_.outputs});
    });
  }

 private:
  /// Leaves out the taps at either end that never meet the input.
  static Interval useful_taps(const WindowAxis& along) {
    const int64_t first = along.taps_inside(along.output - 1).begin;
    return {first, std::max(first, along.taps_inside(0).end)};
  }

  void unpack_columns() const {
    const int64_t depth = filter_.depth();
    for (int64_t column = 0; column < filter_.outputs; ++column) {
      for (int64_t k = 0; k < depth; ++k) columns_[column * depth + k] = job_.weights[k * kPanelColumns + column];
    }
  }

  bool is_dilated() const {
    return std::ranges::any_of(job_.window, [](const WindowAxis& axis) { return axis.dilation > 1; });
  }

  bool has_cold_weights() const { return filter_.group_size() > kResidentWeights; }

  int64_t block_pixels() const {
    constexpr int64_t kTaskMultiplyAdds = 1 << 18;
    const int64_t wanted = has_cold_weights() ? kResidentInput / (filter_.inputs * std::min<int64_t>(filter_.taps, 4))
                                              : kTaskMultiplyAdds / std::max<int64_t>(filter_.packed_size(), 1);
    return std::clamp(wanted / kPixelUnit, int64_t{has_cold_weights() ? 5 : 4}, int64_t{17}) * kPixelUnit;
  }

  void run_block(Interval pixels, Interval groups, Interval columns) const {
    const Scratch<const float*> sources(starts_.size() * pixels.size());
    const Scratch<float> patches(joins_taps_ ? pixels.size() * filter_.depth() : 0);
    const Upcoming next_input = find_sources(pixels, sources.data(), patches.data());
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const int64_t channel = group * filter_.outputs + columns.begin;
      QuickEpilogue quick = quick_.value_or(QuickEpilogue());
      if (quick.addend != nullptr) quick.addend += pixels.begin * filter_.all_outputs() + channel;
      const GatheredProduct product{
          .rows = pixels.size(),
          .columns = columns.size(),
          .segment_starts = starts_.span(),
          .segment_length = joins_taps_ ? along_.kernel * channels_ : filter_.inputs,
          .sources = sources.data(),
          .source_offset = group * filter_.inputs,
          .zeros = is_dilated() && job_.profile.is_finite ? zeros_.data() : nullptr,
          .panels = job_.weights + group * filter_.group_size() + columns.begin / kPanelColumns * filter_.panel_size(),
          .panel_size = filter_.panel_size(),
          .bias = job_.bias != nullptr ? job_.bias + channel : nullptr,
          .result = epilogue_.at(pixels.begin, channel),
          .result_stride = filter_.all_outputs(),
          .cold_panels = has_cold_weights(),
          .upcoming = filter_.groups == 1 ? next_input : Upcoming(),
          .epilogue = quick};
      if (has_few_outputs_) {
        multiply_few_columns(product, columns_.data(), filter_.depth());
      } else {
        multiply(product);
      }
      if (!quick_ && columns.size() < filter_.outputs) epilogue_.finish(pixels, {channel, channel + columns.size()});
    }
    if (!quick_ && columns.size() == filter_.outputs) {
      epilogue_.finish(pixels, {groups.begin * filter_.outputs, groups.end * filter_.outputs});
    }
  }

  /// Fills the table [segments, pixels]. Returns the input that the next block is likely to be the first to read.
  Upcoming find_sources(Interval pixels, const float** sources, float* patches) const {
    const float* input = job_.input.data<float>();
    if (pointwise_) {
      point_at(input + pixels.begin * channels_, channels_, {sources, sources + pixels.size()});
      return {input + pixels.end * channels_, pixels.size() * channels_};
    }
    std::fill_n(sources, starts_.size() * pixels.size(), zeros_.data());
    const Scratch<WindowRow> rows(max_rows(job_.window));
    Upcoming next;
    for_each_row_part(pixels, along_.output, [&](int64_t output_row, Interval part) {
      const int64_t count = find_rows(job_.window, job_.input.strides(), output_row, rows.data());
      for (const WindowRow& row : rows.span().first(count)) {
        const float** table = sources + row.tap * taps_.size() * pixels.size();
        if (joins_taps_) {
          point_at_windows(input + row.offset, part, table, patches);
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

  /// A row of a window is one segment. Where it reaches into the padding, it is put together in `patches`.
  void point_at_windows(const float* row, Interval outputs, const float** table, float*& patches) const {
    const Interval whole =
        steps_within(along_.position(outputs.begin), along_.stride, outputs.size(), along_.input - along_.kernel + 1);
    point_at(row + along_.position(outputs.begin + whole.begin) * channels_, along_.stride * channels_,
             {table + whole.begin, table + whole.end});
    for (const Interval edge : {Interval{0, whole.begin}, Interval{whole.end, outputs.size()}}) {
      for (int64_t i = edge.begin; i < edge.end; ++i) {
        const Interval taps = along_.taps_inside(outputs.begin + i);
        if (taps.size() == 0) continue;
        std::fill_n(patches, zeros_.size(), 0.0F);
        std::copy_n(row + along_.position(outputs.begin + i, taps.begin) * channels_, taps.size() * channels_,
                    patches + taps.begin * channels_);
        table[i] = std::exchange(patches, patches + zeros_.size());
      }
    }
  }

  const Convolution& job_;
  const Filter& filter_;
  const WindowAxis& along_;
  const Epilogue& epilogue_;
  bool has_few_outputs_;
  std::optional<QuickEpilogue> quick_;
  int64_t channels_;
  bool pointwise_;
  bool joins_taps_;
  /// The taps of the last axis at which a segment starts.
  Interval taps_;
  Scratch<int64_t> starts_;
  Scratch<float> zeros_;
  /// If there are few outputs, the weights as [outputs, depth].
  Scratch<float> columns_;
};

}  // namespace

void convolve_direct(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  DirectConvolution(convolution, epilogue).run(threads);
}

void convolve_direct(const Convolution& convolution, std::span<const Interval> runs, const Epilogue& epilogue,
                     const Threads& threads) {
  DirectConvolution(convolution, epilogue).run(runs, threads);
}

}  // namespace ortolan::impl::compute
