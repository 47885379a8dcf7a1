// The kernel of `ops::Linear`, and of com.microsoft's MatMulNBits, which is one such layer.

#include <algorithm>
#include <array>
#include <vector>

#include "compute/copy/copy.h"
#include "cpu/linear/block_format.h"
#include "cpu/linear/int8_format.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/linear/weights.h"
#include "cpu/microsoft/block_attributes.h"
#include "ops/program.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using namespace ops::layer;

class FloatFormat final : public WeightFormat {
 public:
  FloatFormat(NodeInfo& node, const LayerInputs& inputs, bool transposed)
      : WeightFormat(inputs, transposed), weights_(transposed, node.integer(ops::kIntegerBits, 0)) {}

  void prepare(Preparation& op) override { weights_.prepare(op, at[Weight], 2); }

  void describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const override {
    product.matrix = weights_.product(op.input(at[Weight])).matrix;
    use();
  }

 private:
  Weights weights_;
};

std::unique_ptr<WeightFormat> make_format(NodeInfo& node, const ops::Linear& linear, const LayerInputs& inputs) {
  if (linear.format == ops::Linear::kFloat) return std::make_unique<FloatFormat>(node, inputs, linear.transposed);
  if (linear.format == ops::Linear::kInt8) return std::make_unique<Int8Format>(inputs, linear.transposed);
  if (linear.format == ops::Linear::kBlocks) {
    return std::make_unique<BlockFormat>(node, inputs, node.read_whole().input(inputs[Weight])->fact.dim(0).value());
  }
  internal_error("a Linear has an unknown format");
}

class Linear : public Kernel {
 public:
  using Layers = std::vector<std::unique_ptr<WeightFormat>>;

  /// The program's operands are the inputs from `first_operand` on.
  Linear(Layers layers, compute::Program program, size_t first_operand)
      : Kernel(traits_for(first_operand)),
        layers_(std::move(layers)),
        program_(std::move(program)),
        first_operand_(first_operand) {}

  void infer(Inference& op) const override {
    expect_an_axis(op, X);
    Dims dims = op.input(X).dims;
    for (size_t i = 0; i < layers_.size(); ++i) {
      dims.back() = layers_[i]->columns(op);
      layers_[i]->infer(op, i, dims, dims.back());
    }
    for (size_t i = first_operand_; i < op.input_count(); ++i) expect_broadcast_to(op, i, dims);
  }

  void prepare(Preparation& op) override {
    for (const auto& layer : layers_) layer->prepare(op);
  }

  void execute(Execution& op) const override {
    compute::EpilogueOperands operands(op.output().shape(), op.threads());
    if (layers_.size() > 1 && program_.operand_count > 1) operands.add(op.output(0));
    for (size_t i = first_operand_; i < op.input_count(); ++i) operands.add(op.input(i));
    std::array<compute::Product, ops::Linear::kMostLayers> products;
    for (size_t i = 0; i < layers_.size(); ++i) products[i] = layers_[i]->start_product(op, op.output(i));
    products[layers_.size() - 1].epilogue.program = &program_;
    products[layers_.size() - 1].epilogue.operands = operands.list();
    multiply(op, std::span(products).first(layers_.size()), 0);
  }

  int64_t multiply_adds(const Execution& op) const override {
    int64_t size = 0;
    for (size_t i = 0; i < layers_.size(); ++i) size += op.output(i).size();
    return size * op.input(X).dim(-1);
  }

 private:
  static Traits traits_for(size_t first_operand) {
    InputSet strided = InputSet::from(first_operand);
    strided.insert(X);
    return {.strided = strided, .computes_in_float32 = true};
  }

  /// Has the layers from `first` on complete their products, and then runs them all as one job.
  void multiply(const Execution& op, std::span<compute::Product> products, size_t first) const {
    if (first == layers_.size()) {
      return multiply_last_axis(op.input(X), products, op.threads(), layers_[0]->x_zero_point(op));
    }
    layers_[first]->describe(op, products[first], [&] { multiply(op, products, first + 1); });
  }

  Layers layers_;
  compute::Program program_;
  size_t first_operand_;
};

std::unique_ptr<Kernel> make_linear(NodeInfo& node) {
  const auto linear = ops::read<ops::Linear>(node);
  compute::Program program = ops::read_program(node);
  const bool is_merged = node.output_count() > 1;
  const size_t first_operand = node.input_count() - (is_merged ? 0 : program.operand_count - 1);
  Linear::Layers layers;
  for (size_t i = 0; i < node.output_count(); ++i) {
    layers.push_back(make_format(node, linear, {i, is_merged ? linear.layer_inputs : first_operand - 1}));
  }
  return std::make_unique<Linear>(std::move(layers), std::move(program), first_operand);
}

class MatMulNBits final : public Linear {
 public:
  explicit MatMulNBits(NodeInfo& node) : Linear(only_layer(node), {}, node.input_count()) {
    checked_block_size(node.integer("block_size"));
  }

  /// Empty weights stand for a projection that is left out.
  void execute(Execution& op) const override {
    const LayerInputs at(kMatMulNBitsOrder);
    if (op.input(at[Weight]).size() > 0) return Linear::execute(op);
    if (op.has_input(at[Bias])) return compute::copy(op.input(at[Bias]), op.output(), op.threads());
    compute::fill_zero(op.output(), op.threads());
  }

 private:
  static Layers only_layer(NodeInfo& node) {
    Layers layers;
    layers.push_back(std::make_unique<BlockFormat>(node, LayerInputs(kMatMulNBitsOrder), read_at_least(node, "N", 1)));
    return layers;
  }
};

}  // namespace

void add_linear_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  constexpr TypeSet kCodes = ElementType::UInt8;
  registry.add(ops::Linear::kName, {kTypes | compute::kBytes, kAnyInputs}, make_linear, ops::Linear::kMostLayers)
      .is(SumsProducts | KeepsFinite | TakesEpilogue);
  registry
      .add(kMicrosoftDomain, "MatMulNBits", since(1),
           {kTypes, kCodes, like(0), optional(kCodes | kTypes), optional(TypeSet(ElementType::Int32)),
            optional(like(0))},
           make<MatMulNBits>)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
