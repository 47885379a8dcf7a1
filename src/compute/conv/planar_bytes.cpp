// The image goes in bands along its first axis, so that the widened pixels and the sums stay in the cache.

#include "compute/conv/planar_bytes.h"

#include <algorithm>

#include "compute/convert/quantize.h"
#include "compute/copy/copy.h"
#include "compute/interval.h"
#include "compute/matrix/int8/pairs.h"
#include "compute/tasks.h"
#include "compute/tuning.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::compute {
namespace {

/// Turns contiguous bytes [groups, channels, length] into words [groups, pairs of channels, length], each of which
/// holds two bytes less their group's zero point.
void pair_channels(const Tensor& bytes, int64_t channels, FunctionRef<int32_t(int64_t group)> zero_point,
                   const Scratch<uint32_t>& words, const Threads& threads) {
  const int64_t length = element_count(bytes.shape().slice(2));
  const int64_t pairs = ceil_div(channels, 2);
  dispatch<kBytes>(bytes.type(), [&]<class T>() {
    parallel_for(threads, words.size(), 1, [&](int64_t begin, int64_t end) {
      for_each_row_part({begin, end}, length, [&](int64_t row, Interval part) {
        const int64_t channel = row % pairs * 2;
        const T* const low = bytes.data<T>() + (row / pairs * channels + channel) * length + part.begin;
        const T* const high = channel + 1 < channels ? low + length : nullptr;
        const auto zero = [own = static_cast<int16_t>(zero_point(row / pairs))](int64_t) { return own; };
        vectorized([=, to = &words[row * length + part.begin]] { pair_up(low, high, zero, part.size(), to); });
      });
    });
  });
}

class ByteBands {
 public:
  ByteBands(const PlanarByteConvolution& convolution, const Threads& threads)
      : job_(convolution), paired_(with_pairs(convolution.filter)), weights_(paired_.all_outputs() * paired_.depth()) {
    const auto zero_point = [given = job_.weight_zero_points](int64_t channel) {
      return given == nullptr ? 0 : static_cast<int32_t>(given->integer_at(given->size() == 1 ? 0 : channel));
    };
    pair_channels(job_.weight, job_.filter.inputs, zero_point, weights_, threads);
  }

  void run(const Threads& threads) const {
    const WindowAxis& down = job_.window[0];
    const int64_t row_size = checked_multiply(row_pixels(), paired_.all_inputs() + paired_.all_outputs());
    const int64_t fitting = std::max<int64_t>(tuning().l2_bytes / int64_t{sizeof(int32_t)} / row_size, 1);
    const int64_t bands = ceil_div(down.output, std::max(fitting, 8 * ((down.extent() - 1) / down.stride)));
    const int64_t count = job_.input.dim(0) * bands;
    const auto convolve_number = [&](int64_t index, const Threads& own) {
      convolve_band(index / bands, Interval{0, down.output}.part(index % bands, bands), own);
    };
    // Each thread takes whole bands while there are enough for all. The threads share each of the others.
    const int64_t whole = count - count % threads.width();
    run_tasks(threads, whole,
              checked_multiply(job_.input.dim(0) * down.output, checked_multiply(row_size, paired_.taps + 8)),
              [&](int64_t index) { convolve_number(index, single_thread()); });
    for (int64_t index = whole; index < count; ++index) convolve_number(index, threads);
  }

 private:
  static Filter with_pairs(Filter filter) {
    filter.inputs = ceil_div(filter.inputs, 2);
    return filter;
  }

  /// Of the output, for each place along its first axis.
  int64_t row_pixels() const { return volume(job_.window.slice(1), &WindowAxis::output); }

  void convolve_band(int64_t sample, Interval rows, const Threads& threads) const {
    Window window = job_.window;
    WindowAxis& down = window[0];
    const int64_t first = std::clamp<int64_t>(down.position(rows.begin), 0, down.input);
    down.input = std::clamp(down.position(rows.end - 1, down.kernel - 1) + 1, first, down.input) - first;
    down.pad_before = first - down.position(rows.begin);
    down.output = rows.size();

    const Tensor band = job_.input.sliced(0, sample, 1).sliced(2, first, down.input);
    const Scratch<std::byte> memory(band.is_contiguous() ? 0 : band.size());
    const Tensor bytes(band.type(), band.shape(), band.is_contiguous() ? band.data() : memory.data());
    if (!band.is_contiguous()) copy(band, bytes, threads);
    const Shape shape = Shape{1, paired_.all_inputs()} + band.shape().slice(2);
    const Scratch<uint32_t> pixels(element_count(shape));
    pair_channels(bytes, job_.filter.inputs, [&](int64_t) { return job_.input_zero_point; }, pixels, threads);
    const auto sum_into = [&](const Tensor& sums, const int32_t* bias) {
      convolve(PlanarConvolution{paired_, window, Tensor(ElementType::Int32, shape, pixels.data()), sums,
                                 reinterpret_cast<const float*>(weights_.data()), reinterpret_cast<const float*>(bias)},
               threads);
    };
    if (const auto* sums = std::get_if<const Tensor*>(&job_.output))
      return sum_into((*sums)->sliced(0, sample, 1).sliced(2, rows.begin, rows.size()), nullptr);

    const Epilogue& epilogue = *std::get<const Epilogue*>(job_.output);
    const int64_t columns = paired_.all_outputs();
    Shape sizes;
    for (const WindowAxis& axis : window) sizes.push_back(axis.output);
    const Scratch<int32_t> sums(element_count(sizes) * columns);
    const Strides strides = Strides{0, 1} + contiguous_strides(sizes + Shape{columns}).slice(0, sizes.size());
    sum_into({ElementType::Int32, Shape{1, columns} + sizes, strides, sums.data()}, epilogue.integer_bias);
    const int64_t start = (sample * job_.window[0].output + rows.begin) * row_pixels();
    parallel_for(threads, element_count(sizes), 2 * columns, [&](int64_t begin, int64_t end) {
      epilogue.finish(&sums[begin * columns], columns, {start + begin, start + end}, {0, columns});
    });
  }

  const PlanarByteConvolution& job_;
  Filter paired_;
  Scratch<uint32_t> weights_;
};

}  // namespace

void convolve(const PlanarByteConvolution& convolution, const Threads& threads) {
  ByteBands(convolution, threads).run(threads);
}

}  // namespace ortolan::impl::compute
