#include "compute/int8/depthwise.h"

#include <algorithm>

#include "compute/conv/depthwise.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {

bool is_depthwise(const StoredInt8Matrix& matrix) {
  return matrix.groups > 1 && matrix.channels == 1 && matrix.columns == 1 && matrix.taps <= kMostByteTaps;
}

Buffer pack_depthwise(const StoredInt8Matrix& matrix, const std::byte* stored) {
  Buffer packed(matrix.taps * matrix.groups * sizeof(float));
  for (int64_t i = 0; i < matrix.taps * matrix.groups; ++i) {
    packed.as<float>()[i % matrix.taps * matrix.groups + i / matrix.taps] =
        static_cast<int8_t>(std::to_integer<int>(stored[i]) ^ matrix.middle());
  }
  return packed;
}

void unpack_depthwise(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored) {
  for (int64_t i = 0; i < matrix.taps * matrix.groups; ++i) {
    const auto weight = static_cast<int>(packed.as<float>()[i % matrix.taps * matrix.groups + i / matrix.taps]);
    stored[i] = static_cast<std::byte>(weight ^ matrix.middle());
  }
}

void multiply_depthwise(const Int8Product& product, const Buffer& packed, const Threads& threads) {
  const Int8Rows& rows = product.rows;
  const Window& window = *rows.window;
  const int64_t channels = product.matrix.groups;
  const Scratch<float> centred(product.zero_points != nullptr ? product.matrix.taps * channels : 0);
  for (int64_t first = 0; first < centred.size(); first += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      centred[first + c] =
          packed.as<float>()[first + c] - static_cast<float>(product.zero_points[c] - product.matrix.middle());
    }
  }
  const Scratch<std::byte> padding(channels);
  std::ranges::fill(padding, static_cast<std::byte>(rows.zero_point));
  const Scratch<int32_t> zeros(product.epilogue.integer_bias == nullptr ? channels : 0);
  std::ranges::fill(zeros, 0);
  const Tensor input(rows.type, rows.image_shape(), rows.data);
  const Depthwise depthwise{window, input, centred.size() > 0 ? centred.data() : packed.as<float>(), padding.data(),
                            zeros.size() > 0 ? zeros.data() : product.epilogue.integer_bias};
  for_each_depthwise_part(depthwise, threads, [&](Interval pixels, FunctionRef<void(void*)> compute) {
    const Scratch<int32_t> sums(pixels.size() * channels);
    compute(sums.data());
    finish(product.epilogue, sums.data(), channels, pixels, {0, channels});
  });
}

}  // namespace ortolan::impl::compute
