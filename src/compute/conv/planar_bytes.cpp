#include "compute/conv/planar_bytes.h"

#include "compute/convert/quantize.h"
#include "compute/copy/copy.h"
#include "compute/interval.h"
#include "compute/matrix/int8/pairs.h"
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
        pair_up(
            low, channel + 1 < channels ? low + length : nullptr,
            [zero = zero_point(row / pairs)](int64_t) { return zero; }, part.size(), &words[row * length + part.begin]);
      });
    });
  });
}

}  // namespace

bool try_convolve(const PlanarByteConvolution& convolution, const Threads& threads) {
  const auto& [filter, window, input, input_zero_point, weight, weight_zero_points, bias, sums] = convolution;
  if (input.size() == 0 || weight.size() == 0) return false;
  Filter paired = filter;
  paired.inputs = ceil_div(filter.inputs, 2);
  Shape shape = input.shape();
  shape[1] = paired.all_inputs();

  const Scratch<uint32_t> weights(paired.all_outputs() * paired.depth());
  const auto zero_point_of = [given = weight_zero_points](int64_t channel) {
    return given == nullptr ? 0 : static_cast<int32_t>(given->integer_at(given->size() == 1 ? 0 : channel));
  };
  pair_channels(weight, filter.inputs, zero_point_of, weights, threads);
  const Scratch<uint32_t> pixels(element_count(shape));
  pair_channels(
      input.is_contiguous() ? input : clone(input, threads), filter.inputs,
      [zero_point = input_zero_point](int64_t) { return zero_point; }, pixels, threads);
  return try_convolve(
      PlanarConvolution{paired, window, Tensor(ElementType::Int32, shape, pixels.data()), sums,
                        reinterpret_cast<const float*>(weights.data()), reinterpret_cast<const float*>(bias)},
      threads);
}

}  // namespace ortolan::impl::compute
