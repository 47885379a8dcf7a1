// Winograd's convolution for images and Toom-Cook for sequences: tiles of input and the weights are transformed, each
// point of the transform is one matrix product [tiles, inputs] x [inputs, outputs], and the results are transformed
// back. A volume is transformed frame by frame, and the frames under a window count as more input channels.
//
// The weights are transformed anew in every call. That costs about as much as four more tiles, and in return they are
// held once, in the form that the direct algorithm reads, and a quarter as many bytes come from memory.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "compute/conv/algorithms.h"
#include "compute/conv/winograd_screen.h"
#include "compute/conv/winograd_transform.h"
#include "compute/matrix/float/block.h"
#include "compute/matrix/float/gathered.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

// Added to strides that would otherwise be powers of two, and put the points of a tile in one set of the cache.
constexpr int64_t kSkew = 16;
constexpr int64_t kFewTiles = 2 * FewTileProduct::kTiles;
constexpr int64_t kFewestTaskTiles = 24;
// At each point.
constexpr int64_t kWeightsAtOnce = 8192;
constexpr std::array<int64_t, 1> kOneSegment{0};

/// Each task reads all the transformed inputs from afar, which one panel of columns would not repay.
int64_t task_columns() { return std::max(tile_shape().columns, 2 * kPanelColumns); }

/// Products at each point, for some spans and columns: [points, tiles, width].
struct Planes {
  float* data;
  int64_t width;
  int64_t point_stride;

  Planes from(int64_t tile) const { return {data + tile * width, width, point_stride}; }
};

class WinogradConvolution {
 public:
  WinogradConvolution(const Convolution& convolution, const WinogradTransform& transform, const Epilogue& epilogue)
      : job_(convolution),
        filter_(convolution.filter),
        transform_(transform),
        epilogue_(epilogue),
        square_(convolution.window.size() >= 2),
        frames_(convolution.window.size() == 3 ? convolution.window[0] : WindowAxis()),
        down_(square_ ? convolution.window[convolution.window.size() - 2] : WindowAxis()),
        across_(convolution.window.back()),
        depth_(frames_.kernel * filter_.inputs),
        row_points_(square_ ? transform.points : 1),
        points_(row_points_ * transform.points),
        span_pixels_(transform.outputs * across_.dilation),
        row_spans_(spans_along(across_, transform)),
        frame_tile_rows_(square_ ? spans_along(down_, transform) * down_.dilation : 1),
        spans_(convolution.input.dim(0) * frames_.output * frame_tile_rows_ * row_spans_),
        multiply_adds_(convolution.output.size() * filter_.depth()),
        is_spoilt_(spans_) {
    std::ranges::fill(is_spoilt_, false);
  }

  void run(const Threads& threads) const {
    constexpr int64_t kMostSharedWeights = 384 * 1024;
    constexpr int64_t kTilesPerRound = 96;
    const int64_t tiles = spans_ * across_.dilation;
    if (points_ * depth_ * filter_.outputs <= kMostSharedWeights && tiles >= filter_.outputs) {
      return run_by_tiles(threads);
    }
    const int64_t rounds = std::min(spans_, ceil_div(tiles, kTilesPerRound * (square_ ? 1 : 3)));
    for (int64_t round = 0; round < rounds; ++round) run_by_columns(Interval{0, spans_}.part(round, rounds), threads);
  }

  /// After `run`: the output pixels that have to be computed again, in runs short enough to share out.
  std::vector<Interval> spoilt_pixels() const {
    constexpr int64_t kLongestRun = 192;
    std::vector<Interval> runs;
    if (std::ranges::find(is_spoilt_, true) == is_spoilt_.end()) return runs;
    for (int64_t tile_row = 0; tile_row * row_spans_ < spans_; ++tile_row) {
      for_each_output_row(tile_row, [&](int64_t /*index*/, int64_t start) {
        for (int64_t span = 0; span < row_spans_; ++span) {
          if (!is_spoilt_[tile_row * row_spans_ + span]) continue;
          const int64_t first = start + span * span_pixels_;
          if (runs.empty() || runs.back().end != first || runs.back().size() > kLongestRun) runs.push_back({first});
          runs.back().end = std::min(first + span_pixels_, start + across_.output);
        }
      });
    }
    return runs;
  }

 private:
  /// `multiply_few_tiles` also computes the tiles that fill up its last four, and nobody reads the result.
  int64_t plane_size(Interval spans, int64_t width) const {
    return round_up(spans.size() * across_.dilation, FewTileProduct::kTiles) * width + kSkew;
  }

