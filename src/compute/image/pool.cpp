// Pooling is separable: the input rows under an output row are first combined into one line, and the window then
// slides along that line. Both steps work on long runs of elements.

#include "compute/image/pool.h"

#include <algorithm>
#include <limits>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/image/pool_runs.h"
#include "compute/tuning.h"
#include "compute/vectorized.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

/// In pixels.
constexpr int64_t kShortRow = 8;
/// Up to this stride, it is quicker to slide a window by one pixel with whole vectors, and drop the surplus.
constexpr int64_t kLongestSlide = 4;

template <class T>
struct Reduction {
  void (*combine)(const Runs<T>&);
  T identity;
};

template <class T>
class Pooling {
 public:
  Pooling(const Window& window, Reduction<T> reduction, const Tensor& input)
      : window_(window),
        along_(window.back()),
        reduction_(reduction),
        input_(input),
        channels_(input.dim(-1)),
        starts_((along_.output - 1) * along_.stride + 1),
        width_(checked_add(starts_, along_.extent() - 1)),
        line_size_(checked_multiply(width_, channels_)) {}

  /// Calls `finish(output_rows, their_first_element)` after every few rows.
  void run(const Tensor& output, const Threads& threads, FunctionRef<void(Interval, T*)> finish) const {
    // Short lines go several at a time, to share the cost of finding their rows.
    const int64_t batch = std::max<int64_t>(2048 / line_size_, 1);
    const int64_t row_size = along_.output * channels_;
    const int64_t cost = checked_multiply(line_size_, max_rows(window_) + 1 + along_.kernel / 8) + 64;
    parallel_for(threads, output.size() / row_size, cost, [&](int64_t begin, int64_t end) {
      const Scratch<T> lines(batch * line_size_);
      for_ranges_cancellably(lines.size(), 1, [&](int64_t first, int64_t last) {
        std::fill(&lines[first], lines.data() + last, reduction_.identity);
      });
      for (int64_t first = begin; first < end; first += batch) {
        const Interval rows{first, std::min(end, first + batch)};
        T* const to = output.mutable_data<T>() + first * row_size;
        combine_rows(rows, lines.data());
        slide(lines.data(), rows.size(), to);
        finish(rows, to);
      }
    });
  }

 private:
  /// Makes a line for each output row, and leaves its padding as it is.
  void combine_rows(Interval output_rows, T* line) const {
    const Interval inside = steps_within(-along_.pad_before, 1, width_, along_.input);
    const Scratch<WindowRow> rows(max_rows(window_));
    const Scratch<const T*> sources(rows.size());
    const int last = window_.size() - 1;
    const WindowAxis down = last > 0 ? window_[last - 1] : WindowAxis();
    // The windows of these rows meet no padding above or below, so each reads as the one before it, a step further on.
    const Interval regular = steps_within(down.position(0), down.stride, down.output, down.input - down.extent() + 1);
    for (int64_t row = output_rows.begin; row < output_rows.end;) {
      const int64_t at = row % down.output;
      const int64_t repeats = at >= regular.begin ? std::clamp<int64_t>(regular.end - at, 1, output_rows.end - row) : 1;
      const int64_t count = find_rows(window_, input_.strides(), row, rows.data());
      for (int64_t i = 0; i < count; ++i) sources[i] = input_.data<T>() + rows[i].offset;
      if (count == 0) {
        std::fill_n(line, repeats * line_size_, reduction_.identity);
      } else if (inside.size() == width_ && down.stride * input_.stride(last) == line_size_) {
        reduction_.combine({sources.span().first(count), line, repeats * line_size_});
      } else {
        reduction_.combine({sources.span().first(count), line + inside.begin * channels_, inside.size() * channels_,
                            repeats, down.stride * input_.stride(last), line_size_});
      }
      row += repeats;
      line += repeats * line_size_;
    }
  }

