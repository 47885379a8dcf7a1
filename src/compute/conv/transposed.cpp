// Each part of an output row is one matrix product, which sums over the input rows that reach it and gives, for each
// of their pixels, what every tap of the last axis contributes. Those contributions are then added where they overlap.

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/conv/algorithms.h"
#include "compute/matrix/float/gathered.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

void add(const float* __restrict from, float* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += from[i];
}

void add_products(const float* __restrict a, const float* __restrict b, float* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += a[i] * b[i];
}

/// As the window runs backwards, its `output` is the size of the image that is read, and its `input` of the one
/// written.
class TransposedConvolution {
 public:
  TransposedConvolution(const Convolution& convolution, const Epilogue& epilogue)
      : job_(convolution), filter_(convolution.filter), along_(convolution.window.back()), epilogue_(epilogue) {}

  void run(const Threads& threads) const {
    constexpr int64_t kContributionFloats = 32 * 1024;
    // With the pixel that it shares with its neighbour, a part then fills two tiles.
    constexpr int64_t kFewestPixels = 11;
    const int64_t overlap = (along_.extent() - 1) / along_.stride;
    const int64_t rows = job_.output.size() / filter_.all_outputs() / along_.input;
    const int64_t fitting = std::clamp<int64_t>(kContributionFloats / filter_.columns(), 47, 383);
    const int64_t fair = std::max<int64_t>(rows * along_.output / threads.width(), kFewestPixels);
    const int64_t parts = ceil_div(along_.input, std::max(std::min(fitting, fair), 4 * overlap) * along_.stride);
    run_tasks(threads, rows * parts, job_.input.size() * filter_.outputs * filter_.taps, [&](int64_t task) {
      const int64_t row = task / parts;
      const Interval part = Interval{0, along_.input}.part(task % parts, parts, along_.stride);
      const Interval outputs{row * along_.input + part.begin, row * along_.input + part.end};
      if (filter_.is_depthwise()) {
        sum_depthwise(row, part, outputs);
      } else {
        sum_products(row, part, outputs);
      }
      epilogue_.finish(outputs, {0, filter_.all_outputs()});
    });
  }