  bool are_all_spoilt(Interval spans) const {
    return std::ranges::all_of(is_spoilt_.span().subspan(spans.begin, spans.size()), std::identity());
  }

  /// For few weights: they are all transformed first, and each task takes a few tiles through all three steps.
  void run_by_tiles(const Threads& threads) const {
    constexpr int64_t kTaskFloats = 32 * 1024;
    const int64_t panels = ceil_div(filter_.outputs, kPanelColumns);
    const int64_t panel_size = compute::panel_size(depth_);
    const int64_t point_stride = panels * panel_size + kSkew;
    const Scratch<float> weights(points_ * point_stride);
    run_tasks(threads, panels * row_points_, 16 * weights.size(), [&](int64_t task) {
      const int64_t panel = task / row_points_;
      const int64_t row_point = task % row_points_;
      transform_weights(panel, {0, depth_}, row_point,
                        weights.data() + row_point * transform_.points * point_stride + panel * panel_size,
                        point_stride);
    });
    const int64_t tiles = std::clamp<int64_t>(kTaskFloats / points_ / (depth_ + filter_.outputs) / 12, 1, 4) * 12;
    const int64_t task_spans = std::max<int64_t>(tiles / across_.dilation, 1);
    run_tasks(threads, ceil_div(spans_, task_spans), multiply_adds_, [&](int64_t task) {
      const Interval spans{task * task_spans, std::min(spans_, (task + 1) * task_spans)};
      const Scratch<float> input_buffer(points_ * plane_size(spans, depth_));
      const Scratch<float> product_buffer(points_ * plane_size(spans, filter_.outputs));
      const Planes inputs{input_buffer.data(), depth_, plane_size(spans, depth_)};
      const Planes products{product_buffer.data(), filter_.outputs, plane_size(spans, filter_.outputs)};
      const Scratch<const float*> rows(spans.size() * across_.dilation);
      point_at(inputs.data, inputs.width, rows.span());
      transform_inputs(spans, inputs);
      if (are_all_spoilt(spans)) return;
      for (int64_t point = 0; point < points_; ++point) {
        const float* own = weights.data() + point * point_stride;
        multiply_gathered(
            {.rows = rows.size(),
             .columns = filter_.outputs,
             .segment_starts = kOneSegment,
             .segment_length = depth_,
             .sources = rows.data(),
             .source_offset = point * inputs.point_stride,
             .panels = own,
             .panel_size = panel_size,
             .output = {products.data + point * products.point_stride, products.width, false, bias_at(point, 0)},
             .cold_panels = true});
      }
      transform_outputs(spans, products, 0);
    });
  }

  /// For many weights: the tiles are all transformed first, and each task takes a few columns through the rest.
  void run_by_columns(Interval spans, const Threads& threads) const {
    const Scratch<float> input_buffer(points_ * plane_size(spans, depth_));
    const Planes inputs{input_buffer.data(), depth_, plane_size(spans, depth_)};
    const int64_t parts = std::min(spans.size(), 4 * int64_t{threads.width()});
    run_tasks(threads, parts, 16 * input_buffer.size(), [&](int64_t task) {
      const Interval part = spans.part(task, parts);
      transform_inputs(part, inputs.from((part.begin - spans.begin) * across_.dilation));
    });
    if (are_all_spoilt(spans)) return;
    const int64_t tiles = spans.size() * across_.dilation;
    const bool has_few_tiles = square_ && transform_.multiply_few_tiles != nullptr && tiles <= kFewTiles &&
                               filter_.outputs % kPanelColumns == 0 && frames_.kernel == 1;
    const int64_t wanted = threads.width() > 1 ? 2 * threads.width() : 1;
    int64_t width = has_few_tiles ? kPanelColumns : task_columns();
    while (width > kPanelColumns && filter_.outputs / width < wanted) width /= 2;
    const int64_t column_parts = std::max<int64_t>(filter_.outputs / width, 1);
    // Each further cut through the tiles transforms the weights once more.
    const int64_t span_parts =
        std::clamp<int64_t>(std::min(ceil_div(wanted, column_parts), tiles / kFewestTaskTiles), 1, spans.size());
    run_tasks(threads, column_parts * span_parts, multiply_adds_, [&](int64_t task) {
      // The last task takes what is left over, so that none is narrower than a vector.
      const int64_t first = task / span_parts * width;
      const Interval columns{first, task / span_parts + 1 < column_parts ? first + width : filter_.outputs};
      const Interval own = spans.part(task % span_parts, span_parts);
      const Scratch<float> product_buffer(points_ * plane_size(own, columns.size()));
      const Planes products{product_buffer.data(), columns.size(), plane_size(own, columns.size())};
      const Planes own_inputs = inputs.from((own.begin - spans.begin) * across_.dilation);
      if (has_few_tiles) {
        multiply_few_tiles(own.size() * across_.dilation, own_inputs, columns, products);
      } else {
        multiply_columns(own.size() * across_.dilation, own_inputs, columns, products);
      }
      transform_outputs(own, products, columns.begin);
    });
  }

