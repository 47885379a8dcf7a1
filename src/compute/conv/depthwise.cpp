// Channels run across the lanes. A table holds a pointer to each input pixel under a part of an output row, or to
// zeros for padding, so that the edges of an image take the same code as its middle.

#include <algorithm>

#include "base/scratch.h"
#include "compute/conv/algorithms.h"
#include "compute/copy/copy.h"
#include "compute/simd.h"

#define HWY_TARGET_INCLUDE "compute/conv/depthwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/gemm/tile-inl.h"
#include "compute/lanes-inl.h"

#ifndef ORTOLAN_COMPUTE_DEPTHWISE_SHARED
#define ORTOLAN_COMPUTE_DEPTHWISE_SHARED
namespace ortolan::impl::compute {
namespace {

// Enough sums to hide the latency of a multiply-add.
constexpr int64_t kPixelsAtOnce = 8;

/// A part of one output row.
struct DepthwisePart {
  WindowAxis along;
  int64_t pixels;
  int64_t channels;
  std::span<const WindowRow> rows;
  /// [rows, table_width]: wide enough for a multiple of `kPixelsAtOnce`.
  const float* const* table;
  int64_t table_width;
  const float* weights;
  const float* bias;
  float* output;
  /// The input that the part below this one will be the first to read.
  const float* upcoming;
};

}  // namespace
}  // namespace ortolan::impl::compute
#endif

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

/// Adds one row of a kernel whose size is known, so that each pixel is loaded once for all the taps that meet it.
template <int Kernel, int Stride>
HWY_INLINE void add_sliding(const float* const* pixels, int64_t channel, const float* weights, int64_t channels,
                            Vector* sums) {
  Vector taps[Kernel];
  ORTOLAN_UNROLL
  for (int64_t tap = 0; tap < Kernel; ++tap) taps[tap] = hn::LoadU(Floats(), weights + tap * channels);
  ORTOLAN_UNROLL
  for (int64_t place = 0; place < (kPixelsAtOnce - 1) * Stride + Kernel; ++place) {
    const Vector pixel = hn::LoadU(Floats(), pixels[place] + channel);
    ORTOLAN_UNROLL
    for (int64_t tap = 0; tap < Kernel; ++tap) {
      const int64_t at = (place - tap) / Stride;
      if (place >= tap && (place - tap) % Stride == 0 && at < kPixelsAtOnce) {
        sums[at] = hn::MulAdd(pixel, taps[tap], sums[at]);
      }
    }
  }
}

/// One vector of channels of the next few pixels. A `Kernel` of 0 stands for any window.
template <int Kernel, int Stride, bool Partial>
HWY_INLINE void convolve_vector(const DepthwisePart& part, int64_t first, int64_t channel) {
  const WindowAxis& along = part.along;
  const int64_t channels = part.channels;
  const auto load = [=](const float* from) HWY_ATTR {
    return Partial ? load_first(Floats(), from + channel, channels) : hn::LoadU(Floats(), from + channel);
  };
  Vector sums[kPixelsAtOnce];
  ORTOLAN_UNROLL
  for (Vector& sum : sums) sum = load(part.bias);
  const float* const* pixels = part.table + first * along.stride;
  for (const WindowRow& row : part.rows) {
    const float* weights = part.weights + row.tap * along.kernel * channels;
    if constexpr (Kernel > 0) {
      add_sliding<Kernel, Stride>(pixels, channel, weights + channel, channels, sums);
    } else {
      for (int64_t tap = 0; tap < along.kernel; ++tap) {
        const Vector weight = load(weights + tap * channels);
        ORTOLAN_UNROLL
        for (int64_t at = 0; at < kPixelsAtOnce; ++at) {
          sums[at] = hn::MulAdd(load(pixels[at * along.stride + tap * along.dilation]), weight, sums[at]);
        }
      }
    }
    pixels += part.table_width;
  }
  float* output = part.output + first * channels + channel;
  const int64_t count = part.pixels - first;
  ORTOLAN_UNROLL
  for (int64_t at = 0; at < kPixelsAtOnce; ++at) {
    if (at >= count) break;
    if constexpr (Partial) {
      store_first(sums[at], Floats(), output + at * channels, channels);
    } else {
      hn::StoreU(sums[at], Floats(), output + at * channels);
    }
  }
}

template <int64_t Count>
HWY_INLINE void fetch(const float* from) {
  ORTOLAN_UNROLL
  for (int64_t i = 0; i < Count; i += 16) __builtin_prefetch(from + i, 0, 2);
}

