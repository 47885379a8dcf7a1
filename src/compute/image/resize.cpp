// A "row" runs along the last axis that is resampled; the axes after it form "pixels" that move as one.

#include "compute/image/resize.h"

#include <algorithm>
#include <array>
#include <optional>

#include "compute/copy/copy.h"
#include "compute/image/pool_runs.h"
#include "compute/interval.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::compute {
namespace {

/// Shorter pixels do not fill vectors.
constexpr int64_t kLongPixel = 12;
/// The elements of an input row and an output row together.
constexpr int64_t kShortLines = 128;
constexpr int64_t kPlanesAtOnce = 16;

struct Rows {
  Rows(std::span<const Resampling> resamplings, const Tensor& from, const Tensor& to)
      : axes(resamplings), input(from), output(to), axis(from.rank() - 1) {
    while (axis > 0 && axes[axis].taps == 0) --axis;
    pixel = element_count(input.shape().slice(axis + 1));
    size = output.dim(axis) * pixel;
    count = output.size() / size;
  }

  /// Calls `visit(axis, position)` for the axes before the rows', innermost first.
  template <class Visit>
  void for_each_position(int64_t row, Visit visit) const {
    for (int outer = axis - 1; outer >= 0; row /= output.dim(outer--)) visit(outer, row % output.dim(outer));
  }

  std::span<const Resampling> axes;
  const Tensor& input;
  const Tensor& output;
  int axis;
  int64_t pixel, size, count;
};

bool changes_nothing(std::span<const Resampling> axes) {
  return std::ranges::all_of(axes, [](const Resampling& axis) { return axis.taps == 0; });
}

/// The pixels that are picked, as a view, if they lie at even steps along each axis.
std::optional<Tensor> picked_evenly(std::span<const Resampling> axes, Tensor input, const Shape& shape) {
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes[axis].taps == 0) continue;
    const std::span<const int64_t> places(axes[axis].places, shape[axis]);
    const int64_t step = places.size() > 1 ? places[1] - places[0] : 1;
    const auto is_uneven = [=](int64_t place, int64_t next) { return next - place != step; };
    if (places[0] < 0 || step <= 0 || std::ranges::adjacent_find(places, is_uneven) != places.end())
      return std::nullopt;
    input = input.sliced(axis, places[0], shape[axis], step);
  }
  return input;
}

bool doubles(const int64_t* places, int64_t count) {
  bool regular = count % 2 == 0;
  for (int64_t i = 0; regular && i < count; ++i) regular = places[i] == i / 2;
  return regular;
}

template <class T>
void repeat_twice(const T* __restrict from, T* __restrict to, int64_t count, ElementWriter<T>& writer) {
  for (int64_t i = 0; i < count; ++i) {
    writer.set(to[2 * i], from[i]);
    writer.set(to[2 * i + 1], from[i]);
  }
}

template <class T>
void pick_pixels(const T* from, const int64_t* places, int64_t count, int64_t pixel, const T& outside, T* to,
                 ElementWriter<T>& writer) {
  if (pixel == 1) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) writer.set(to[i], places[i] < 0 ? outside : from[places[i]]);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    to = places[i] < 0 ? writer.fill(to, pixel, outside) : writer.copy(from + places[i] * pixel, pixel, to);
  }
}

template <class T>
void pick_rows(const Rows& rows, const T& outside, const Threads& threads) {
  const int64_t width = rows.output.dim(rows.axis);
  const int64_t* places = rows.axes[rows.axis].places;
  const bool doubling = rows.pixel == 1 && doubles(places, width);
  parallel_for(threads, rows.count, rows.size + 32, [&](int64_t begin, int64_t end) {
    ElementWriter<T> writer(rows.output);
    int64_t previous = -1;
    for (int64_t row = begin; row < end; ++row) {
      int64_t offset = 0;
      rows.for_each_position(row, [&](int axis, int64_t at) {
        const int64_t place = rows.axes[axis].taps > 0 ? rows.axes[axis].places[at] : at;
        offset = place < 0 || offset < 0 ? -1 : offset + place * rows.input.stride(axis);
      });
      T* const to = rows.output.mutable_data<T>() + row * rows.size;
      if (offset < 0) {
        writer.fill(to, rows.size, outside);
      } else if (offset == previous) {
        writer.copy(to - rows.size, rows.size, to);
      } else if (doubling) {
        repeat_twice(rows.input.data<T>() + offset, to, width / 2, writer);
      } else {
        pick_pixels(rows.input.data<T>() + offset, places, width, rows.pixel, outside, to, writer);
      }
      previous = offset;
    }
  });
}

