#include <algorithm>
#include <array>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/gaussian.h"
#include "cpu/generate/random_source.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// The `dtype` attribute, if there is one.
std::optional<ElementType> read_type(NodeInfo& node, TypeSet allowed) {
  if (!node.has("dtype")) return std::nullopt;
  const ElementType type = node.element_type("dtype");
  if (!allowed.contains(type)) invalid_graph("dtype is {}. It must be one of: {}.", type, allowed);
  return type;
}

/// Noise whose shape is an attribute, or that of input 0.
class NoiseKernel : public Kernel {
 public:
  void infer(Inference& op) const final {
    if (!op.has_input(0)) return op.set_output(0, type_.value_or(ElementType::Float32), Dims(shape_));
    const ElementType type = type_.value_or(op.input(0).type);
    if (!kFloats.contains(type)) {
      invalid_graph("input '{}' has type {}, which noise cannot have. Set dtype to one of: {}.", op.input_name(0), type,
                    kFloats);
    }
    op.set_output(0, type, op.input(0).dims);
  }

 protected:
  explicit NoiseKernel(NodeInfo& node)
      : Kernel({.strided = {0}, .shape_only = {0}, .computes_in_float32 = true, .random = true}),
        source_(node),
        type_(read_type(node, kFloats)) {
    if (node.has_input(0)) return;
    shape_ = Shape(node.integers("shape"));
    if (!node.has("shape") || std::ranges::any_of(shape_, [](int64_t size) { return size < 0; })) {
      invalid_graph("attribute 'shape' is missing or has a negative size. Give sizes of 0 or more.");
    }
  }

  RandomNumbers next_call() const { return source_.next_call(); }

 private:
  RandomSource source_;
  std::optional<ElementType> type_;
  Shape shape_;
};

class RandomUniform final : public NoiseKernel {
 public:
  explicit RandomUniform(NodeInfo& node)
      : NoiseKernel(node), low_(node.number("low", 0)), high_(node.number("high", 1)) {}

  void execute(Execution& op) const override {
    const RandomNumbers random = next_call();
    dispatch<kNativeFloats>(op.output().type(), [&]<class T>() {
      parallel_for(op.threads(), op.output().size(), 8, [&](int64_t begin, int64_t end) {
        T* to = op.output().mutable_data<T>();
        for (int64_t i = begin; i < end; ++i) to[i] = static_cast<T>(low_ + (high_ - low_) * random.uniform<T>(i));
      });
    });
  }

 private:
  double low_;
  double high_;
};

class RandomNormal final : public NoiseKernel {
 public:
  explicit RandomNormal(NodeInfo& node)
      : NoiseKernel(node), mean_(node.number("mean", 0)), scale_(node.number("scale", 1)) {}

  void execute(Execution& op) const override {
    const RandomNumbers random = next_call();
    dispatch<kNativeFloats>(op.output().type(), [&]<class T>() {
      const std::span<T> output = op.output().mutable_span<T>();
      parallel_for(op.threads(), ceil_div(std::ssize(output), kBlock), 16 * kBlock, [&](int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) fill_block(random, block * kBlock, output);
      });
    });
  }

 private:
  static constexpr int64_t kBlock = 512;

  template <class T>
  void fill_block(RandomNumbers random, int64_t start, std::span<T> output) const {
    const int64_t count = std::min(kBlock, std::ssize(output) - start);
    const int64_t pairs = ceil_div(count, 2);
    std::array<T, kBlock> numbers;
    for (int64_t i = 0; i < pairs; ++i) {
      // Drawn in float64, which comes nearer to 0 and so reaches further into the tails.
      numbers[i] = static_cast<T>(1 - random.uniform<double>(start + 2 * i));
      numbers[pairs + i] = random.uniform<T>(start + 2 * i + 1);
    }
    compute::make_gaussian(numbers.data(), numbers.data() + pairs, pairs);
    for (int64_t i = 0; i < count; ++i) output[start + i] = mean_ + scale_ * numbers[i];
  }

  float mean_;
  float scale_;
};