template <int Kernel, int Stride, bool Partial = false>
HWY_NOINLINE void convolve_vectors(const DepthwisePart& part) {
  const int64_t last = std::max<int64_t>(part.channels - kTileLanes, 0);
  for (int64_t first = 0; first < part.pixels; first += kPixelsAtOnce) {
    // The last vector may overlap the one before it.
    for (int64_t channel = 0; channel < part.channels; channel += kTileLanes) {
      // The vectors hop from pixel to pixel, which no hardware prefetcher follows.
      const int64_t done = first * part.channels + channel * kPixelsAtOnce;
      fetch<kPixelsAtOnce * kTileLanes * std::max(Stride, 1)>(part.upcoming + done * Stride);
      fetch<kPixelsAtOnce * kTileLanes>(part.output + done + kPixelsAtOnce * part.channels);
      convolve_vector<Kernel, Stride, Partial>(part, first, std::min(channel, last));
    }
  }
}

void convolve_part(const DepthwisePart& part) {
  const auto is = [&](int64_t kernel, int64_t stride) HWY_ATTR {
    return part.along.kernel == kernel && part.along.stride == stride && part.along.dilation == 1;
  };
  if (part.channels < kTileLanes) return convolve_vectors<0, 0, true>(part);
  if (is(3, 1)) return convolve_vectors<3, 1>(part);
  if (is(3, 2)) return convolve_vectors<3, 2>(part);
  if (is(5, 1)) return convolve_vectors<5, 1>(part);
  if (is(5, 2)) return convolve_vectors<5, 2>(part);
  if (is(7, 1)) return convolve_vectors<7, 1>(part);
  convolve_vectors<0, 0>(part);
}

}  // namespace
}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {
namespace {

/// `input` has a channel for each of the output's.
void convolve_rows(const Convolution& job, const Tensor& input, const Epilogue& epilogue, const Threads& threads) {
  // The input under a part stays in the second-level cache until the rows below have used it.
  constexpr int64_t kResidentFloats = 48 * 1024;
  const WindowAxis& along = job.window.back();
  const int64_t channels = job.filter.all_outputs();
  const int64_t output_rows = job.output.size() / channels / along.output;
  const int64_t widest = std::clamp<int64_t>(kResidentFloats / channels / max_rows(job.window) / along.stride, 32, 256);
  const int64_t parts = ceil_div(along.output, widest);
  const Scratch<float> zeros(channels);
  std::ranges::fill(zeros, 0.0F);
  run_tasks(threads, parts * output_rows, job.output.size() * (job.filter.taps + 8), [&](int64_t task) {
    const int64_t output_row = task % output_rows;
    const Interval outputs = even_part(along.output, parts, task / output_rows, kPixelsAtOnce);
    const Scratch<WindowRow> rows(max_rows(job.window));
    const int64_t count = find_rows(job.window, input.strides(), output_row, rows.data());
    const int64_t width = (round_up(outputs.size(), kPixelsAtOnce) - 1) * along.stride + along.extent();
    const int64_t first = along.position(outputs.begin);
    const Interval inside = steps_within(first, 1, width, along.input);
    const Scratch<const float*> table(checked_multiply(count, width));
    for (int64_t i = 0; i < count; ++i) {
      const float** line = table.data() + i * width;
      const float* row = input.data<float>() + rows[i].offset;
      std::fill(line, line + inside.begin, zeros.data());
      for (int64_t place = inside.begin; place < inside.end; ++place) line[place] = row + (first + place) * channels;
      std::fill(line + inside.end, line + width, zeros.data());
    }
    const Interval pixels{output_row * along.output + outputs.begin, output_row * along.output + outputs.end};
    ORTOLAN_SIMD(convolve_part)({.along = along,
                                 .pixels = pixels.size(),
                                 .channels = channels,
                                 .rows = rows.span().first(count),
                                 .table = table.data(),
                                 .table_width = width,
                                 .weights = job.weights,
                                 .bias = job.bias != nullptr ? job.bias : zeros.data(),
                                 .output = epilogue.at(pixels.begin, 0),
                                 .upcoming = input.data<float>() + (count > 0 ? rows[count - 1].offset : 0) +
                                             (first + along.input) * channels});
    epilogue.finish(pixels, {0, channels});
  });
}

}  // namespace

void convolve_depthwise(const Convolution& convolution, const Epilogue& epilogue, const Threads& threads) {
  const Tensor& input = convolution.input;
  const int64_t multiplier = convolution.filter.outputs;
  if (multiplier == 1) return convolve_rows(convolution, input, epilogue, threads);
  const Scratch<float> room(input.size() * multiplier);
  copy(input.reshaped({input.size(), 1}), Tensor(input.type(), {input.size(), multiplier}, room.data()), threads);
  Shape shape = input.shape();
  shape.back() *= multiplier;
  convolve_rows(convolution, Tensor(input.type(), shape, room.data()), epilogue, threads);
}

}  // namespace ortolan::impl::compute
#endif