  void slide(const T* lines, int64_t count, T* to) const {
    const int64_t row_size = along_.output * channels_;
    const Scratch<const T*> taps(along_.kernel);
    for (int64_t tap = 0; tap < along_.kernel; ++tap) taps[tap] = lines + tap * along_.dilation * channels_;
    if (along_.stride == 1 && (channels_ > 1 || row_size >= kShortRow))
      return reduction_.combine({taps.span(), to, row_size, count, line_size_});
    if (channels_ == 1 && along_.stride <= kLongestSlide) {
      const Scratch<T> slid((count - 1) * line_size_ + starts_);
      // The window also slides from one line into the next, unless that would be most of its way.
      const bool is_one_run = line_size_ < 2 * std::max(starts_, kShortRow);
      reduction_.combine(is_one_run ? Runs<T>{taps.span(), slid.data(), slid.size()}
                                    : Runs<T>{taps.span(), slid.data(), starts_, count, line_size_, line_size_});
      const Shape shape{count, along_.output};
      copy({input_.type(), shape, {line_size_, along_.stride}, slid.data()}, {input_.type(), shape, to},
           single_thread());
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      reduction_.combine({taps.span(), to + i * row_size, channels_, along_.output, along_.stride * channels_});
      for (const T*& tap : taps) tap += line_size_;
    }
  }

  const Window& window_;
  WindowAxis along_;
  Reduction<T> reduction_;
  const Tensor& input_;
  int64_t channels_;
  /// The pixels of a line from the first window's start to the last's, and to the last's end.
  int64_t starts_, width_;
  int64_t line_size_;
};

bool meets_no_padding(const WindowAxis& axis) {
  return axis.position(0) >= 0 && axis.position(axis.output - 1, axis.kernel - 1) < axis.input;
}

int64_t counted_taps(const WindowAxis& axis, int64_t at, Divisor divisor) {
  if (divisor == Divisor::TapsInInput) return std::max<int64_t>(axis.taps_inside(at).size(), 1);
  const int64_t padded = axis.pad_before + axis.input + axis.pad_after;
  return steps_within(at * axis.stride, axis.dilation, axis.kernel, padded).size();
}

template <class T>
void divide(T* __restrict sums, T rows, const T* __restrict counts, int64_t pixels, int64_t channels) {
  if (channels == 1) {
    for (int64_t at = 0; at < pixels; ++at) sums[at] /= rows * counts[at];
    return;
  }
  for (int64_t at = 0; at < pixels; ++at, sums += channels) {
    const T count = rows * counts[at];
    for (int64_t channel = 0; channel < channels; ++channel) sums[channel] /= count;
  }
}

template <class T>
void sum_pool_of(const Window& window, Divisor divisor, const Tensor& input, const Tensor& output,
                 const Threads& threads) {
  const int64_t channels = input.dim(-1);
  const Reduction<T> sum{[](const Runs<T>& runs) { sum_of(runs); }, 0};
  const Pooling<T> pooling(window, sum, input);
  if (divisor == Divisor::One) return pooling.run(output, threads, [](Interval, T*) {});
  if (divisor == Divisor::AllTaps || std::ranges::all_of(window, meets_no_padding)) {
    T taps = 1;
    for (const WindowAxis& axis : window) taps *= static_cast<T>(axis.kernel);
    return pooling.run(output, threads, [&](Interval rows, T* sums) {
      vectorized([=, count = rows.size() * window.back().output * channels] {
        for (int64_t i = 0; i < count; ++i) sums[i] /= taps;
      });
    });
  }
  const Scratch<T> counts(window.back().output);
  for_each_cancellably(counts.size(), 8,
                       [&](int64_t at) { counts[at] = static_cast<T>(counted_taps(window.back(), at, divisor)); });
  const Scratch<T> row_counts(volume(window, &WindowAxis::output) / counts.size());
  for_each_cancellably(row_counts.size(), 16, [&](int64_t row) {
    row_counts[row] = 1;
    for (int64_t axis = window.size() - 2, rest = row; axis >= 0; rest /= window[axis--].output) {
      row_counts[row] *= static_cast<T>(counted_taps(window[axis], rest % window[axis].output, divisor));
    }
  });
  pooling.run(output, threads, [&](Interval rows, T* sums) {
    vectorized([=, counts = counts.span(), row_counts = row_counts.span()] {
      const int64_t pixels = std::ssize(counts);
      size_t at = rows.begin % row_counts.size();
      for (int64_t i = 0; i < rows.size(); ++i) {
        divide(sums + i * pixels * channels, row_counts[at], counts.data(), pixels, channels);
        if (++at == row_counts.size()) at = 0;
      }
    });
  });
}

/// Whether the lines of many output rows lie end to end, as the input's rows do.
bool are_rows_one_run(const Window& window) {
  const WindowAxis& along = window.back();
  const WindowAxis& down = window[window.size() - 2];
  return along.position(0) == 0 && along.position(along.output - 1, along.kernel - 1) == along.input - 1 &&
         down.stride == 1 && down.output >= 8 * down.extent();
}

