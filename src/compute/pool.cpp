// Pooling is separable: the input rows under an output row are first combined into one line, and the window then
// slides along that line. Both steps work on long runs of elements.

#include "compute/pool.h"

#include <algorithm>
#include <limits>

#include "base/scratch.h"
#include "compute/pool_runs.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

template <class T>
struct Reduction {
  void (*combine)(const Runs<T>&);
  T identity;
};

template <int Step, class T>
void take_every(const T* __restrict from, T* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * Step];
}

/// Calls `finish(output_row, its_first_element)` after each row.
template <class T>
void pool(const Window& window, Reduction<T> reduction, const Tensor& input, const Tensor& output,
          const Threads& threads, FunctionRef<void(int64_t, T*)> finish) {
  const WindowAxis& along = window.back();
  const int64_t channels = input.dim(-1);
  const int64_t row_size = along.output * channels;
  const int64_t starts = (along.output - 1) * along.stride + 1;
  const int64_t width = checked_add(starts, along.extent() - 1);
  const Interval inside = steps_within(-along.pad_before, 1, width, along.input);
  // With one channel and a short stride, it is quicker to slide by one pixel with whole vectors and drop the surplus.
  const bool slides_by_one = along.stride == 1 || (channels == 1 && along.stride <= 3);
  const int64_t cost = checked_multiply(checked_multiply(width, channels), max_rows(window) + 1) + 64;
  parallel_for(threads, output.size() / row_size, cost, [&](int64_t begin, int64_t end) {
    const Scratch<T> line(width * channels);
    const Scratch<T> slid(slides_by_one && along.stride > 1 ? starts : 0);
    const Scratch<WindowRow> rows(max_rows(window));
    const Scratch<const T*> sources(rows.size());
    const Scratch<const T*> taps(along.kernel);
    std::ranges::fill(line, reduction.identity);
    for (int64_t tap = 0; tap < along.kernel; ++tap) taps[tap] = line.data() + tap * along.dilation * channels;
    for (int64_t row = begin; row < end; ++row) {
      T* const to = output.mutable_data<T>() + row * row_size;
      const int64_t count = find_rows(window, input.strides(), row, rows.data());
      for (int64_t i = 0; i < count; ++i) sources[i] = input.data<T>() + rows[i].offset;
      if (count == 0) {
        std::ranges::fill(line, reduction.identity);
      } else {
        reduction.combine({sources.span().first(count), line.data() + inside.begin * channels, inside.size() * channels});
      }
      if (!slides_by_one) {
        reduction.combine({taps.span(), to, channels, along.output, along.stride * channels});
      } else if (along.stride == 1) {
        reduction.combine({taps.span(), to, row_size});
      } else {
        reduction.combine({taps.span(), slid.data(), starts});
        (along.stride == 2 ? take_every<2, T> : take_every<3, T>)(slid.data(), to, along.output);
      }
      finish(row, to);
    }
  });
}

int64_t counted_taps(const WindowAxis& axis, int64_t at, Divisor divisor) {
  if (divisor == Divisor::TapsInInput) return axis.taps_inside(at).size();
  const int64_t padded = axis.pad_before + axis.input + axis.pad_after;
  return steps_within(at * axis.stride, axis.dilation, axis.kernel, padded).size();
}

template <class T>
void sum_pool_of(const Window& window, Divisor divisor, const Tensor& input, const Tensor& output,
                 const Threads& threads) {
  const int64_t channels = input.dim(-1);
  const Scratch<T> counts(window.back().output);
  for (int64_t at = 0; at < counts.size(); ++at) counts[at] = static_cast<T>(counted_taps(window.back(), at, divisor));
  const Reduction<T> sum{[](const Runs<T>& runs) { sum_of(runs); }, 0};
  pool<T>(window, sum, input, output, threads, [&](int64_t row, T* sums) {
    if (divisor == Divisor::One) return;
    T rows = 1;
    for (int axis = window.size() - 2; axis >= 0; row /= window[axis--].output) {
      rows *= static_cast<T>(counted_taps(window[axis], row % window[axis].output, divisor));
    }
    if (channels == 1) {
      for (int64_t at = 0; at < counts.size(); ++at) sums[at] /= rows * counts[at];
      return;
    }
    for (const T count : counts) {
      for (int64_t channel = 0; channel < channels; ++channel) sums[channel] /= rows * count;
      sums += channels;
    }
  });
}

}  // namespace

void max_pool(const Window& window, const Tensor& input, const Tensor& output, const Threads& threads) {
  dispatch<kNativeFloats | ElementType::Int8 | ElementType::UInt8>(input.type(), [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    const T least = Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
    pool<T>(window, {max_of<T>, least}, input, output, threads, [](int64_t, T*) {});
  });
}

void sum_pool(const Window& window, Divisor divisor, const Tensor& input, const Tensor& output,
              const Threads& threads) {
  dispatch<kNativeFloats>(input.type(), [&]<class T>() { sum_pool_of<T>(window, divisor, input, output, threads); });
}

}  // namespace ortolan::impl::compute