/// Lists the input rows that make an output row, with their weights. Returns how many: none if it lies outside.
template <class T>
int64_t find_weighted_rows(const Rows& rows, int64_t row, const T** sources, T* weights) {
  sources[0] = rows.input.data<T>();
  weights[0] = 1;
  int64_t count = 1;
  rows.for_each_position(row, [&](int axis, int64_t at) {
    const auto [taps, places, factors] = rows.axes[axis];
    if (taps == 0) {
      for (int64_t i = 0; i < count; ++i) sources[i] += at * rows.input.stride(axis);
      return;
    }
    if (places[at * taps] < 0) count = 0;
    for (int64_t tap = taps - 1; tap >= 0; --tap) {
      for (int64_t i = 0; i < count; ++i) {
        sources[tap * count + i] = sources[i] + places[at * taps + tap] * rows.input.stride(axis);
        weights[tap * count + i] = weights[i] * static_cast<T>(factors[at * taps + tap]);
      }
    }
    count *= taps;
  });
  return count;
}

/// For pixels too short to fill vectors. `Taps` is their number, or 0 for any.
template <int Taps, class T>
[[gnu::noinline]] void blend_elements(Resampling along, const T* weights, int64_t width, int64_t pixel, const T* line,
                                      T outside, T* to) {
  const int64_t taps = Taps > 0 ? Taps : along.taps;
  for (int64_t element = 0; element < pixel; ++element, ++line, ++to) {
#pragma GCC unroll 4
    for (int64_t at = 0; at < width; ++at) {
      const int64_t* places = along.places + at * taps;
      if (places[0] < 0) {
        to[at * pixel] = outside;
        continue;
      }
      T sum = line[places[0] * pixel] * weights[at * taps];
      for (int64_t tap = 1; tap < taps; ++tap) sum += line[places[tap] * pixel] * weights[at * taps + tap];
      to[at * pixel] = sum;
    }
  }
}

template <class T>
void blend_pixels(const Resampling& along, const T* weights, int64_t width, int64_t pixel, const T* line, T outside,
                  T* to) {
  if (pixel == 1 && along.taps == 2) return blend_elements<2>(along, weights, width, 1, line, outside, to);
  if (pixel < kLongPixel) return blend_elements<0>(along, weights, width, pixel, line, outside, to);
  const Scratch<const T*> sources(along.taps);
  for (int64_t at = 0; at < width; ++at, to += pixel) {
    const int64_t* places = along.places + at * along.taps;
    if (places[0] < 0) {
      std::fill_n(to, pixel, outside);
      continue;
    }
    for (int64_t tap = 0; tap < along.taps; ++tap) sources[tap] = line + places[tap] * pixel;
    sum_of<T>({sources.span(), to, pixel}, weights + at * along.taps);
  }
}

