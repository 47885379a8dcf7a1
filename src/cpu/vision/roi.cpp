// RoiAlign, MaxRoiPool and CropAndResize: each gives a small image of fixed size for every region of interest.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "base/check_cancelled.h"
#include "cpu/support/window_attributes.h"
#include "cpu/vision/samples.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr const char* kImageLayout = "[batch, channels, height, width]";

/// Checks the samples that regions name: every `step`th element of input `index`.
void check_samples(const Inference& op, size_t index, int64_t step) {
  const Tensor* samples = op.contents(index);
  const Dim batch = op.input(0).dim(0);
  if (samples == nullptr || !batch.is_constant()) return;
  for (int64_t i = 0; i < samples->size(); i += step) {
    const double sample = samples->number_at(i);
    if (sample >= 0 && sample < static_cast<double>(batch.value())) continue;
    invalid_argument("region {} names sample {} in '{}', but the batch has {}. Give a number in 0..{}.", i / step,
                     sample, op.input_name(index), batch, batch - 1);
  }
}

/// Calls `body<T>(region)` for each.
template <class Body>
void for_each_region(const Execution& op, Body body) {
  const Tensor& output = op.output();
  parallel_for(op.threads(), output.dim(0), 32 * output.stride(0), [&](int64_t begin, int64_t end) {
    dispatch<kNativeFloats>(output.type(), [&]<class T>() {
      for (int64_t region = begin; region < end; ++region) {
        check_cancelled();
        body.template operator()<T>(region);
      }
    });
  });
}

class RoiAlign final : public Kernel {
 public:
  explicit RoiAlign(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        averages_(node.choice("mode", {"avg", "max"}, 0) == 0),
        half_pixel_(node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"},
                                node.opset() < 16 ? 1 : 0) == 0),
        height_(node.integer("output_height", 1)),
        width_(node.integer("output_width", 1)),
        sampling_ratio_(node.integer("sampling_ratio", 0)),
        scale_(node.number("spatial_scale", 1)) {
    constexpr int64_t kMostSamples = 256;
    if (height_ < 1 || width_ < 1) {
      invalid_graph("'output_height' and 'output_width' are {} and {}. Give positive sizes.", height_, width_);
    }
    if (sampling_ratio_ > kMostSamples) {
      invalid_graph("attribute 'sampling_ratio' is {}, but may be at most {}. Give 0 to sample every pixel.",
                    sampling_ratio_, kMostSamples);
    }
  }

  void infer(Inference& op) const override {
    op.expect_rank(0, 4, kImageLayout);
    op.expect_rank(1, 2, "[regions, 4]");
    const Dim regions = op.input(1).dim(0);
    op.expect_dims(1, {regions, 4});
    op.expect_dims(2, {regions});
    check_samples(op, 2, 1);
    op.set_output(0, op.input(0).type, {regions, op.input(0).dim(1), height_, width_});
  }

  void execute(Execution& op) const override {
    for_each_region(op, [&]<class T>(int64_t region) { align<T>(op, region); });
  }

 private:
  /// The samples of each bin along one axis of a region.
  template <class T>
  struct Bins {
    std::vector<typename Samples<T>::Tap> taps;
    /// Where each bin's taps begin, and the last one's end.
    std::vector<int64_t> starts{0};
    /// In each bin, those outside the image included.
    double samples = 0;

    int64_t tap_count(int64_t bin) const { return starts[bin + 1] - starts[bin]; }
    bool is_whole(int64_t bin) const { return static_cast<double>(tap_count(bin)) == 2 * samples; }
  };

