#include <algorithm>
#include <array>
#include <vector>

#include "compute/copy/copy.h"
#include "compute/matrix/matrix.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/linear/weights.h"
#include "cpu/microsoft/block_attributes.h"
#include "cpu/microsoft/column_packer.h"
#include "ops/program.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { A, Codes, Scales, ZeroPoints, BlockOf, Bias, FirstOperand };

compute::BlockWeights read_sizes(NodeInfo& node, int64_t columns) {
  const compute::BlockWeights sizes{.depth = read_at_least(node, "K", 1),
                                    .columns = columns,
                                    .bits = read_bits(node),
                                    .block_size = read_at_least(node, "block_size", 1),
                                    .may_round = allows_int8_activations(node)};
  checked_multiply(checked_add(sizes.depth, sizes.block_size), sizes.columns);
  if (const int64_t layout = node.integer("weight_prepacked", 0); layout != 0) {
    fail(ErrorCode::NotImplemented, "attribute 'weight_prepacked' is {}, a layout for GPUs. Export for the CPU.",
         layout);
  }
  return sizes;
}

/// One product of input `A`. Its own inputs, `Codes` to `Bias`, lie `offset` places further on.
class Layer {
 public:
  template <class T>
  using PerInput = std::array<T, ZeroPoints + 1>;

  Layer(NodeInfo& node, int64_t columns, size_t offset = 0) : sizes_(read_sizes(node, columns)), offset_(offset) {}

  Dims output_dims(const Inference& op) const {
    expect_an_axis(op, A);
    Dims dims = op.input(A).dims;
    if (known_different(dims.back(), sizes_.depth)) {
      invalid_argument("'{}' has shape {}, but the weights take {} features. Make its last size equal attribute 'K'.",
                       op.input_name(A), dims, sizes_.depth);
    }
    dims.back() = sizes_.columns;
    if (known_less(0, op.input(at(Codes)).size())) check_weights(op);
    if (op.has_input(at(Bias))) op.expect_dims(at(Bias), {sizes_.columns});
    return dims;
  }

  void prepare(Preparation& op) {
    for (const Input input : {Codes, Scales, ZeroPoints}) {
      const Constant* constant = op.constant(at(input));
      // A wrong size is for the shape rule to report.
      if (constant == nullptr || constant->size() != sizes_.columns * run(input, constant->type())) continue;
      packed_[input] = op.pack(at(input), std::make_shared<ColumnPacker>(packer(input, constant->type())));
    }
  }

  /// Inputs that are not constants are packed into `packed_now`.
  compute::Product product(const Execution& op, float* c, PerInput<Buffer>& packed_now) const {
    return {weights(op, packed_now),
            sizes_.columns,
            {c, sizes_.columns, op.has_input(at(Bias)) ? op.input(at(Bias)).data<float>() : nullptr}};
  }

  int64_t columns() const { return sizes_.columns; }
  int64_t multiply_adds(const Execution& op) const { return op.input(A).size() * sizes_.columns; }

 private:
  size_t at(Input input) const { return input + offset_; }

  /// How many elements the input has for each column.
  int64_t run(Input input, ElementType type) const {
    if (input == Codes) return sizes_.stored_codes().column_bytes;
    return type == ElementType::UInt8 ? sizes_.stored_zero_codes().column_bytes : sizes_.blocks();
  }

  ColumnPacker packer(Input input, ElementType type) const { return {type, sizes_.columns, run(input, type)}; }

  void check_weights(const Inference& op) const {
    for (const Input input : {Codes, Scales, ZeroPoints}) {
      if (!op.has_input(at(input))) continue;
      const Fact& fact = op.input(at(input));
      if (!known_different(fact.size(), sizes_.columns * run(input, fact.type))) continue;
      invalid_argument(
          "'{}' has shape {}, but {} x {} weights of {} bits in blocks of {} need {} elements for each of {} columns. "
          "Quantize the model again.",
          op.input_name(at(input)), fact.dims, sizes_.depth, sizes_.columns, sizes_.bits, sizes_.block_size,
          run(input, fact.type), sizes_.columns);
    }
    if (op.has_input(at(BlockOf))) check_block_numbers(op);
  }

  void check_block_numbers(const Inference& op) const {
    if (!known_equal(op.input(at(BlockOf)).dims, {sizes_.blocks() * sizes_.block_size})) {
      op.expect_dims(at(BlockOf), {sizes_.depth});
    }
    const Tensor* numbers = op.contents(at(BlockOf));
    for (int64_t k = 0; numbers != nullptr && k < sizes_.depth; ++k) {
      const int32_t block = numbers->data<int32_t>()[k * numbers->stride(0)];
      if (block >= 0 && block < sizes_.blocks()) continue;
      invalid_argument("'{}' names block {} at position {}, but the blocks are 0..{}. Quantize the model again.",
                       op.input_name(at(BlockOf)), block, k, sizes_.blocks() - 1);
    }
  }

