#include "compute/matrix/int8/depthwise.h"

#include <algorithm>

#include "compute/conv/depthwise.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

bool is_depthwise(const StoredInt8Matrix& matrix) {
  return matrix.groups > 1 && matrix.channels == 1 && matrix.columns == 1 && matrix.taps <= kMostByteTaps;
}

Buffer pack_depthwise(const StoredInt8Matrix& matrix, const PackInput& input) {
  Buffer packed(matrix.taps * matrix.groups * sizeof(float), input.allocator);
  for (int64_t i = 0; i < matrix.taps * matrix.groups; ++i) {
    packed.as<float>()[i % matrix.taps * matrix.groups + i / matrix.taps] =
        static_cast<int8_t>(std::to_integer<int>(input.stored[i]) ^ matrix.middle());
  }
  return packed;
}

void unpack_depthwise(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored) {
  for (int64_t i = 0; i < matrix.taps * matrix.groups; ++i) {
    const auto weight = static_cast<int>(packed.as<float>()[i % matrix.taps * matrix.groups + i / matrix.taps]);
    stored[i] = static_cast<std::byte>(weight ^ matrix.middle());
  }
}

void multiply_depthwise(const Rows& rows, const Product& product, const Threads& threads) {
  const auto& matrix = std::get<Int8Matrix>(product.matrix);
  const auto* const weights = reinterpret_cast<const float*>(matrix.packed);
  const Window& window = *rows.window;
  const int64_t channels = matrix.stored.groups;
  const Scratch<float> centred(matrix.zero_points != nullptr ? matrix.stored.taps * channels : 0);
  for (int64_t first = 0; first < centred.size(); first += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      centred[first + c] = weights[first + c] - static_cast<float>(matrix.zero_points[c] - matrix.stored.middle());
    }
  }
  const Scratch<std::byte> padding(channels);
  std::ranges::fill(padding, static_cast<std::byte>(rows.zero_point));
  const Scratch<int32_t> zeros(product.epilogue.integer_bias == nullptr ? channels : 0);
  std::ranges::fill(zeros, 0);
  const Tensor input(rows.type, rows.image_shape(), rows.data);
  const Depthwise depthwise{window, input, centred.size() > 0 ? centred.data() : weights, padding.data(),
                            zeros.size() > 0 ? zeros.data() : product.epilogue.integer_bias};
  for_each_depthwise_part(depthwise, threads, [&](Interval pixels, FunctionRef<void(void*)> compute) {
    const Scratch<int32_t> sums(pixels.size() * channels);
    compute(sums.data());
    product.epilogue.finish(sums.data(), channels, pixels, {0, channels});
  });
}

}  // namespace ortolan::impl::compute
