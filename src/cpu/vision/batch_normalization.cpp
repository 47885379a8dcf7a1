// BatchNormalization and LRN.

#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/vectorized.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int64_t kShortRun = 16;

/// A contiguous tensor seen as [samples, features, inner].
struct Features {
  int64_t samples, count, inner;
};

/// y = (x - mean) * factor + bias for the samples `begin` to `end`-1, with parameters for each of a sample's elements.
template <class T>
void standardize_samples(const T* x, int64_t begin, int64_t end, int64_t size, const T* parameters, T* y) {
  compute::vectorized([=] {
    for (int64_t first = begin * size; first < end * size; first += size) {
      ORTOLAN_INDEPENDENT
      for (int64_t i = 0; i < size; ++i)
        y[first + i] = (x[first + i] - parameters[i]) * parameters[size + i] + parameters[2 * size + i];
    }
  });
}

/// The same for the runs `begin` to `end`-1, with parameters for each feature.
template <class T>
void standardize_runs(const T* x, int64_t begin, int64_t end, Features features, const T* parameters, T* y) {
  compute::vectorized([=] {
    for (int64_t run = begin, feature = begin % features.count; run < end; ++run) {
      const T mean = parameters[feature];
      const T factor = parameters[features.count + feature];
      const T bias = parameters[2 * features.count + feature];
      ORTOLAN_INDEPENDENT
#pragma GCC unroll 2
      for (int64_t i = run * features.inner; i < (run + 1) * features.inner; ++i) y[i] = (x[i] - mean) * factor + bias;
      if (++feature == features.count) feature = 0;
    }
  });
}

class BatchNormalization final : public Kernel {
 public:
  explicit BatchNormalization(NodeInfo& node)
      : Kernel({.overwrites = {0}, .computes_in_float32 = true}),
        epsilon_(node.number("epsilon", 1e-5F)),
        momentum_(node.number("momentum", 0.9F)),
        spatial_(node.flag("spatial", true)),
        training_(node.opset() >= 14 ? node.flag("training_mode") : has_statistics(node)) {
    node.ignore("is_test");
    if (!training_ && has_statistics(node)) {
      invalid_graph("it has {} outputs, but gives statistics only in training. Set 'training_mode', or remove them.",
                    node.output_count());
    }
  }

  void infer(Inference& op) const override {
    const Dims& input = op.input(0).dims;
    if (input.empty()) op.expect_rank(0, 2, "[batch, channels, spatial...]");
    const Dims features = input.size() == 1 ? Dims{1} : input.slice(1, spatial_ ? 2 : input.size());
    op.set_output(0, op.input(0).type, input);
    for (size_t i = 1; i < 5; ++i) {
      op.expect_dims(i, features);
      // Rules combine constant statistics, also where the number of channels is still open.
      op.expect_dims(i, op.input(1).dims);
      op.set_output(i, op.input(3).type, features);
    }
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const int64_t count = op.input(1).size();
    const Features features{input.dim(0), count, input.size() > 0 ? input.size() / input.dim(0) / count : 0};
    // Scale, bias, mean and variance, and then the mean and variance of this batch.
    const Scratch<double> scratch(6 * count);
    const auto row = [&](int64_t index) { return scratch.data() + index * count; };
    const auto as_tensor = [&](int64_t index) { return Tensor(ElementType::Float64, op.input(1).shape(), row(index)); };
    for (int64_t i = 0; i < 4; ++i) compute::convert(op.input(i + 1), as_tensor(i), single_thread());
    const int64_t statistics = training_ ? 4 : 2;
    dispatch<kNativeFloats>(input.type(), [&]<class T>() {
      if (training_) measure(input.data<T>(), features, row(4), row(5), op.threads());
      if (op.has_output(0)) normalize<T>(op, features, row(0), row(1), row(statistics), row(statistics + 1));
    });
    if (!training_) return;
    for (int64_t i = 0; i < 2 * count; ++i) row(2)[i] = row(2)[i] * momentum_ + row(4)[i] * (1 - momentum_);
    for (int64_t i = 1; i < 5; ++i) {
      if (op.has_output(i)) compute::convert(as_tensor(i + 1), op.output(i), single_thread());
    }
  }

 private:
  static bool has_statistics(const NodeInfo& node) {
    return node.has_output(1) || node.has_output(2) || node.has_output(3) || node.has_output(4);
  }

  template <class T>
  static void measure(const T* input, Features features, double* means, double* variances, const Threads& threads) {
    const int64_t population = features.samples * features.inner;
    parallel_for(threads, features.count, 8 * population, [&](int64_t begin, int64_t end) {
      for (int64_t feature = begin; feature < end; ++feature) {
        const auto mean_of = [&](auto term) {
          double sum = 0;
          Progress progress;
          for (int64_t sample = 0; sample < features.samples; ++sample) {
            progress.add(features.inner + 4);
            const T* run = input + (sample * features.count + feature) * features.inner;
            for (int64_t i = 0; i < features.inner; ++i) sum += term(run[i]);
          }
          return sum / static_cast<double>(population);
        };
        const double mean = means[feature] = mean_of([](double x) { return x; });
        variances[feature] = mean_of([=](double x) { return (x - mean) * (x - mean); });
      }
    });
  }

