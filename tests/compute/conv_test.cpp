#include "compute/conv/conv.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/convert/convert.h"
#include "compute/image/pool.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

constexpr int64_t kSamples = 2;

struct Case {
  const char* name;
  Shape weight;
  int64_t groups;
  Shape sizes;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool transposed = false;
  /// If not 0, the value of the input's last element.
  float outlier = 0;
};

Window window_of(const Case& given) {
  Window window;
  for (int axis = 0; axis < given.sizes.size(); ++axis) {
    WindowAxis along{given.sizes[axis], 0, given.weight[axis + 2], given.stride, given.dilation, 1, 1};
    along.output = (along.input + 2 - along.extent()) / along.stride + 1;
    window.push_back(along);
  }
  return window;
}

/// Random and channels-last, with the sizes of one side of a window.
struct Image {
  Image(const Window& window, int64_t WindowAxis::* side, int64_t channels)
      : room(kSamples * volume(window, side) * channels, static_cast<unsigned>(channels)) {
    Shape shape{kSamples};
    for (const WindowAxis& axis : window) shape.push_back(axis.*side);
    tensor = Tensor(ElementType::Float32, shape + Shape{channels}, room.data());
  }

  Tensor as_float64_planes() const {
    Axes order{0, tensor.rank() - 1};
    while (order.size() < tensor.rank()) order.push_back(order.size() - 1);
    return converted(tensor.permuted(order), ElementType::Float64, single_thread());
  }

  Guarded<float> room;
  Tensor tensor;
};

void check(const Case& given) {
  SCOPED_TRACE(given.name);
  const Filter filter(given.weight, given.groups, given.transposed);
  const Window window = window_of(given);
  const auto written = given.transposed ? &WindowAxis::input : &WindowAxis::output;
  const Image input(window, given.transposed ? &WindowAxis::output : &WindowAxis::input, filter.all_inputs());
  if (given.outlier != 0) input.room.span().back() = given.outlier;
  const Image output(window, written, filter.all_outputs());
  const Image residual(window, written, filter.all_outputs());
  const Guarded<float> weights(element_count(given.weight), 1);
  const Guarded<float> bias(filter.all_outputs(), 2);

  const Guarded<float> packed(filter.packed_size());
  pack_filter(filter, std::as_bytes(weights.span()).data(), packed.data(), single_thread());
  const Guarded<float> unpacked(element_count(given.weight));
  unpack_filter(filter, packed.data(), std::as_writable_bytes(unpacked.span()).data());
  EXPECT_TRUE(std::ranges::equal(unpacked.span(), weights.span()));

  const Tensor sums = output.as_float64_planes();
  convolve_float64(filter, window, input.as_float64_planes(),
                   std::vector<double>(weights.span().begin(), weights.span().end()).data(),
                   std::vector<double>(bias.span().begin(), bias.span().end()).data(), sums, single_thread());
  const Tensor added = residual.as_float64_planes();

  const FilterProfile profile = profile_filter(filter, packed.data());
  const Program program{2, {{Opcode::Add, 0, 1}, {Opcode::Relu, 2}}};
  const Tensor* operand = &residual.tensor;
  testing::for_each_target([&] {
    std::ranges::fill(output.room.span(), NAN);
    convolve(
        {filter, window, input.tensor, output.tensor, packed.data(), profile, bias.data(), &program, {&operand, 1}},
        single_thread());
    const Tensor got = output.as_float64_planes();
    const double tolerance = 2e-5 * std::sqrt(filter.inputs * filter.taps);
    for (int64_t i = 0; i < got.size(); ++i) {
      const double sum = sums.data<double>()[i] + added.data<double>()[i];
      ASSERT_NEAR(got.data<double>()[i], std::max(sum, 0.0), tolerance + (1e-7 * std::abs(sum)));
    }
  });
}