  /// With so few tiles, storing the transformed weights would cost more than transforming them again for every four.
  void multiply_few_tiles(int64_t tiles, const Planes& inputs, Interval columns, const Planes& products) const {
    constexpr int64_t kInputsAtOnce = 64;
    const int64_t tap_stride = filter_.inputs * kPanelColumns;
    for (int64_t column = columns.begin; column < columns.end; column += vector_lanes()) {
      const float* panel = job_.weights + column / kPanelColumns * filter_.panel_size();
      for (int64_t first = 0; first < filter_.inputs; first += kInputsAtOnce) {
        const int64_t end = std::min(first + kInputsAtOnce, filter_.inputs);
        const float* next = panel + (end < filter_.inputs ? end * kPanelColumns : filter_.panel_size());
        for (int64_t row = 0; row < row_points_; ++row) {
          const int64_t point = row * transform_.points;
          for (int64_t tile = 0; tile < tiles; tile += FewTileProduct::kTiles) {
            transform_.multiply_few_tiles(
                {.row_point = row,
                 .depth = end - first,
                 .weights = panel + first * kPanelColumns + column % kPanelColumns,
                 .tap_stride = tap_stride,
                 .inputs = inputs.from(tile).data + point * inputs.point_stride + first,
                 .input_point_stride = inputs.point_stride,
                 .input_tile_stride = inputs.width,
                 .sums = products.from(tile).data + point * products.point_stride + column - columns.begin,
                 .sum_point_stride = products.point_stride,
                 .sum_tile_stride = products.width,
                 .accumulates = first > 0,
                 .bias = end == filter_.inputs ? bias_at(point + WinogradTransform::kUnitPoint, column) : nullptr,
                 .upcoming = next + std::min(2 * row, filter_.taps - 2) * tap_stride});
          }
        }
      }
    }
  }

  /// Transforms so few weights at a time that they stay near the core until they are used.
  void multiply_columns(int64_t tiles, const Planes& from, Interval columns, const Planes& products) const {
    const int64_t inputs_at_once = kWeightsAtOnce / task_columns();
    const int64_t own_panel_size = panel_size(inputs_at_once);
    const Scratch<const float*> rows(tiles);
    point_at(from.data, from.width, rows.span());
    const int64_t first_panel = columns.begin / kPanelColumns;
    const int64_t panels = ceil_div(columns.size(), kPanelColumns);
    const int64_t point_stride = panels * own_panel_size + kSkew;
    const Scratch<float> weights(transform_.points * point_stride);
    // The next panel is fetched in equal shares, one during each product.
    Upcoming upcoming{job_.weights + (first_panel + panels) * filter_.panel_size(),
                      ceil_div(panels * filter_.panel_size(), points_ * ceil_div(depth_, inputs_at_once))};
    for (int64_t first = 0; first < depth_; first += inputs_at_once) {
      const Interval inputs{first, std::min(depth_, first + inputs_at_once)};
      for (int64_t point = 0; point < points_; ++point, upcoming.data += upcoming.count) {
        for (int64_t panel = 0; point % transform_.points == 0 && panel < panels; ++panel) {
          transform_weights(first_panel + panel, inputs, point / transform_.points,
                            weights.data() + panel * own_panel_size, point_stride);
        }
        multiply_gathered({.rows = tiles,
                           .columns = columns.size(),
                           .segment_starts = kOneSegment,
                           .segment_length = inputs.size(),
                           .sources = rows.data(),
                           .source_offset = point * from.point_stride + first,
                           .panels = weights.data() + point % transform_.points * point_stride,
                           .panel_size = own_panel_size,
                           .output = {.c = products.data + point * products.point_stride,
                                      .row_stride = products.width,
                                      .accumulates = first > 0,
                                      .bias = inputs.end == depth_ ? bias_at(point, columns.begin) : nullptr},
                           .upcoming = upcoming});
      }
    }
  }

