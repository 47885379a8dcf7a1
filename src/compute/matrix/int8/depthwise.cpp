#include "compute/matrix/int8/depthwise.h"

#include <algorithm>

#include "compute/copy/copy.h"
#include "compute/matrix/int8/depthwise_part.h"
#include "compute/matrix/int8/dot.h"
#include "compute/tasks.h"

namespace ortolan::impl::compute {
namespace {

/// The interleaved input under this many pixels fits the L1 cache.
constexpr int64_t kWidestPart = 64;
/// A part has about this many pixels, to share the preparation of its weights.
constexpr int64_t kPartPixels = 128;
/// With no more than this, a part is over soon enough that it need not check for cancellation.
constexpr int64_t kMostTaps = 1024;
/// A group of more columns fills a panel well enough.
constexpr int64_t kMostColumns = 12;

/// Where the weight that is stored at `index` lies once it is packed.
int64_t packed_index(const StoredInt8Matrix& matrix, int64_t index) {
  return index % matrix.taps * matrix.all_columns() + index / matrix.taps;
}

}  // namespace

bool is_depthwise(const StoredInt8Matrix& matrix) {
  return matrix.groups > 1 && matrix.channels == 1 && matrix.columns > 0 && matrix.columns <= kMostColumns &&
         matrix.taps > 0 && matrix.taps <= kMostTaps;
}

Buffer pack_depthwise(const StoredInt8Matrix& matrix, const PackInput& input) {
  Buffer packed(matrix.size(), input.allocator);
  for (int64_t i = 0; i < matrix.size(); ++i) {
    packed.as<std::byte>()[packed_index(matrix, i)] = input.stored[i] ^ static_cast<std::byte>(matrix.middle());
  }
  return packed;
}

void unpack_depthwise(const StoredInt8Matrix& matrix, const Buffer& packed, std::byte* stored) {
  for (int64_t i = 0; i < matrix.size(); ++i) {
    stored[i] = packed.as<std::byte>()[packed_index(matrix, i)] ^ static_cast<std::byte>(matrix.middle());
  }
}

void multiply_depthwise(const Rows& rows, const Product& product, const Threads& threads) {
  const auto& matrix = std::get<Int8Matrix>(product.matrix);
  const auto* const bytes = reinterpret_cast<const int8_t*>(matrix.packed);
  const int64_t channels = matrix.stored.all_columns();
  if (rows.channels < channels) {
    // Each column gets a channel of its own.
    const Shape shape{element_count(rows.image_shape()), matrix.stored.columns};
    const Scratch<uint8_t> repeated(element_count(shape));
    copy(Tensor(rows.type, {shape[0], 1}, rows.data), Tensor(rows.type, shape, repeated.data()), threads);
    Rows wider = rows;
    wider.data = repeated.data();
    wider.channels = wider.stride = wider.groups = channels;
    return multiply_depthwise(wider, product, threads);
  }
  const bool takes_bytes = matrix.zero_points == nullptr && has_dot_product();
  const Scratch<int16_t> wide(takes_bytes ? 0 : matrix.stored.size());
  std::copy_n(bytes, wide.size(), wide.begin());
  for (int64_t first = 0; matrix.zero_points != nullptr && first < wide.size(); first += channels) {
    for (int64_t c = 0; c < channels; ++c)
      wide[first + c] = static_cast<int16_t>(wide[first + c] + matrix.stored.middle() - matrix.zero_points[c]);
  }
  decltype(Int8DepthwisePart::weights) weights = bytes;
  if (!takes_bytes) weights = wide.data();

  const WindowAxis& along = rows.window->back();
  const Strides strides = contiguous_strides(rows.image_shape());
  const Interval all{0, rows.count / along.output};
  const int64_t parts = ceil_div(along.output, kWidestPart);
  const int64_t bands =
      parts > 1 ? all.size() : std::min(round_up(ceil_div(rows.count, kPartPixels), threads.width()), all.size());
  run_tasks(threads, bands * parts, rows.count * channels * (matrix.stored.taps + 8) / 2, [&](int64_t task) {
    convolve_part({rows, strides, weights, product.epilogue, all.part(task / parts, bands),
                   Interval{0, along.output}.part(task % parts, parts)});
  });
}

}  // namespace ortolan::impl::compute