  template <class T>
  Bins<T> divide(T from, T to, int64_t count, int64_t size, int64_t stride) const {
    const T start = from * scale_ - (half_pixel_ ? T{0.5} : 0);
    const T length = half_pixel_ ? to * scale_ - T{0.5} - start : std::max<T>(to * scale_ - start, 1);
    const T bin_length = length / static_cast<T>(count);
    Bins<T> bins;
    bins.samples =
        sampling_ratio_ > 0 ? static_cast<double>(sampling_ratio_) : std::max<double>(0, std::ceil(bin_length));
    const double spacing = bin_length / bins.samples;
    // Adaptive samples are over half a pixel apart, which bounds how many can meet the image, however large the region.
    const int64_t most = sampling_ratio_ > 0 ? sampling_ratio_ : 2 * size + 8;
    Progress progress;
    for (int64_t bin = 0; bin < count; ++bin) {
      const double origin = start + static_cast<T>(bin) * bin_length;
      const double skipped = sampling_ratio_ > 0 ? 0 : std::max(0.0, std::floor((-2 - origin) / spacing));
      for (int64_t i = 0; i < most && skipped + static_cast<double>(i) < bins.samples; ++i) {
        progress.add(16);
        const double place = origin + (skipped + static_cast<double>(i) + 0.5) * spacing;
        if (!(place >= -1 && place <= static_cast<double>(size)) || size == 0) continue;
        const double inside = std::clamp(place, 0.0, static_cast<double>(size - 1));
        const auto low = static_cast<int64_t>(inside);
        const auto fraction = static_cast<T>(inside - static_cast<double>(low));
        bins.taps.push_back({low * stride, 1 - fraction});
        bins.taps.push_back({std::min(low + 1, size - 1) * stride, fraction});
      }
      bins.starts.push_back(std::ssize(bins.taps));
    }
    return bins;
  }

  /// A bin with more taps than a batch goes in slices of rows, each of which continues the one before.
  template <class T>
  void fold_bins(const Bins<T>& down, const Bins<T>& across, typename Samples<T>::Planes planes) const {
    constexpr int64_t kMostTaps = Samples<T>::kMostTaps;
    T* const to = planes.to;
    Samples<T> samples;
    const auto fold_batch = [&](bool goes_on, int64_t next_bin) {
      const std::optional<T> initial =
          goes_on ? std::nullopt : std::optional(averages_ ? 0 : -std::numeric_limits<T>::infinity());
      averages_ ? samples.sum(planes, initial) : samples.fold(planes, initial, [](T a, T b) { return std::max(a, b); });
      samples.clear();
      planes.to = to + next_bin;
      check_cancelled();
    };
    for (int64_t y = 0, bin = 0; y < height_; ++y) {
      for (int64_t x = 0; x < width_; ++x, ++bin) {
        const int64_t rows = down.tap_count(y);
        const int64_t step = rows * across.tap_count(x) <= kMostTaps ? rows : ceil_div(kMostTaps, across.tap_count(x));
        int64_t done = 0;
        do {
          const int64_t count = std::min(step, rows - done);
          samples.begin_point(averages_ ? static_cast<T>(1 / (down.samples * across.samples)) : 1);
          samples.spread(down.taps.data() + down.starts[y] + done, count);
          samples.spread(across.taps.data() + across.starts[x], across.tap_count(x));
          if (step < rows || samples.is_full()) fold_batch(done > 0, done + count < rows ? bin : bin + 1);
          done += count;
        } while (done < rows);
      }
    }
    fold_batch(false, 0);
  }

  template <class T>
  void align(const Execution& op, int64_t region) const {
    const Tensor& input = op.input(0);
    const T* corners = op.input(1).data<T>() + 4 * region;
    const Bins<T> down = divide(corners[1], corners[3], height_, input.dim(2), input.dim(3));
    const Bins<T> across = divide(corners[0], corners[2], width_, input.dim(3), 1);
    const int64_t plane = input.dim(2) * input.dim(3);
    const int64_t bins = height_ * width_;
    T* const to = op.output().mutable_data<T>() + region * input.dim(1) * bins;
    const T* const from = input.data<T>() + op.input(2).data<int64_t>()[region] * input.dim(1) * plane;
    fold_bins<T>(down, across, {from, input.dim(1), plane, to, bins});
    if (averages_) return;
    // As ONNX defines it, the maximum is over the weighted pixels, and a sample outside the image counts as 0.
    for (int64_t bin = 0; bin < bins; ++bin) {
      if (down.samples * across.samples > 0 && down.is_whole(bin / width_) && across.is_whole(bin % width_)) continue;
      for (int64_t i = bin; i < input.dim(1) * bins; i += bins) to[i] = std::max<T>(to[i], 0);
    }
  }

