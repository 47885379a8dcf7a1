#include <array>

#include "compute/convert/convert.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/linear/weights.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// A weight matrix and the optional bias that follows it among a node's inputs, applied to the last axis of input 0.
class Layer {
 public:
  Layer() = default;
  Layer(size_t weight_input, bool transposed) : input_(weight_input), weights_(transposed) {}

  Dims output_dims(const Inference& op) const {
    const bool transposed = weights_.is_transposed();
    expect_an_axis(op, 0);
    op.expect_rank(input_, 2, transposed ? "[N, K]" : "[K, N]");
    check_depths(op, 0, -1, input_, transposed ? 1 : 0);
    Dims dims = op.input(0).dims;
    dims.back() = op.input(input_).dims[transposed ? 0 : 1];
    if (op.has_input(input_ + 1)) op.expect_dims(input_ + 1, {dims.back()});
    return dims;
  }

  void prepare(Preparation& op) { weights_.prepare(op, input_, 2); }

  /// The product may point into `widened`.
  compute::Product product(const Execution& op, const Tensor& output, std::optional<Tensor>& widened) const {
    const Tensor& weight = op.input(input_);
    if (!weights_.is_packed()) widened = compute::converted(weight, ElementType::Float32, op.threads());
    compute::Product product = weights_.product(widened ? *widened : weight);
    product.epilogue = {output.mutable_data(), product.columns,
                        op.has_input(input_ + 1) ? op.input(input_ + 1).data<float>() : nullptr};
    return product;
  }

 private:
  size_t input_ = 0;
  Weights weights_;
};

/// `program(x * weight + bias, operands...)`, from the inputs in that order.
class Linear final : public Kernel {
 public:
  explicit Linear(NodeInfo& node)
      : Kernel({.strided = {0, 1, 3, 4, 5, 6, 7, 8, 9}}),
        layer_(1, node.flag("transposed")),
        program_(ops::read_program(node)) {
    if (std::max(node.input_count(), kFirstOperand) != kFirstOperand + operand_count()) {
      internal_error("a Linear's inputs do not match its program");
    }
  }

  void infer(Inference& op) const override {
    const Dims dims = layer_.output_dims(op);
    for (size_t i = kFirstOperand; i < op.input_count(); ++i) expect_broadcast_to(op, i, dims);
    op.set_output(0, ElementType::Float32, dims);
  }

  void prepare(Preparation& op) override { layer_.prepare(op); }

  void execute(Execution& op) const override {
    compute::EpilogueOperands operands(op.output().shape(), op.threads());
    for (size_t i = kFirstOperand; i < op.input_count(); ++i) operands.add(op.input(i));
    std::optional<Tensor> widened;
    compute::Product product = layer_.product(op, op.output(), widened);
    product.epilogue.program = &program_;
    product.epilogue.operands = operands.list();
    multiply_last_axis(op.input(0), std::span(&product, 1), op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(-1); }

 private:
  static constexpr size_t kFirstOperand = 3;

  size_t operand_count() const { return program_.operand_count - 1; }

  Layer layer_;
  compute::Program program_;
};

constexpr int kMostMerged = 4;

/// `x * weight + bias` for several pairs of them, with an output for each, as one parallel job.
class MergedLinear final : public Kernel {
 public:
  explicit MergedLinear(NodeInfo& node) : Kernel({.strided = {0, 1, 3, 5, 7}}), count_(node.output_count()) {
    for (size_t i = 0; i < count_; ++i) {
      if (!node.has_input(1 + 2 * i)) internal_error("a MergedLinear has an output without a weight");
      layers_[i] = Layer(1 + 2 * i, node.flag("transposed"));
    }
  }

  void infer(Inference& op) const override {
    for (size_t i = 0; i < count_; ++i) op.set_output(i, ElementType::Float32, layers_[i].output_dims(op));
  }

  void prepare(Preparation& op) override {
    for (size_t i = 0; i < count_; ++i) layers_[i].prepare(op);
  }

  void execute(Execution& op) const override {
    std::array<std::optional<Tensor>, kMostMerged> widened;
    std::array<compute::Product, kMostMerged> products;
    size_t wanted = 0;
    for (size_t i = 0; i < count_; ++i) {
      if (op.has_output(i)) products[wanted++] = layers_[i].product(op, op.output(i), widened[i]);
    }
    multiply_last_axis(op.input(0), std::span(products).first(wanted), op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override {
    int64_t size = 0;
    for (size_t i = 0; i < count_; ++i) size += op.has_output(i) ? op.output(i).size() : 0;
    return size * op.input(0).dim(-1);
  }

 private:
  size_t count_;
  std::array<Layer, kMostMerged> layers_;
};

}  // namespace

void add_linear_operators(Registry& registry) {
  constexpr TypeSet kWeight = kFloat32 | kHalfFloats;
  constexpr Parameter kBias = optional(kFloat32);
  registry.add(kFusedDomain, "Linear", since(0), {kFloat32, kWeight, kBias, repeated(kFloat32)}, make<Linear>)
      .is(KeepsFinite | SumsProducts | TakesEpilogue);
  registry.add(kFusedDomain, "MergedLinear", since(0),
               {kFloat32, kWeight, kBias, optional(kWeight), kBias, optional(kWeight), kBias, optional(kWeight), kBias},
               make<MergedLinear>, kMostMerged);
}

}  // namespace ortolan::impl::cpu