TEST(Conv, EveryAlgorithmMatchesFloat64) {
  for (const Case& given : std::vector<Case>{
           {"stem", {23, 3, 5, 5}, 1, {13, 17}, 2},
           {"pointwise", {80, 35, 1, 1}, 1, {5, 7}},
           {"pointwise, spare rows", {35, 128, 1, 1}, 1, {5, 7}},
           {"one filter", {1, 33, 2}, 1, {29}},
           {"three filters", {3, 21, 3, 3}, 1, {5, 7}},
           {"mostly padding", {20, 33, 3, 3}, 1, {9, 25}, 1, 4},
           {"groups", {18, 5, 2, 2, 2}, 2, {4, 3, 5}, 1, 2},
           {"depthwise", {19, 1, 3, 3}, 19, {5, 11}},
           {"depthwise, stride 2", {17, 1, 5, 5}, 17, {7, 21}, 2},
           {"depthwise, narrow", {3, 1, 4}, 3, {21}, 1, 3},
           {"Winograd by tiles", {17, 19, 3, 3}, 1, {15, 18}},
           {"Winograd by tiles, spare rows", {17, 128, 3, 3}, 1, {25, 28}},
           {"Winograd by columns", {35, 67, 3, 3}, 1, {7, 8}},
           {"Winograd in registers", {48, 131, 3, 3}, 1, {7, 7}},
           {"Winograd in registers, six tiles", {64, 70, 3, 3}, 1, {4, 11}},
           {"Winograd with a stride", {67, 70, 4, 4}, 1, {17, 18}, 2},
           {"Toom-Cook with a stride", {200, 203, 3}, 1, {179}, 2},
           {"Winograd in groups", {70, 33, 3, 3}, 2, {15, 18}},
           {"Winograd in groups, beside an outlier", {70, 33, 3, 3}, 2, {15, 18}, 1, 1, false, 1e20F},
           {"Winograd in a volume", {19, 17, 3, 3, 3}, 1, {3, 11, 14}},
           {"Winograd in a volume, by columns", {35, 131, 3, 3, 3}, 1, {2, 7, 8}, 1, 1, false, 1e20F},
           {"Toom-Cook", {17, 33, 7}, 1, {130}, 1, 3},
           {"Winograd beside an outlier", {17, 19, 3, 3}, 1, {15, 18}, 1, 1, false, 1e20F},
           {"Toom-Cook beside an outlier", {33, 33, 7}, 1, {130}, 1, 3, false, 1e20F},
           {"transposed", {6, 7, 3, 4}, 2, {9, 12}, 2, 1, true},
           {"transposed, spare rows", {128, 7, 2, 2}, 1, {3, 5}, 2, 1, true},
           {"transposed, depthwise", {19, 1, 3, 4}, 19, {9, 12}, 2, 1, true},
       }) {
    check(given);
  }
}

TEST(Pool, ChannelsLastMatchesPlanes) {
  for (const int64_t channels : {3, 19}) {
    const Window window = window_of({"", {1, 1, 3, 2}, 1, {6, 37}, 2});
    const Image input(window, &WindowAxis::input, channels);
    const Image output(window, &WindowAxis::output, channels);
    const auto as_samples = [&](const Tensor& planes) {
      return planes.reshaped(Shape{kSamples * channels} + planes.shape().slice(2) + Shape{1});
    };
    testing::for_each_target([&] {
      const Tensor expected = output.as_float64_planes();
      max_pool(window, as_samples(input.as_float64_planes()), as_samples(expected), single_thread());
      max_pool(window, input.tensor, output.tensor, single_thread());
      EXPECT_TRUE(std::ranges::equal(output.as_float64_planes().span<double>(), expected.span<double>()));

      sum_pool(window, Divisor::TapsInInput, as_samples(input.as_float64_planes()), as_samples(expected),
               single_thread());
      sum_pool(window, Divisor::TapsInInput, input.tensor, output.tensor, single_thread());
      const Tensor got = output.as_float64_planes();
      for (int64_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got.data<double>()[i], expected.data<double>()[i], 1e-6);
    });
  }
}

}  // namespace
}  // namespace ortolan::impl::compute