 private:
  /// Calls `visit(tap, offset)` for each input row that reaches an output row, over the axes before `axes`.
  void for_each_input_row(int axes, int64_t output_row, FunctionRef<void(int64_t, int64_t)> visit) const {
    if (axes == 0) return visit(0, output_row * job_.input.stride(0));
    const WindowAxis& axis = job_.window[axes - 1];
    for_each_input_row(axes - 1, output_row / axis.input, [&](int64_t outer_tap, int64_t offset) {
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t distance = output_row % axis.input - axis.position(0, tap);
        if (distance < 0 || distance % axis.stride != 0 || distance / axis.stride >= axis.output) continue;
        visit(outer_tap * axis.kernel + tap, offset + distance / axis.stride * job_.input.stride(axes));
      }
    });
  }

  /// The pixels of an input row whose windows reach into `part` of the output row.
  Interval pixels_reaching(Interval part) const {
    return steps_within(along_.position(0, along_.kernel - 1) - part.begin, along_.stride, along_.output,
                        part.size() + along_.extent() - 1);
  }

  void sum_depthwise(int64_t output_row, Interval part, Interval outputs) const {
    const int64_t channels = filter_.groups;
    const Interval pixels = pixels_reaching(part);
    write_bias(epilogue_.at(outputs.begin, 0), outputs.size());
    Progress progress;
    for_each_input_row(job_.window.size() - 1, output_row, [&](int64_t row_tap, int64_t offset) {
      for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
        const int64_t first = along_.position(pixel) - part.begin;
        const Interval taps = steps_within(first, along_.dilation, along_.kernel, part.size());
        progress.add(taps.size() * channels);
        for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
          add_products(job_.input.data<float>() + offset + pixel * channels,
                       job_.weights + (row_tap * along_.kernel + tap) * channels,
                       epilogue_.at(outputs.begin + first + tap * along_.dilation, 0), channels);
        }
      }
    });
  }

  void sum_products(int64_t output_row, Interval part, Interval outputs) const {
    // A long kernel reaches from so many pixels that their product would be too large to hold, and too long to wait
    // for.
    constexpr int64_t kMostContributions = int64_t{1} << 24;
    constexpr int64_t kMostMultiplyAdds = int64_t{1} << 31;
    const int64_t most = std::max<int64_t>(
        std::min(kMostContributions / filter_.columns(), kMostMultiplyAdds / (filter_.packed_size() + 1)), 12);
    const Interval pixels = pixels_reaching(part);
    if (!tiles_the_row()) write_bias(epilogue_.at(outputs.begin, 0), outputs.size());
    for (int64_t first = pixels.begin; first < pixels.end; first += most) {
      if (first > pixels.begin) check_cancelled();
      const int64_t skipped = tiles_the_row() ? (first - pixels.begin) * along_.stride : 0;
      add_pixels(output_row, {first, std::min(first + most, pixels.end)}, part, outputs.begin + skipped);
    }
  }

  void add_pixels(int64_t output_row, Interval pixels, Interval part, int64_t output_pixel) const {
    const Scratch<int64_t> starts(filter_.taps / filter_.row_taps);
    const Scratch<const float*> sources(starts.size() * pixels.size());
    const bool has_few_weights = filter_.groups == 1 && filter_.group_size() <= resident_weights();
    Upcoming next_input;
    int64_t segments = 0;
    for_each_input_row(job_.window.size() - 1, output_row, [&](int64_t tap, int64_t offset) {
      const float* first = job_.input.data<float>() + offset + pixels.begin * filter_.all_inputs();
      point_at(first, filter_.all_inputs(), sources.span().subspan(segments * pixels.size(), pixels.size()));
      if (segments == 0) next_input = {first + pixels.size() * filter_.inputs, pixels.size() * filter_.inputs};
      starts[segments++] = tap * filter_.inputs;
    });
    const bool in_place = tiles_the_row();
    const Scratch<float> contributions(in_place ? filter_.columns() : pixels.size() * filter_.columns());
    if (in_place) write_bias(contributions.data(), along_.kernel);
    for (int64_t group = 0; group < filter_.groups; ++group) {
      float* const first_output = epilogue_.at(output_pixel, group * filter_.outputs);
      multiply_gathered({.rows = pixels.size(),
                         .columns = filter_.columns(),
                         .segment_starts = starts.span().first(segments),
                         .segment_length = filter_.inputs,
                         .sources = sources.data(),
                         .source_offset = group * filter_.inputs,
                         .panels = job_.weights + group * filter_.group_size(),
                         .panel_size = filter_.panel_size(),
                         .output = in_place ? TileOutput{first_output, filter_.columns(), false, contributions.data()}
                                            : TileOutput{contributions.data(), filter_.columns()},
                         .cold_panels = starts.size() == 1 && !has_few_weights,
                         .upcoming = has_few_weights ? next_input : Upcoming()});
      if (!in_place) add_contributions(contributions.data(), pixels, part, first_output);
    }
  }

  /// Whether the windows lie side by side and fill the row, so that the contributions are the output.
  bool tiles_the_row() const {
    return filter_.groups == 1 && along_.dilation == 1 && along_.kernel == along_.stride && along_.pad_before == 0 &&
           along_.input == along_.output * along_.stride;
  }

  void write_bias(float* to, int64_t pixels) const {
    const int64_t channels = filter_.all_outputs();
    if (job_.bias == nullptr) {
      std::fill_n(to, pixels * channels, 0.0F);
      return;
    }
    std::copy_n(job_.bias, channels, to);
    for (int64_t done = 1; done < pixels; done *= 2) {
      std::copy_n(to, std::min(done, pixels - done) * channels, to + done * channels);
    }
  }

  void add_contributions(const float* from, Interval pixels, Interval part, float* to) const {
    const bool adjacent = filter_.groups == 1 && along_.dilation == 1;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, from += filter_.columns()) {
      const int64_t first = along_.position(pixel) - part.begin;
      const Interval taps = steps_within(first, along_.dilation, along_.kernel, part.size());
      const int64_t step = adjacent ? taps.size() : 1;
      for (int64_t tap = taps.begin; tap < taps.end; tap += step) {
        add(from + tap * filter_.outputs, to + (first + tap * along_.dilation) * filter_.all_outputs(),
            step * filter_.outputs);
      }
    }
  }

  const Convolution& job_;
  const Filter& filter_;
  const WindowAxis& along_;
  const Epilogue& epilogue_;
};

}  // namespace

void convolve_transposed(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  TransposedConvolution(convolution, epilogue).run(threads);
}

}  // namespace ortolan::impl::compute