  bool averages_, half_pixel_;
  int64_t height_, width_, sampling_ratio_;
  float scale_;
};

class MaxRoiPool final : public Kernel {
 public:
  explicit MaxRoiPool(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        bins_(read_sizes(node, "pooled_shape", 1)),
        scale_(node.number("spatial_scale", 1)) {
    if (bins_.size() != 2) invalid_graph("attribute 'pooled_shape' is {}. Give a height and a width.", bins_);
  }

  void infer(Inference& op) const override {
    op.expect_rank(0, 4, kImageLayout);
    op.expect_rank(1, 2, "[regions, 5]");
    op.expect_dims(1, {op.input(1).dim(0), 5});
    check_samples(op, 1, 5);
    op.set_output(0, op.input(0).type, {op.input(1).dim(0), op.input(0).dim(1), bins_[0], bins_[1]});
  }

  void execute(Execution& op) const override {
    for_each_region(op, [&]<class T>(int64_t region) { pool<T>(op, region); });
  }

 private:
  /// The pixels of one of `count` bins between two corners.
  template <class T>
  compute::Interval bin_pixels(T from, T to, int64_t bin, int64_t count, int64_t size) const {
    const T start = std::round(from * scale_);
    const T length = std::max<T>(std::round(to * scale_) - start + 1, 1) / static_cast<T>(count);
    const auto clamped = [=](T place) {
      return place > 0 ? static_cast<int64_t>(std::min<double>(place, static_cast<double>(size))) : 0;
    };
    return {clamped(start + std::floor(static_cast<T>(bin) * length)),
            clamped(start + std::ceil(static_cast<T>(bin + 1) * length))};
  }

  template <class T>
  void pool(const Execution& op, int64_t region) const {
    const Tensor& input = op.input(0);
    const T* roi = op.input(1).data<T>() + 5 * region;
    const int64_t plane = input.dim(2) * input.dim(3);
    const int64_t bins = bins_[0] * bins_[1];
    Progress progress;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const compute::Interval rows = bin_pixels(roi[2], roi[4], bin / bins_[1], bins_[0], input.dim(2));
      const compute::Interval columns = bin_pixels(roi[1], roi[3], bin % bins_[1], bins_[1], input.dim(3));
      const T* from = input.data<T>() + static_cast<int64_t>(roi[0]) * input.dim(1) * plane;
      for (int64_t channel = 0; channel < input.dim(1); ++channel, from += plane) {
        progress.add(rows.size() * columns.size() + 8);
        T greatest = rows.size() > 0 && columns.size() > 0 ? -std::numeric_limits<T>::infinity() : 0;
        for (int64_t y = rows.begin; y < rows.end; ++y) {
          for (int64_t x = columns.begin; x < columns.end; ++x)
            greatest = std::max(greatest, from[y * input.dim(3) + x]);
        }
        op.output().mutable_data<T>()[(region * input.dim(1) + channel) * bins + bin] = greatest;
      }
    }
  }

  Shape bins_;
  float scale_;
};

