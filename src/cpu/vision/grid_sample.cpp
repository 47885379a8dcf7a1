// GridSample, and AffineGrid, which makes grids for it.

#include <algorithm>
#include <array>
#include <cmath>

#include "compute/vectorized.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/real_parts.h"
#include "cpu/vision/resampler.h"
#include "cpu/vision/samples.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

enum class Mode : uint8_t { Linear, Nearest, Cubic };

Mode read_mode(NodeInfo& node) {
  if (node.opset() < 20) return node.choice("mode", {"bilinear", "nearest", "bicubic"}, Mode::Linear);
  return node.choice("mode", {"linear", "nearest", "cubic"}, Mode::Linear);
}

class GridSample final : public Kernel {
 public:
  explicit GridSample(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        mode_(read_mode(node)),
        padding_(node.choice("padding_mode", {"zeros", "border", "reflection"}, Padding::Zeros)),
        aligns_corners_(node.flag("align_corners")) {}

  void infer(Inference& op) const override {
    expect_image(op, 0);
    const Fact& input = op.input(0);
    op.expect_rank(1, input.rank(), "[batch, spatial..., coordinates]");
    const Dims sizes = op.input(1).dims.slice(1, input.rank() - 1);
    op.expect_dims(1, Dims{input.dim(0)} + sizes + Dims{input.rank() - 2});
    if (input.type == ElementType::String && mode_ != Mode::Nearest) {
      invalid_graph("input '{}' holds strings, which cannot be interpolated. Use mode 'nearest'.", op.input_name(0));
    }
    op.set_output(0, input.type, input.dims.slice(0, 2) + sizes);
  }

  void execute(Execution& op) const override {
    if (mode_ == Mode::Nearest) {
      return for_each_block(op, [&](const Block& block) { pick(block, op.input(0), op.output()); });
    }
    map_as_floats(op.input(0), op.output(), op.threads(), [&](const Tensor& input, const Tensor& output) {
      for_each_block(op, [&](const Block& block) {
        dispatch<kNativeFloats>(input.type(), [&]<class T>() { interpolate<T>(block, input, output); });
      });
    });
  }

 private:
  enum class Padding : uint8_t { Zeros, Border, Reflection };

  /// Some points of one sample.
  struct Block {
    int64_t sample, first, count;
    /// [count, spatial axes], in pixels and outermost axis first.
    const double* places;
  };

  void for_each_block(const Execution& op, FunctionRef<void(const Block&)> body) const {
    constexpr int64_t kPoints = 512;
    const Tensor& grid = op.input(1);
    const int64_t rank = grid.dim(-1);
    const int64_t points = grid.size() / grid.dim(0) / rank;
    const int64_t blocks = ceil_div(points, kPoints);
    const int64_t cost = std::min(points, kPoints) * (op.input(0).dim(1) + 8) * 8;
    parallel_for(op.threads(), grid.dim(0) * blocks, cost, [&](int64_t begin, int64_t end) {
      const Scratch<double> places(kPoints * rank);
      for (int64_t index = begin; index < end; ++index) {
        const int64_t first = index % blocks * kPoints;
        const Block block{index / blocks, first, std::min(kPoints, points - first), places.data()};
        dispatch<kNativeFloats>(grid.type(), [&]<class T>() {
          const T* point = grid.data<T>() + (block.sample * points + first) * rank;
          for (int64_t axis = 0; axis < rank; ++axis) {
            const int64_t size = op.input(0).dim(axis + 2);
            for (int64_t i = 0; i < block.count * rank; i += rank)
              places[i + axis] = in_pixels(point[i + rank - 1 - axis], size);
          }
        });
        body(block);
      }
    });
  }

  template <class T>
  T in_pixels(T coordinate, int64_t size) const {
    const auto length = static_cast<T>(size);
    return aligns_corners_ ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  }

  /// Brings a place that lies in the padding to the one in the image that it shows, unless the padding is zeros.
  double fold_in(double place, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    if (padding_ == Padding::Zeros || (place >= 0 && place <= last)) return place;
    if (padding_ == Padding::Reflection) {
      const double low = aligns_corners_ ? 0 : -0.5;
      const double period = 2 * (last - 2 * low);
      place = low + std::abs(std::remainder(place - low, period));
    }
    return place > 0 ? std::min(place, last) : 0;
  }

  /// The pixel that a whole-numbered place shows, or -1 for zeros.
  int64_t pixel_at(double place, int64_t size) const {
    place = fold_in(place, size);
    return place >= 0 && place < static_cast<double>(size) ? static_cast<int64_t>(place) : -1;
  }

  void pick(const Block& block, const Tensor& input, const Tensor& output) const {
    const Scratch<int64_t> offsets(block.count);
    const double* place = block.places;
    for (int64_t& offset : offsets) {
      offset = 0;
      for (int axis = 2; axis < input.rank(); ++axis) {
        const int64_t pixel = pixel_at(std::rint(fold_in(*place++, input.dim(axis))), input.dim(axis));
        offset = offset < 0 || pixel < 0 ? -1 : offset * input.dim(axis) + pixel;
      }
    }
    dispatch_by_size(input.type(), [&]<class T>() {
      ElementWriter<T> writer(output);
      const T zero{};
      for (int64_t channel = 0; channel < input.dim(1); ++channel) {
        const int64_t plane = block.sample * input.dim(1) + channel;
        const T* from = input.data<T>() + plane * plane_size(input);
        T* to = output.mutable_data<T>() + plane * plane_size(output) + block.first;
        for (const int64_t offset : offsets) writer.set(*to++, offset < 0 ? zero : from[offset]);
      }
    });
  }

  /// The usual case, a point between four pixels of an image.
  template <class T>
  static bool try_add_between(double y, double x, int64_t height, int64_t width, Samples<T>& samples) {
    if (!(y >= 0 && y < static_cast<double>(height - 1) && x >= 0 && x < static_cast<double>(width - 1))) return false;
    const auto row = static_cast<int64_t>(y);
    const auto column = static_cast<int64_t>(x);
    const auto down = static_cast<T>(y - static_cast<double>(row));
    const auto right = static_cast<T>(x - static_cast<double>(column));
    const int64_t corner = row * width + column;
    auto* const taps = samples.add_point(4);
    taps[0] = {corner, (1 - down) * (1 - right)};
    taps[1] = {corner + 1, (1 - down) * right};
    taps[2] = {corner + width, down * (1 - right)};
    taps[3] = {corner + width + 1, down * right};
    return true;
  }

  template <class T>
  void interpolate(const Block& block, const Tensor& input, const Tensor& output) const {
    const int64_t reach = mode_ == Mode::Cubic ? 2 : 1;
    Samples<T> samples(block.count);
    const double* next = block.places;
    const bool is_bilinear = mode_ == Mode::Linear && input.rank() == 4;
    for (int64_t point = 0; point < block.count; ++point) {
      if (is_bilinear && try_add_between(next[0], next[1], input.dim(2), input.dim(3), samples)) {
        next += 2;
        continue;
      }
      samples.begin_point(1);
      for (int axis = 2; axis < input.rank(); ++axis) {
        const double place = mode_ == Mode::Cubic ? *next++ : fold_in(*next++, input.dim(axis));
        std::array<typename Samples<T>::Tap, 4> taps;
        if (mode_ == Mode::Linear && place >= 0 && place < static_cast<double>(input.dim(axis) - 1)) {
          const auto low = static_cast<int64_t>(place);
          const auto fraction = static_cast<T>(place - static_cast<double>(low));
          taps = {{{low * input.stride(axis), 1 - fraction}, {(low + 1) * input.stride(axis), fraction}}};
          samples.spread(taps.data(), 2);
          continue;
        }
        int64_t count = 0;
        for (int64_t step = 1 - reach; step <= reach; ++step) {
          const double whole = std::floor(place) + static_cast<double>(step);
          const double weight = mode_ == Mode::Cubic ? cubic_weight(place - whole, -0.75) : 1 - std::abs(place - whole);
          const int64_t pixel = pixel_at(whole, input.dim(axis));
          if (pixel >= 0) taps[count++] = {pixel * input.stride(axis), static_cast<T>(weight)};
        }
        samples.spread(taps.data(), count);
      }
    }
    const int64_t plane = block.sample * input.dim(1);
    samples.sum({input.data<T>() + plane * plane_size(input), input.dim(1), plane_size(input),
                 output.mutable_data<T>() + plane * plane_size(output) + block.first, plane_size(output)});
  }

  static int64_t plane_size(const Tensor& image) { return image.size() / image.dim(0) / image.dim(1); }

  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
};

class AffineGrid final : public Kernel {
 public:
  explicit AffineGrid(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}), aligns_corners_(node.flag("align_corners")) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 3, "[batch, 2, 3] or [batch, 3, 4]");
    const Dim rank = op.input(0).dim(1);
    if (!rank.is_constant()) return;
    if (!rank.is(2) && !rank.is(3)) {
      invalid_argument("input '{}' has shape {}. Give it as [batch, 2, 3] or [batch, 3, 4].", op.input_name(0),
                       op.input(0).dims);
    }
    op.expect_dims(1, {rank + 2});
    const std::optional<Integers> listed = op.integers(1);
    const Dims sizes = listed ? listed->dims() : Dims::filled(rank.value() + 2, Dim::unknown());
    if (std::ranges::any_of(sizes, [](Dim size) { return known_less(size, 0); })) {
      invalid_argument("input '{}' is {}. Give sizes that are not negative.", op.input_name(1), sizes);
    }
    op.expect_dims(0, {sizes[0], rank, rank + 1});
    op.set_output(0, op.input(0).type, Dims{op.input(0).dim(0)} + sizes.slice(2) + Dims{rank});
  }

  void execute(Execution& op) const override {
    const Tensor& grid = op.output();
    const int64_t row_size = grid.dim(-2) * grid.dim(-1);
    const Scratch<double> across(grid.dim(-2));
    for_each_cancellably(across.size(), 8, [&](int64_t x) { across[x] = coordinate(x, across.size()); });
    parallel_for(op.threads(), grid.size() / row_size, row_size + 64, [&](int64_t begin, int64_t end) {
      dispatch<kNativeFloats>(grid.type(), [&]<class T>() {
        const auto fill = grid.dim(-1) == 2 ? &AffineGrid::fill_row<T, 2> : &AffineGrid::fill_row<T, 3>;
        for (int64_t row = begin; row < end; ++row) (this->*fill)(op.input(0), across.span(), grid, row);
      });
    });
  }

 private:
  /// Where a pixel's centre lies in -1..1.
  double coordinate(int64_t pixel, int64_t size) const {
    if (!aligns_corners_) return static_cast<double>(2 * pixel + 1) / static_cast<double>(size) - 1;
    return size > 1 ? static_cast<double>(2 * pixel) / static_cast<double>(size - 1) - 1 : -1;
  }

  /// `across` has the x of each point.
  template <class T, int64_t kRank>
  void fill_row(const Tensor& theta, std::span<const double> across, const Tensor& grid, int64_t row) const {
    T* const to = grid.mutable_data<T>() + row * std::ssize(across) * kRank;
    // x, y, perhaps z, and 1.
    std::array<double, 4> point{0, 0, 1, 1};
    for (int64_t i = 1; i < kRank; row /= grid.dim(kRank - i++))
      point[i] = coordinate(row % grid.dim(kRank - i), grid.dim(kRank - i));
    std::array<double, kRank> slopes;
    std::array<double, kRank> offsets{};
    const T* matrix = theta.data<T>() + row * kRank * (kRank + 1);
    for (int64_t i = 0; i < kRank; ++i, matrix += kRank + 1) {
      slopes[i] = matrix[0];
      for (int64_t k = 1; k <= kRank; ++k) offsets[i] += matrix[k] * point[k];
    }
    compute::vectorized([=] {
      for (int64_t x = 0; x < std::ssize(across); ++x) {
#pragma GCC unroll 3
        for (int64_t i = 0; i < kRank; ++i) to[x * kRank + i] = static_cast<T>(slopes[i] * across[x] + offsets[i]);
      }
    });
  }

  bool aligns_corners_;
};

}  // namespace

void add_grid_sample_operators(Registry& registry) {
  registry.add("GridSample", since(16), {kImageTypes, kFloats}, make<GridSample>);
  registry.add("AffineGrid", since(20), {kFloats, kInt64}, make<AffineGrid>);
}

}  // namespace ortolan::impl::cpu