  const float* bias_at(int64_t point, int64_t column) const {
    const int64_t unit = WinogradTransform::kUnitPoint * (square_ ? transform_.points + 1 : 1);
    return job_.bias != nullptr && point == unit ? job_.bias + column : nullptr;
  }

  void transform_weights(int64_t panel, Interval inputs, int64_t row_point, float* to, int64_t point_stride) const {
    const int64_t tap_stride = filter_.inputs * kPanelColumns;
    const float* const weights = job_.weights + panel * filter_.panel_size();
    for_each_row_part(inputs, filter_.inputs, [&](int64_t frame, Interval part) {
      const int64_t length = part.size() * kPanelColumns;
      transform_.transform_weights(
          {.from = weights + frame * filter_.taps / frames_.kernel * tap_stride + part.begin * kPanelColumns,
           .from_stride = tap_stride,
           .to = std::exchange(to, to + length),
           .to_stride = point_stride,
           .length = length},
          row_point);
    });
  }

  /// The first output row of a row of tiles, within its frame. The others follow at steps of the dilation.
  int64_t first_row(int64_t tile_row) const {
    const int64_t own = tile_row % frame_tile_rows_;
    return own / down_.dilation * down_.dilation * transform_.outputs + own % down_.dilation;
  }

  /// Calls `visit(index, first pixel)` for the tiles' rows that lie in the output.
  template <class Visit>
  void for_each_output_row(int64_t tile_row, Visit visit) const {
    const int64_t rows = square_ ? transform_.outputs : 1;
    for (int64_t i = 0, row = first_row(tile_row); i < rows && row < down_.output; ++i, row += down_.dilation)
      visit(i, (tile_row / frame_tile_rows_ * down_.output + row) * across_.output);
  }

  /// The input frame that a row of tiles reads at this tap, or null for padding.
  const float* frame_at(int64_t tile_row, int64_t tap) const {
    const int64_t output = tile_row / frame_tile_rows_;
    const int64_t place = frames_.position(output % frames_.output, tap);
    if (!frames_.contains(place)) return nullptr;
    const int64_t frame = output / frames_.output * frames_.input + place;
    return job_.input.data<float>() + frame * down_.input * across_.input * filter_.inputs;
  }

  /// Notes which of these spans of a row of tiles have a tile that this algorithm spoils. They read `width` pixels from
  /// `first`.
  void screen(const float* frame, int64_t tile_row, Interval spans, int64_t first, int64_t width) const {
    const WinogradScreen screen(width, job_.profile);
    const Interval inside = steps_within(first, 1, width, across_.input);
    for (int64_t i = 0; i < row_points_; ++i) {
      const int64_t row = down_.position(first_row(tile_row), i);
      if (down_.contains(row))
        screen.add_row(frame + (row * across_.input + first + inside.begin) * filter_.inputs, inside);
    }
    if (screen.is_even(0, width, 1)) return;
    for (int64_t i = 0; i < spans.size(); ++i) {
      bool& is_spoilt = is_spoilt_[tile_row * row_spans_ + spans.begin + i];
      for (int64_t tile = 0; !is_spoilt && tile < across_.dilation; ++tile)
        is_spoilt = !screen.is_even(i * span_pixels_ * across_.stride + tile, transform_.points, across_.dilation);
    }
  }

  void transform_inputs(Interval spans, Planes to) const {
    const int64_t channels = filter_.inputs;
    const int64_t run = across_.dilation * channels;
    for_each_row_part(spans, row_spans_, [&](int64_t tile_row, Interval part) {
      const int64_t first = across_.position(part.begin * span_pixels_);
      const int64_t width = (part.size() * span_pixels_ - 1) * across_.stride + across_.extent();
      const Scratch<float> lines((row_points_ + 1) * (width * channels + kSkew));
      for (int64_t tap = 0; tap < frames_.kernel; ++tap) {
        const float* const frame = frame_at(tile_row, tap);
        // First, since it reads in order, and so fetches the pixels faster than the transform would.
        if (frame != nullptr) screen(frame, tile_row, part, first, width);
        const float* from = read_tile_row(frame, tile_row, first, width, lines.data());
        for (int64_t point = 0; point < row_points_; ++point) {
          transform_.transform_input({.from = from + point * (width * channels + kSkew),
                                      .from_stride = run,
                                      .to = to.data + point * transform_.points * to.point_stride + tap * channels,
                                      .to_stride = to.point_stride,
                                      .length = run,
                                      .repeats = part.size(),
                                      .from_step = transform_.outputs * across_.stride * run,
                                      .to_step = across_.dilation * to.width});
        }
      }
      to = to.from(part.size() * across_.dilation);
    });
  }