template <class T>
void blend_rows(const Rows& rows, T outside, const Threads& threads) {
  const Resampling& along = rows.axes[rows.axis];
  const int64_t width = rows.output.dim(rows.axis);
  const int64_t line_size = rows.input.dim(rows.axis) * rows.pixel;
  int64_t most_sources = 1;
  for (const Resampling& axis : rows.axes.first(rows.axis)) {
    most_sources = checked_multiply(most_sources, std::max<int64_t>(axis.taps, 1));
  }
  const Scratch<T> pixel_weights(width * along.taps);
  std::transform(along.weights, along.weights + pixel_weights.size(), pixel_weights.begin(),
                 [](double weight) { return static_cast<T>(weight); });
  // Short rows share the cost of finding their sources with the same rows of the following planes.
  int first_resampled = 0;
  while (first_resampled < rows.axis && rows.axes[first_resampled].taps == 0) ++first_resampled;
  const int64_t planes = element_count(rows.input.shape().slice(0, first_resampled));
  const int64_t plane_size = rows.input.size() / planes;
  const int64_t plane_rows = rows.count / planes;
  const int64_t batch = line_size + rows.size < kShortLines ? std::min(planes, kPlanesAtOnce) : 1;
  const int64_t cost = batch * (checked_multiply(line_size, most_sources) + 4 * rows.size * along.taps);
  parallel_for(threads, ceil_div(planes, batch) * plane_rows, cost, [&](int64_t begin, int64_t end) {
    const Scratch<const T*> sources(most_sources);
    const Scratch<T> weights(most_sources);
    const Scratch<T> lines(batch * line_size);
    for_each_row_part({begin, end}, plane_rows, [&](int64_t group, Interval part) {
      const int64_t repeats = std::min(batch, planes - group * batch);
      for (int64_t row = group * batch * plane_rows + part.begin, rest = part.size(); rest > 0; --rest, ++row) {
        const int64_t count = find_weighted_rows(rows, row, sources.data(), weights.data());
        if (count > 0)
          sum_of<T>({sources.span().first(count), lines.data(), line_size, repeats, plane_size}, weights.data());
        for (int64_t i = 0; i < repeats; ++i) {
          T* const to = rows.output.mutable_data<T>() + (row + i * plane_rows) * rows.size;
          if (count == 0) {
            std::fill_n(to, rows.size, outside);
          } else if (batch > 1) {
            blend_pixels(along, pixel_weights.data(), width, rows.pixel, &lines[i * line_size], outside, to);
          } else {
            for_ranges_cancellably(width, along.taps * rows.pixel, [&](int64_t first, int64_t last) {
              blend_pixels({along.taps, along.places + first * along.taps}, &pixel_weights[first * along.taps],
                           last - first, rows.pixel, lines.data(), outside, to + first * rows.pixel);
            });
          }
        }
      }
    });
  });
}

/// Blending short pixels is slow, so where the other axes grow much it pays to do that first, on the fewer rows.
bool stretches_rows_first(const Rows& rows) {
  const Resampling& along = rows.axes[rows.axis];
  const auto is_outside = [](int64_t place) { return place < 0; };
  const int64_t input_rows = rows.input.size() / rows.input.dim(rows.axis) / rows.pixel;
  return rows.pixel < kLongPixel && rows.size >= kLongPixel && rows.count >= 2 * input_rows &&
         std::none_of(along.places, along.places + rows.output.dim(rows.axis) * along.taps, is_outside);
}

}  // namespace

void resize_nearest(std::span<const Resampling> axes, const Tensor& input, const Tensor& outside, const Tensor& output,
                    const Threads& threads) {
  if (const std::optional<Tensor> picked = picked_evenly(axes, input, output.shape()))
    return copy(*picked, output, threads);
  const Rows rows(axes, input, output);
  dispatch_by_size(input.type(), [&]<class T>() { pick_rows(rows, *outside.data<T>(), threads); });
}

void resize_weighted(std::span<const Resampling> axes, const Tensor& input, const Tensor& outside, const Tensor& output,
                     const Threads& threads) {
  if (changes_nothing(axes)) return copy(input, output, threads);
  const Rows rows(axes, input, output);
  if (!stretches_rows_first(rows)) {
    return dispatch<kNativeFloats>(input.type(), [&]<class T>() { blend_rows(rows, *outside.data<T>(), threads); });
  }
  Shape shape = input.shape();
  shape[rows.axis] = output.dim(rows.axis);
  const Scratch<std::byte> buffer(element_count(shape) * element_size(input.type()));
  const Tensor stretched(input.type(), shape, buffer.data());
  std::array<Resampling, kMaxRank> some{};
  some[rows.axis] = axes[rows.axis];
  resize_weighted(std::span(some).first(axes.size()), input, outside, stretched, threads);
  std::ranges::copy(axes, some.begin());
  some[rows.axis] = {};
  resize_weighted(std::span(some).first(axes.size()), stretched, outside, output, threads);
}

}  // namespace ortolan::impl::compute
