// MaxPool, AveragePool, LpPool and their global forms; and ChannelsLastMaxPool and ChannelsLastAveragePool, which take
// the same attributes and an image with its channels last.

#include "compute/image/pool.h"

#include <cmath>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/reduce/reduce.h"
#include "cpu/support/window_attributes.h"
#include "memory/scratch.h"
#include "ops/layout.h"
#include "ops/operators.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kBytes = TypeSet(ElementType::Int8) | ElementType::UInt8;

/// Gives each element of `output` what `finish` makes of the sum of the elements of `input` that it stands for.
void finish_sums(compute::Fold fold, const Tensor& input, const Tensor& output, const Threads& threads,
                 FunctionRef<double(double)> finish) {
  const Scratch<double> sums(output.size());
  const Tensor results(ElementType::Float64, output.shape(), sums.data());
  compute::reduce(fold, input, results, threads);
  for_each_cancellably(sums.size(), 16, [&](int64_t i) { sums[i] = finish(sums[i]); });
  compute::convert(results, output, threads);
}

void average(const Tensor& input, const Tensor& output, const Threads& threads) {
  const auto count = static_cast<double>(std::max<int64_t>(input.size() / output.size(), 1));
  finish_sums(compute::Fold::Sum, input, output, threads, [=](double sum) { return sum / count; });
}

/// Whether there is one window, which is the image.
bool is_global(const compute::Window& window) {
  return std::ranges::all_of(window, [](const compute::WindowAxis& axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.dilation == 1 && axis.pad_before == 0;
  });
}

class Pool : public Kernel {
 public:
  Pool(NodeInfo& node, ops::Layout layout)
      : Kernel({.computes_in_float32 = true}), attributes_(node, WindowAttributes::Use::Pool), layout_(layout) {
    if (attributes_.kernel_shape().empty()) {
      invalid_graph("attribute 'kernel_shape' is missing. Give the window's size along each spatial axis.");
    }
  }

  void infer(Inference& op) const override {
    expect_image(op, 0);
    const Dims input = from_layout(layout_, op.input(0).dims);
    const Dims sizes = attributes_.output_sizes(input.slice(2), Dims(attributes_.kernel_shape()));
    const Dims output = to_layout(layout_, input.slice(0, 2) + sizes);
    op.set_output(0, op.input(0).type, output);
    op.set_output(1, ElementType::Int64, output);
  }

 protected:
  bool rounds_up() const { return attributes_.rounds_up(); }

  compute::Window window(const Execution& op) const {
    return attributes_.resolve(from_layout(layout_, op.input(0).shape()).slice(2), attributes_.kernel_shape());
  }

  /// The image as [samples, spatial..., channels].
  Tensor samples(const Tensor& image) const {
    if (layout_ == ops::Layout::ChannelsLast) return image;
    return {image.type(), Shape{image.dim(0) * image.dim(1)} + image.shape().slice(2) + Shape{1}, image.data()};
  }

 private:
  WindowAttributes attributes_;
  ops::Layout layout_;
};

/// The offset in `input` of the first greatest element of a window, or of its first NaN; -1 if it has only padding.
template <class T>
int64_t find_greatest(const T* input, std::span<const compute::WindowRow> rows, const compute::WindowAxis& along,
                      int64_t at) {
  const compute::Interval taps = along.taps_inside(at);
  int64_t best = -1;
  for (const compute::WindowRow& row : rows) {
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      const int64_t offset = row.offset + along.position(at, tap);
      if (std::isnan(input[offset])) return offset;
      best = best < 0 || input[offset] > input[best] ? offset : best;
    }
  }
  return best;
}

/// Renumbers an element so that, within its plane, the first spatial axis varies fastest.
int64_t in_column_major(int64_t offset, const compute::Window& window) {
  int64_t renumbered = 0;
  for (int axis = window.size() - 1; axis >= 0; offset /= window[axis--].input) {
    renumbered = renumbered * window[axis].input + offset % window[axis].input;
  }
  return offset * volume(window, &compute::WindowAxis::input) + renumbered;
}

class MaxPool final : public Pool {
 public:
  MaxPool(NodeInfo& node, ops::Layout layout) : Pool(node, layout), column_major_(node.flag("storage_order")) {}

  void execute(Execution& op) const override {
    const compute::Window slide = window(op);
    const Tensor input = samples(op.input(0));
    if (op.has_output(0) && is_global(slide)) {
      compute::reduce(compute::Fold::Max, op.input(0), op.output(), op.threads());
    } else if (op.has_output(0)) {
      compute::max_pool(slide, input, samples(op.output()), op.threads());
    }
    if (!op.has_output(1)) return;
    const compute::WindowAxis& along = slide.back();
    const int64_t cost = 16 * checked_multiply(along.output, max_rows(slide));
    parallel_for(op.threads(), op.output(1).size() / along.output, cost, [&](int64_t begin, int64_t end) {
      const Scratch<compute::WindowRow> rows(max_rows(slide));
      auto* next = op.output(1).mutable_data<int64_t>() + begin * along.output;
      Progress progress;
      for (int64_t row = begin; row < end; ++row) {
        const auto found = rows.span().first(find_rows(slide, input.strides(), row, rows.data()));
        dispatch<kNativeFloats | kBytes>(input.type(), [&]<class T>() {
          for (int64_t at = 0; at < along.output; ++at) {
            progress.add(std::ssize(found) * along.kernel);
            const int64_t offset = find_greatest(input.data<T>(), found, along, at);
            *next++ = column_major_ && offset >= 0 ? in_column_major(offset, slide) : offset;
          }
        });
      }
    });
  }