  /// Pixels `first` to `first + width`-1 of a row of tiles, with their padding, transformed down the columns: a line
  /// for each point. `lines` has space for one more.
  const float* read_tile_row(const float* frame, int64_t tile_row, int64_t first, int64_t width, float* lines) const {
    const int64_t channels = filter_.inputs;
    const int64_t line_stride = width * channels + kSkew;
    if (frame == nullptr) {
      std::fill_n(lines, row_points_ * line_stride, 0.0F);
      return lines;
    }
    const Interval inside = steps_within(first, 1, width, across_.input);
    const float* const corner = frame + (first + inside.begin) * channels;
    if (!square_ && inside.size() == width) return corner;
    for (float* line = lines; line < lines + row_points_ * line_stride; line += line_stride) {
      std::fill(line, line + inside.begin * channels, 0.0F);
      std::fill(line + inside.end * channels, line + width * channels, 0.0F);
    }
    const int64_t length = inside.size() * channels;
    if (!square_ || length == 0) {
      std::copy_n(corner, length, lines + inside.begin * channels);
      return lines;
    }
    float* const zeros = lines + row_points_ * line_stride;
    std::array<const float*, kMostWinogradPoints> rows{};
    for (int64_t i = 0; i < row_points_; ++i) {
      const int64_t row = down_.position(first_row(tile_row), i);
      rows[i] = down_.contains(row) ? corner + row * across_.input * channels : zeros;
      if (rows[i] == zeros) std::fill_n(zeros, length, 0.0F);
    }
    transform_.transform_input(
        {.rows = rows.data(), .to = lines + inside.begin * channels, .to_stride = line_stride, .length = length});
    return lines;
  }

  void transform_outputs(Interval spans, Planes from, int64_t first_column) const {
    const int64_t run = across_.dilation * from.width;
    const int64_t rows = square_ ? transform_.outputs : 1;
    for_each_row_part(spans, row_spans_, [&](int64_t tile_row, Interval part) {
      const int64_t line_stride = part.size() * transform_.outputs * run + kSkew;
      const Scratch<float> lines((row_points_ + rows) * line_stride);
      for (int64_t point = 0; point < row_points_; ++point) {
        transform_.transform_output({.from = from.data + point * transform_.points * from.point_stride,
                                     .from_stride = from.point_stride,
                                     .to = lines.data() + point * line_stride,
                                     .to_stride = run,
                                     .length = run,
                                     .repeats = part.size(),
                                     .from_step = run,
                                     .to_step = transform_.outputs * run});
      }
      from.data += part.size() * run;
      const Interval pixels{part.begin * span_pixels_, std::min(part.end * span_pixels_, across_.output)};
      float* const sums = lines.data() + (square_ ? row_points_ * line_stride : 0);
      if (square_) {
        transform_.transform_output({.from = lines.data(),
                                     .from_stride = line_stride,
                                     .to = sums,
                                     .to_stride = line_stride,
                                     .length = pixels.size() * from.width});
      }
      for_each_output_row(tile_row, [&](int64_t i, int64_t start) {
        epilogue_.finish(sums + i * line_stride, from.width, {start + pixels.begin, start + pixels.end},
                         {first_column, first_column + from.width});
      });
    });
  }

  const Convolution& job_;
  const Filter& filter_;
  const WinogradTransform& transform_;
  const Epilogue& epilogue_;
  bool square_;
  WindowAxis frames_, down_, across_;
  /// Of each point's product.
  int64_t depth_;
  int64_t row_points_, points_;
  int64_t span_pixels_;
  // Spans are numbered through all the rows of tiles of all output frames.
  int64_t row_spans_, frame_tile_rows_, spans_;
  int64_t multiply_adds_;
  /// For each span.
  Scratch<bool> is_spoilt_;
};

}  // namespace

void convolve_winograd(const Convolution& convolution, const WinogradTransform& transform, const Epilogue& epilogue,
                       const Threads& threads) {
  const WinogradConvolution winograd(convolution, transform, epilogue);
  winograd.run(threads);
  const std::vector<Interval> runs = winograd.spoilt_pixels();
  int64_t pixels = 0;
  for (const Interval run : runs) pixels += run.size();
  run_tasks(threads, std::ssize(runs), pixels * convolution.filter.packed_size(),
            [&](int64_t task) { convolve_direct(convolution, runs[task], epilogue, single_thread()); });
}

}  // namespace ortolan::impl::compute