  compute::BlockWeights weights(const Execution& op, PerInput<Buffer>& packed_now) const {
    const auto packed = [&](Input input) -> const Buffer& {
      if (packed_[input]) return *packed_[input];
      return packed_now[input] = packer(input, op.input(at(input)).type()).pack(op.input(at(input)).data());
    };
    compute::BlockWeights weights = sizes_;
    weights.codes = packed(Codes).as<uint32_t>();
    weights.scales = compute::Panels::of(packed(Scales));
    if (op.has_input(at(ZeroPoints)) && op.input(at(ZeroPoints)).type() == ElementType::UInt8) {
      weights.zero_codes = packed(ZeroPoints).as<uint32_t>();
    } else if (op.has_input(at(ZeroPoints))) {
      weights.zero_points = compute::Panels::of(packed(ZeroPoints));
    }
    if (op.has_input(at(BlockOf))) weights.block_of = op.input(at(BlockOf)).data<int32_t>();
    return weights;
  }

  compute::BlockWeights sizes_;
  size_t offset_;
  PerInput<std::shared_ptr<const Buffer>> packed_;
};

/// Also the fused BlockLinear, which has blocks of any size, and passes the product through a program whose further
/// operands follow the bias.
class MatMulNBits final : public Kernel {
 public:
  MatMulNBits(NodeInfo& node, bool fused)
      : Kernel({.strided = {6, 7, 8, 9, 10, 11, 12}, .computes_in_float32 = true}),
        layer_(node, read_at_least(node, "N", 1)),
        program_(fused ? ops::read_program(node) : compute::Program()) {
    if (!fused) checked_block_size(node.integer("block_size"));
  }

  void infer(Inference& op) const override {
    const Dims dims = layer_.output_dims(op);
    for (size_t i = FirstOperand; i < op.input_count(); ++i) expect_broadcast_to(op, i, dims);
    op.set_output(0, op.input(A).type, dims);
  }

  void prepare(Preparation& op) override { layer_.prepare(op); }

  void execute(Execution& op) const override {
    const Tensor& y = op.output();
    // Empty weights stand for a projection that is left out.
    if (op.input(Codes).size() == 0) {
      return op.has_input(Bias) ? compute::copy(op.input(Bias), y, op.threads()) : compute::fill_zero(y, op.threads());
    }
    compute::EpilogueOperands operands(y.shape(), op.threads());
    for (size_t i = FirstOperand; i < op.input_count(); ++i) operands.add(op.input(i));
    Layer::PerInput<Buffer> packed_now;
    compute::Product product = layer_.product(op, y.mutable_data<float>(), packed_now);
    product.epilogue.program = &program_;
    product.epilogue.operands = operands.list();
    multiply_last_axis(op.input(A), std::span(&product, 1), op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override { return layer_.multiply_adds(op); }

 private:
  Layer layer_;
  compute::Program program_;
};

/// Several products of one input with constant weights, each with an output. A program takes the last product as its
/// operand 0, and the first, of the same width, as its operand 1.
class MergedBlockLinear final : public Kernel {
 public:
  explicit MergedBlockLinear(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}), program_(ops::read_program(node)) {
    for (const int64_t columns : node.integers("N")) layers_.emplace_back(node, columns, layers_.size() * Bias);
  }

  void infer(Inference& op) const override {
    for (size_t i = 0; i < layers_.size(); ++i) op.set_output(i, ElementType::Float32, layers_[i].output_dims(op));
  }

  void prepare(Preparation& op) override {
    for (Layer& layer : layers_) layer.prepare(op);
  }

  void execute(Execution& op) const override {
    Layer::PerInput<Buffer> unused;
    std::array<compute::Product, 3> products;
    for (size_t i = 0; i < layers_.size(); ++i)
      products[i] = layers_[i].product(op, op.output(i).mutable_data<float>(), unused);
    const compute::EpilogueOperand first{products[0].epilogue.at(0, 0), layers_[0].columns(), 1};
    products[layers_.size() - 1].epilogue.program = &program_;
    products[layers_.size() - 1].epilogue.operands = std::span(&first, program_.operand_count - 1);
    multiply_last_axis(op.input(A), std::span(products).first(layers_.size()), op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override {
    int64_t count = 0;
    for (const Layer& layer : layers_) count += layer.multiply_adds(op);
    return count;
  }

 private:
  std::vector<Layer> layers_;
  compute::Program program_;
};

}  // namespace

void add_matmul_nbits_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  constexpr TypeSet kBytes = ElementType::UInt8;
  constexpr Parameter kZeroPoints = optional(kBytes | kTypes);
  constexpr Parameter kBlockOf = optional(TypeSet(ElementType::Int32));
  registry
      .add(kMicrosoftDomain, "MatMulNBits", since(1),
           {kTypes, kBytes, like(0), kZeroPoints, kBlockOf, optional(like(0))}, make<MatMulNBits, false>)
      .is(SumsProducts);
  registry
      .add(kFusedDomain, "BlockLinear", since(0),
           {kTypes, kBytes, kTypes, kZeroPoints, kBlockOf, optional(kTypes), repeated(kFloat32)},
           make<MatMulNBits, true>)
      .is(KeepsFinite | SumsProducts | TakesEpilogue);
  registry.add(
      kFusedDomain, "MergedBlockLinear", since(0),
      {kFloat32, kBytes, kTypes, kZeroPoints, kBlockOf, optional(kTypes), kBytes, kTypes, kZeroPoints, kBlockOf,
       optional(kTypes), optional(kBytes), optional(kTypes), kZeroPoints, kBlockOf, optional(kTypes)},
      make<MergedBlockLinear>, 3);
}

}  // namespace ortolan::impl::cpu