class Bernoulli final : public Kernel {
 public:
  explicit Bernoulli(NodeInfo& node)
      : Kernel({.computes_in_float32 = true, .random = true}),
        source_(node),
        type_(read_type(node, kNumbers | kBool)) {}

  void infer(Inference& op) const override { op.set_output(0, type_.value_or(op.input(0).type), op.input(0).dims); }

  void execute(Execution& op) const override {
    const RandomNumbers random = source_.next_call();
    const Tensor& chances = op.input(0);
    const Scratch<bool> draws(chances.size());
    dispatch<kNativeFloats>(chances.type(), [&]<class T>() {
      parallel_for(op.threads(), draws.size(), 8, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) draws[i] = random.uniform<double>(i) < chances.data<T>()[i];
      });
    });
    compute::convert(Tensor(ElementType::Bool, chances.shape(), draws.data()), op.output(), op.threads());
  }

 private:
  RandomSource source_;
  std::optional<ElementType> type_;
};

class Multinomial final : public Kernel {
 public:
  explicit Multinomial(NodeInfo& node)
      : Kernel({.strided = {0}, .random = true}),
        source_(node),
        type_(read_type(node, kIndices).value_or(ElementType::Int32)),
        samples_(node.integer("sample_size", 1)) {
    if (samples_ < 0) invalid_graph("sample_size is {}. It must be 0 or more.", samples_);
  }

  void infer(Inference& op) const override {
    op.expect_rank(0, 2, "[batch, classes]");
    op.set_output(0, type_, {op.input(0).dims[0], samples_});
  }

  void execute(Execution& op) const override {
    const RandomNumbers random = source_.next_call();
    const Tensor& logits = op.input(0);
    const Scratch<int64_t> classes(op.output().size());
    const Scratch<double> sums(logits.dim(1));
    Progress progress;
    for (int64_t row = 0; row < logits.dim(0); ++row) {
      progress.add(16 * sums.size() + 64);
      compute::convert(logits.selected(0, row), Tensor(ElementType::Float64, {sums.size()}, sums.data()), op.threads());
      const double total = accumulate_weights(sums.span());
      if (!(total > 0)) {
        invalid_argument("row {} of '{}' gives no class a chance. Give at least one logit above -inf, and no NaN.", row,
                         op.input_name(0));
      }
      for (int64_t i = row * samples_; i < (row + 1) * samples_; ++i) {
        progress.add(64);
        classes[i] = std::ranges::upper_bound(sums, random.uniform<double>(i) * total) - sums.begin();
      }
    }
    compute::convert(Tensor(ElementType::Int64, op.output().shape(), classes.data()), op.output(), op.threads());
  }

 private:
  /// Turns logits into the running sums of their weights, and gives the last.
  static double accumulate_weights(std::span<double> logits) {
    const double highest = logits.empty() ? 0 : std::ranges::max(logits);
    if (highest == -std::numeric_limits<double>::infinity()) return 0;
    double sum = 0;
    Progress progress;
    for (double& logit : logits) {
      progress.add(16);
      sum += logit == highest ? 1 : std::exp(logit - highest);
      logit = sum;
    }
    return sum;
  }

  RandomSource source_;
  ElementType type_;
  int64_t samples_;
};

}  // namespace

void add_random_operators(Registry& registry) {
  registry.add("RandomUniform", since(1), {}, make<RandomUniform>);
  registry.add("RandomUniformLike", since(1), {kAllTypes}, make<RandomUniform>);
  registry.add("RandomNormal", since(1), {}, make<RandomNormal>);
  registry.add("RandomNormalLike", since(1), {kAllTypes}, make<RandomNormal>);
  registry.add("Bernoulli", since(15), {kFloats}, make<Bernoulli>);
  registry.add("Multinomial", since(7), {kFloats}, make<Multinomial>);
}

}  // namespace ortolan::impl::cpu