 private:
  bool column_major_;
};

class AveragePool final : public Pool {
 public:
  AveragePool(NodeInfo& node, ops::Layout layout) : Pool(node, layout), divisor_(read_divisor(node)) {}

  void execute(Execution& op) const override {
    const compute::Window slide = window(op);
    if (is_global(slide)) return average(op.input(0), op.output(), op.threads());
    compute::sum_pool(slide, divisor_, samples(op.input(0)), samples(op.output()), op.threads());
  }

 private:
  /// Whether the taps by which a window exceeds the padded input count goes by the opset, as in ONNX Runtime.
  compute::Divisor read_divisor(NodeInfo& node) const {
    using enum compute::Divisor;
    if (!node.flag("count_include_pad")) return TapsInInput;
    return node.opset() < (rounds_up() ? 10 : 19) ? AllTaps : TapsInPaddedInput;
  }

  compute::Divisor divisor_;
};

double read_norm(NodeInfo& node) {
  const double p = node.opset() < 2 ? node.number("p", 2) : static_cast<double>(node.integer("p", 2));
  if (!(p > 0)) invalid_graph("attribute 'p' is {}, which is not a norm. Give a positive number.", p);
  return p;
}

template <class T>
T power_of_size(T x, T exponent) {
  if (exponent == 1) return std::abs(x);
  if (exponent == 2) return x * x;
  return exponent == T{0.5} ? std::sqrt(x) : std::pow(std::abs(x), exponent);
}

template <class T>
void raise_all(const T* from, double exponent, std::span<T> to, const Threads& threads) {
  parallel_for(threads, std::ssize(to), 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) to[i] = power_of_size(from[i], static_cast<T>(exponent));
  });
}

class LpPool final : public Pool {
 public:
  explicit LpPool(NodeInfo& node) : Pool(node, ops::Layout::ChannelsFirst), p_(read_norm(node)) {}

  void execute(Execution& op) const override {
    const Tensor input = samples(op.input(0));
    dispatch<kNativeFloats>(input.type(), [&]<class T>() {
      const Scratch<T> powers(input.size());
      raise_all(input.data<T>(), p_, powers.span(), op.threads());
      compute::sum_pool(window(op), compute::Divisor::One, Tensor(input.type(), input.shape(), powers.data()),
                        samples(op.output()), op.threads());
      raise_all(op.output().data<T>(), 1 / p_, op.output().mutable_span<T>(), op.threads());
    });
  }

 private:
  double p_;
};

class GlobalPool : public Kernel {
 public:
  GlobalPool() : Kernel({.computes_in_float32 = true}) {}

  void infer(Inference& op) const override {
    const Fact& input = op.input(0);
    if (input.rank() < 2) expect_image(op, 0);
    op.set_output(0, input.type, input.dims.slice(0, 2) + Dims::filled(input.rank() - 2, 1));
  }
};

class GlobalMaxPool final : public GlobalPool {
 public:
  void execute(Execution& op) const override {
    compute::reduce(compute::Fold::Max, op.input(0), op.output(), op.threads());
  }
};

class GlobalAveragePool final : public GlobalPool {
 public:
  void execute(Execution& op) const override { average(op.input(0), op.output(), op.threads()); }
};

class GlobalLpPool final : public GlobalPool {
 public:
  explicit GlobalLpPool(NodeInfo& node) : p_(read_norm(node)) {}

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const auto root = [&](double sum) { return power_of_size(sum, 1 / p_); };
    if (p_ == 2) return finish_sums(compute::Fold::SquareSum, input, op.output(), op.threads(), root);
    dispatch<kNativeFloats>(input.type(), [&]<class T>() {
      const Scratch<T> powers(input.size());
      raise_all(input.data<T>(), p_, powers.span(), op.threads());
      finish_sums(compute::Fold::Sum, Tensor(input.type(), input.shape(), powers.data()), op.output(), op.threads(),
                  root);
    });
  }

 private:
  double p_;
};

}  // namespace

void add_pool_operators(Registry& registry) {
  using enum ops::Layout;
  registry.add("MaxPool", since(1), {kFloats | kBytes}, make<MaxPool, ChannelsFirst>, 2).is(Selects | Windowed);
  registry.add("AveragePool", since(1), {kFloats}, make<AveragePool, ChannelsFirst>).is(Windowed);
  registry.add("LpPool", since(1), {kFloats}, make<LpPool>).is(Windowed);
  registry.add("GlobalMaxPool", since(1), {kFloats}, make<GlobalMaxPool>).is(Selects | Windowed);
  registry.add("GlobalAveragePool", since(1), {kFloats}, make<GlobalAveragePool>).is(Windowed);
  registry.add("GlobalLpPool", since(1), {kFloats}, make<GlobalLpPool>).is(Windowed);
  registry.add(ops::kChannelsLastMaxPool, {kFloats | kBytes}, make<MaxPool, ChannelsLast>).is(Windowed);
  registry.add(ops::kChannelsLastAveragePool, {kFloats}, make<AveragePool, ChannelsLast>).is(Windowed);
}

}  // namespace ortolan::impl::cpu