/// Whether the rows of a plane would fill vectors badly, or cost more to find than to combine.
bool has_awkward_rows(const Window& window, ElementType type) {
  const WindowAxis& along = window.back();
  const int64_t long_row_bytes = std::ranges::all_of(window, meets_no_padding) ? 32 : 112;
  return along.stride > kLongestSlide || along.output < along.kernel ||
         along.input * element_size(type) < long_row_bytes;
}

using Pool = FunctionRef<void(const Window&, const Tensor& input, const Tensor& output, const Threads&)>;

/// Planes with short or strided rows fill their vectors badly, so several at a time become the channels of one image.
void pool_in_bundles(const Window& window, const Tensor& input, const Tensor& output, const Threads& threads,
                     Pool pool) {
  const int64_t planes = input.dim(0);
  const int64_t line = kCacheLine / element_size(input.type());
  const int64_t bundle = std::min(line, planes);
  const int64_t bytes = (input.byte_size() + output.byte_size()) / planes * bundle;
  // Rows of a few pixels repay a bundle that is not full, or that overflows the cache.
  const bool has_tiny_rows = window.size() > 1 && window.back().input < kShortRow && planes > 2;
  if (has_tiny_rows && are_rows_one_run(window)) return pool(window, input, output, threads);
  const bool is_convenient = planes >= line && has_awkward_rows(window, input.type()) && bytes <= tuning().l2_bytes / 2;
  if (input.dim(-1) > 1 || !(is_convenient || has_tiny_rows)) return pool(window, input, output, threads);
  const int64_t cost = checked_multiply(bytes, max_rows(window) + window.back().kernel) / 8;
  parallel_for(threads, ceil_div(planes, bundle), cost, [&](int64_t begin, int64_t end) {
    const Scratch<std::byte> memory(bytes);
    for (int64_t first = begin * bundle; first < end * bundle; first += bundle) {
      const int64_t count = std::min(bundle, planes - first);
      const auto as_channels = [&](const Tensor& image) {
        const int last = image.rank() - 1;
        return image.strided(Shape{1} + image.shape().slice(1, last) + Shape{count},
                             Strides{0} + image.strides().slice(1, last) + Strides{image.stride(0)},
                             first * image.stride(0));
      };
      const Tensor from(input.type(), as_channels(input).shape(), memory.data());
      const Tensor to(input.type(), as_channels(output).shape(), memory.data() + from.byte_size());
      copy(as_channels(input), from, single_thread());
      pool(window, from, to, single_thread());
      copy(to, as_channels(output), single_thread());
    }
  });
}

Tensor with_row_as_channels(const Tensor& image) {
  return image.reshaped(image.shape().slice(0, image.rank() - 2) + Shape{image.dim(-2) * image.dim(-1)});
}

void pool_in_best_layout(const Window& window, const Tensor& input, const Tensor& output, const Threads& threads,
                         Pool pool) {
  // Nothing slides along a short last axis under a kernel such as 7 x 1, so its pixels count as more channels.
  const bool ends_in_idle_axis = window.size() > 1 && window.back().is_pointwise() && window.back().input < kShortRow;
  if (!ends_in_idle_axis) return pool_in_bundles(window, input, output, threads, pool);
  pool_in_best_layout(window.slice(0, window.size() - 1), with_row_as_channels(input), with_row_as_channels(output),
                      threads, pool);
}

}  // namespace

void max_pool(const Window& window, const Tensor& input, const Tensor& output, const Threads& threads) {
  dispatch<kNativeFloats | ElementType::Int8 | ElementType::UInt8>(input.type(), [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    const T least = Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
    pool_in_best_layout(window, input, output, threads,
                        [&](const Window& sliding, const Tensor& from, const Tensor& to, const Threads& own) {
                          Pooling<T>(sliding, {max_of<T>, least}, from).run(to, own, [](Interval, T*) {});
                        });
  });
}

void sum_pool(const Window& window, Divisor divisor, const Tensor& input, const Tensor& output,
              const Threads& threads) {
  pool_in_best_layout(window, input, output, threads,
                      [&](const Window& sliding, const Tensor& from, const Tensor& to, const Threads& own) {
                        dispatch<kNativeFloats>(from.type(),
                                                [&]<class T>() { sum_pool_of<T>(sliding, divisor, from, to, own); });
                      });
}

}  // namespace ortolan::impl::compute