/// TensorFlow's operator, with the channels first. A box is [top, left, bottom, right], where 0 and 1 are the centres
/// of the first and the last pixel.
class CropAndResize final : public Kernel {
 public:
  explicit CropAndResize(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        takes_nearest_(node.choice("mode", {"bilinear", "nearest"}, false)),
        outside_(node.number("extrapolation_value", 0)) {}

  void infer(Inference& op) const override {
    op.expect_rank(Images, 4, kImageLayout);
    op.expect_rank(Boxes, 2, "[regions, 4]");
    const Dim regions = op.input(Boxes).dim(0);
    op.expect_dims(Boxes, {regions, 4});
    op.expect_dims(SampleOf, {regions});
    op.expect_dims(CropSize, {2});
    check_samples(op, SampleOf, 1);
    const std::optional<Integers> listed = op.integers(CropSize);
    const Dims size = listed ? listed->dims() : Dims::filled(2, Dim::unknown());
    if (known_less(size[0], 1) || known_less(size[1], 1)) {
      invalid_argument("input '{}' is {}. Give a positive height and width.", op.input_name(CropSize), size);
    }
    op.set_output(0, op.input(Images).type, Dims{regions, op.input(Images).dim(1)} + size);
  }

  void execute(Execution& op) const override {
    for_each_region(op, [&]<class T>(int64_t region) { crop<T>(op, region); });
  }

 private:
  enum Input : uint8_t { Images, Boxes, SampleOf, CropSize };

  /// A place on one axis of the image, between two pixels that may be the same.
  template <class T>
  struct Place {
    bool is_inside = false;
    int64_t low = 0;
    int64_t high = 0;
    T fraction = 0;

    T between(T at_low, T at_high) const { return low == high ? at_low : at_low + (at_high - at_low) * fraction; }
  };

  /// Spreads the places evenly from one edge of a box to the other. A single one lies in the middle.
  template <class T>
  void spread(T from, T to, int64_t pixels, std::span<Place<T>> places) const {
    const int64_t gaps = std::ssize(places) - 1;
    const auto last = static_cast<T>(pixels - 1);
    const T step = (to - from) * last / static_cast<T>(std::max<int64_t>(gaps, 1));
    for_each_cancellably(gaps + 1, 16, [&](int64_t i) {
      // The far edge is not reached by steps, whose rounding could take it out of the image.
      T at = i < gaps ? from * last + static_cast<T>(i) * step : (gaps > 0 ? to : (from + to) / 2) * last;
      places[i] = {};
      if (!(at >= 0 && at <= last)) return;
      if (takes_nearest_) at = std::round(at);
      const auto pixel = [&](T whole) { return std::min(static_cast<int64_t>(whole), pixels - 1); };
      places[i] = {true, pixel(at), pixel(std::ceil(at)), at - std::floor(at)};
    });
  }

  template <class T>
  void crop(const Execution& op, int64_t region) const {
    const Tensor image = op.input(Images).selected(0, op.input(SampleOf).data<int32_t>()[region]);
    const T* box = op.input(Boxes).data<T>() + 4 * region;
    const Scratch<Place<T>> rows(op.output().dim(2));
    const Scratch<Place<T>> columns(op.output().dim(3));
    spread<T>(box[0], box[2], image.dim(1), rows.span());
    spread<T>(box[1], box[3], image.dim(2), columns.span());
    T* to = op.output().selected(0, region).mutable_data<T>();
    for_each_cancellably(image.dim(0) * rows.size(), 8 * columns.size(), [&](int64_t line) {
      const Place<T>& y = rows[line % rows.size()];
      const T* plane = image.data<T>() + line / rows.size() * image.dim(1) * image.dim(2);
      for (const Place<T>& x : columns) {
        const auto in_row = [&](int64_t row) {
          return x.between(plane[row * image.dim(2) + x.low], plane[row * image.dim(2) + x.high]);
        };
        *to++ = y.is_inside && x.is_inside ? y.between(in_row(y.low), in_row(y.high)) : outside_;
      }
    });
  }

  bool takes_nearest_;
  float outside_;
};

}  // namespace

void add_roi_operators(Registry& registry) {
  registry.add("RoiAlign", since(10), {kFloats, like(0), kInt64}, make<RoiAlign>);
  registry.add("MaxRoiPool", since(1), {kFloats, like(0)}, make<MaxRoiPool>);
  constexpr TypeSet kInt32 = ElementType::Int32;
  registry.add(kMicrosoftDomain, "CropAndResize", since(1), {kFloats, like(0), kInt32, kInt32}, make<CropAndResize>);
}

}  // namespace ortolan::impl::cpu
