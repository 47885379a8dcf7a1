// DeformConv samples the pixels under a block of shifted windows, and convolves them as an image of that one row.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/conv/conv.h"
#include "compute/copy/copy.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/filter_weights.h"
#include "cpu/vision/samples.h"
#include "memory/scratch.h"
#include "ops/layout.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr size_t kOffset = 2;
constexpr size_t kBias = 3;
constexpr size_t kMask = 4;

/// Spreads a point over the two pixels around `place`, as far as they lie in the image.
template <class T>
void interpolate(Samples<T>& samples, T place, int64_t size, int64_t stride) {
  std::array<typename Samples<T>::Tap, 2> taps;
  int64_t count = 0;
  if (place > -1 && place < static_cast<T>(size)) {
    const auto low = static_cast<int64_t>(std::floor(place));
    const T fraction = place - std::floor(place);
    if (low >= 0 && low < size) taps[count++] = {low * stride, 1 - fraction};
    if (low + 1 < size) taps[count++] = {(low + 1) * stride, fraction};
  }
  samples.spread(taps.data(), count);
}

class DeformConv final : public Kernel {
 public:
  explicit DeformConv(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}), attributes_(node), offset_groups_(node.integer("offset_group", 1)) {
    if (offset_groups_ < 1) invalid_graph("attribute 'offset_group' is {}. Give a positive number.", offset_groups_);
  }

  void infer(Inference& op) const override {
    const Dims output = attributes_.output_dims(op.input(0).dims, op.input(1).dims);
    const Dim channels = op.input(0).dim(1);
    if (channels.is_constant() && channels.value() % offset_groups_ != 0) {
      invalid_argument(
          "input '{}' has {} channels, which do not divide into {} groups. Check attribute 'offset_group'.",
          op.input_name(0), channels, offset_groups_);
    }
    const Dim shifted_taps = product(op.input(1).dims.slice(2)) * offset_groups_;
    op.expect_dims(kOffset, Dims{output[0], shifted_taps * (output.size() - 2)} + output.slice(2));
    if (op.has_input(kBias)) op.expect_dims(kBias, {output[1]});
    if (op.has_input(kMask)) op.expect_dims(kMask, Dims{output[0], shifted_taps} + output.slice(2));
    op.set_output(0, op.input(0).type, output);
  }

  void prepare(Preparation& op) override { weights_.prepare(op, attributes_.groups, false); }

  void execute(Execution& op) const override {
    // The taps in one row pack to the same bytes as they do in the kernel's own shape.
    const Shape& weight = op.input(1).shape();
    const compute::Filter filter({weight[0], weight[1], element_count(weight.slice(2))}, attributes_.groups, false);
    if (op.output().type() == ElementType::Float64) return run(op, filter, op.input(1).data<double>());
    weights_.use(op, filter, [&](const float* weights, const compute::FilterProfile&) { run(op, filter, weights); });
  }

 private:
  /// Some output pixels of one sample.
  struct Block {
    int64_t sample, first, count;
  };

  template <class T>
  void run(const Execution& op, const compute::Filter& filter, const T* weights) const {
    constexpr int64_t kPixels = 48;
    const compute::Window window =
        attributes_.window.resolve(op.input(0).shape().slice(2), op.input(1).shape().slice(2));
    const int64_t pixels = volume(window, &compute::WindowAxis::output);
    const int64_t blocks = ceil_div(pixels, kPixels);
    const int64_t samples = op.output().dim(0);
    const Tensor output = op.output().reshaped({samples, filter.all_outputs(), pixels});
    const Tensor image =
        compute::clone(op.input(0).permuted(ops::channels_last(ops::first_axes(op.input(0).rank()))), op.threads());
    parallel_for(op.threads(), samples * blocks, kPixels * filter.packed_size(), [&](int64_t begin, int64_t end) {
      const Scratch<T> sampled(checked_multiply(kPixels * filter.taps, filter.all_inputs()));
      for (int64_t index = begin; index < end; ++index) {
        const int64_t first = index % blocks * kPixels;
        const Block block{index / blocks, first, std::min(kPixels, pixels - first)};
        sample(op, image, window, block, sampled.data());
        convolve(op, filter, weights,
                 Tensor(output.type(), {1, block.count * filter.taps, filter.all_inputs()}, sampled.data()),
                 output.sliced(0, block.sample, 1).sliced(2, first, block.count));
      }
    });
  }

  /// Fills [pixels, taps, channels] from the input with its channels last.
  template <class T>
  void sample(const Execution& op, const Tensor& input, const compute::Window& window, Block block, T* to) const {
    const Shape kernel = op.input(1).shape().slice(2);
    const int64_t taps = element_count(kernel);
    const int64_t pixels = volume(window, &compute::WindowAxis::output);
    const int64_t channels = input.dim(-1) / offset_groups_;
    const Scratch<Shape> places(taps);
    for (int64_t tap = 0; tap < taps; ++tap) places[tap] = unravel(tap, kernel);
    Samples<T> samples(std::min(block.count * taps, Samples<T>::kMostTaps));
    Progress progress;
    for (int64_t group = 0; group < offset_groups_; ++group) {
      const int64_t first_tap = (block.sample * offset_groups_ + group) * taps;
      T* next = to + group * channels;
      for (int64_t pixel = block.first; pixel < block.first + block.count; ++pixel) {
        const Shape at = unravel(pixel, op.output().shape().slice(2));
        for (int64_t tap = 0; tap < taps; ++tap) {
          progress.add(64);
          const T* shifts = op.input(kOffset).data<T>() + (first_tap + tap) * window.size() * pixels + pixel;
          samples.begin_point(op.has_input(kMask) ? op.input(kMask).data<T>()[(first_tap + tap) * pixels + pixel] : 1);
          for (int axis = 0; axis < window.size(); ++axis) {
            const T place = static_cast<T>(window[axis].position(at[axis], places[tap][axis])) + shifts[axis * pixels];
            interpolate(samples, place, window[axis].input, input.stride(axis + 1));
          }
        }
        if (pixel + 1 < block.first + block.count && !samples.is_full()) continue;
        samples.sum_pixels(input.data<T>() + block.sample * input.stride(0) + group * channels, channels, next,
                           input.dim(-1));
        next += samples.point_count() * input.dim(-1);
        samples.clear();
      }
    }
  }

  /// From [1, pixels * taps, channels] to a strided [1, filters, pixels].
  template <class T>
  static void convolve(const Execution& op, const compute::Filter& filter, const T* weights, const Tensor& sampled,
                       const Tensor& output) {
    const compute::Window window{
        {.input = sampled.dim(1), .output = output.dim(2), .kernel = filter.taps, .stride = filter.taps}};
    const T* bias = op.has_input(kBias) ? op.input(kBias).data<T>() : nullptr;
    const Scratch<T> scratch(output.size());
    if constexpr (std::is_same_v<T, float>) {
      const Tensor result(output.type(), {1, output.dim(2), output.dim(1)}, scratch.data());
      compute::convolve({filter, window, sampled, result, weights, {}, bias}, single_thread());
      compute::copy(result.permuted({0, 2, 1}), output, single_thread());
    } else {
      const Tensor result(output.type(), output.shape(), scratch.data());
      const Tensor input = compute::clone(sampled.permuted({0, 2, 1}), single_thread());
      compute::convolve_float64(filter, window, input, weights, bias, result, single_thread());
      compute::copy(result, output, single_thread());
    }
  }

  ConvolutionAttributes attributes_;
  int64_t offset_groups_;
  FilterWeights weights_;
};

}  // namespace

void add_deform_conv_operators(Registry& registry) {
  registry.add("DeformConv", since(19), {kFloats, like(0), like(0), optional(like(0)), optional(like(0))},
               make<DeformConv>);
}

}  // namespace ortolan::impl::cpu