  template <class T>
  void normalize(const Execution& op, Features features, const double* scales, const double* biases,
                 const double* means, const double* variances) const {
    const auto [samples, count, inner] = features;
    const Scratch<T> parameters(3 * count);
    compute::vectorized([=, to = parameters.data(), size = count, epsilon = epsilon_] {
      ORTOLAN_INDEPENDENT
      for (int64_t i = 0; i < size; ++i) {
        to[i] = static_cast<T>(means[i]);
        to[size + i] = static_cast<T>(scales[i] / std::sqrt(variances[i] + epsilon));
        to[2 * size + i] = static_cast<T>(biases[i]);
      }
    });
    const T* const x = op.input(0).data<T>();
    T* const y = op.output().mutable_data<T>();
    if (inner != 1 && (inner >= kShortRun || samples <= 2)) {
      return parallel_for(op.threads(), inner > 0 ? samples * count : 0, inner + 2, [&](int64_t begin, int64_t end) {
        standardize_runs(x, begin, end, features, parameters.data(), y);
      });
    }
    const int64_t size = count * inner;
    const Scratch<T> spread(inner == 1 ? 0 : 3 * size);
    for (int64_t i = 0; i * inner < spread.size(); ++i) std::fill_n(&spread[i * inner], inner, parameters[i]);
    parallel_for(op.threads(), samples, size,
                 [&, each = inner == 1 ? parameters.data() : spread.data()](int64_t begin, int64_t end) {
                   standardize_samples(x, begin, end, size, each, y);
                 });
  }

  double epsilon_, momentum_;
  bool spatial_, training_;
};

class LocalResponseNormalization final : public Kernel {
 public:
  explicit LocalResponseNormalization(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        size_(node.integer("size")),
        alpha_(node.number("alpha", 1e-4F)),
        beta_(node.number("beta", 0.75F)),
        bias_(node.number("bias", 1)) {
    if (size_ < 1) invalid_graph("attribute 'size' is {}. Give the number of channels to sum over.", size_);
  }

  void infer(Inference& op) const override {
    if (op.input(0).rank() < 2) op.expect_rank(0, 4, "[batch, channels, spatial...]");
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const int64_t channels = input.dim(1);
    const int64_t inner = input.size() / input.dim(0) / channels;
    parallel_for(op.threads(), input.dim(0) * channels, (16 + std::min(size_, channels)) * inner,
                 [&](int64_t begin, int64_t end) {
                   dispatch<kNativeFloats>(input.type(), [&]<class T>() {
                     for (int64_t plane = begin; plane < end; ++plane) {
                       const int64_t before = std::min(plane % channels, (size_ - 1) / 2);
                       const int64_t after = std::min(channels - 1 - plane % channels, size_ / 2);
                       normalize(input.data<T>() + plane * inner, before, after, inner,
                                 op.output().mutable_data<T>() + plane * inner);
                     }
                   });
                 });
  }

 private:
  template <class T>
  void normalize(const T* __restrict plane, int64_t before, int64_t after, int64_t inner, T* __restrict to) const {
    std::fill_n(to, inner, 0);
    Progress progress;
    for (const T* other = plane - before * inner; other <= plane + after * inner; other += inner) {
      progress.add(inner);
      for (int64_t i = 0; i < inner; ++i) to[i] += other[i] * other[i];
    }
    const T factor = static_cast<T>(alpha_) / static_cast<T>(size_);
    const T bias = bias_;
    // The usual exponent takes two square roots, which vectors have, in place of a power.
    if (beta_ == 0.75F) {
      for (int64_t i = 0; i < inner; ++i) {
        const T root = std::sqrt(bias + factor * to[i]);
        to[i] = plane[i] / (root * std::sqrt(root));
      }
    } else {
      for_each_cancellably(
          inner, 16, [&](int64_t i) { to[i] = plane[i] / std::pow(bias + factor * to[i], static_cast<T>(beta_)); });
    }
  }

  int64_t size_;
  float alpha_, beta_, bias_;
};

}  // namespace

void add_batch_normalization_operators(Registry& registry) {
  const std::initializer_list<Parameter> inputs{kFloats, kFloats, like(1), kFloats, like(3)};
  registry.add("BatchNormalization", opsets(6, 13), inputs, make<BatchNormalization>, 5);
  registry.add("BatchNormalization", since(14), inputs, make<BatchNormalization>, 3);
  registry.add("LRN", since(1), {kFloats}, make<LocalResponseNormalization>);
}

}  // namespace ortolan::impl::cpu
