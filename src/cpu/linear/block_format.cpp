#include "cpu/linear/block_format.h"

#include "cpu/microsoft/block_attributes.h"
#include "ops/panel_packer.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {

using namespace ops::layer;

BlockFormat::BlockFormat(NodeInfo& node, const LayerInputs& inputs, int64_t columns)
    : WeightFormat(inputs, true),
      sizes_{.depth = read_at_least(node, "K", 1),
             .columns = columns,
             .bits = read_bits(node),
             .block_size = read_at_least(node, "block_size", 1),
             .may_round = allows_int8_activations(node)} {
  checked_multiply(checked_multiply(checked_add(sizes_.depth, sizes_.block_size), sizes_.bits), sizes_.columns);
  if (const int64_t layout = node.integer("weight_prepacked", 0); layout != 0) {
    fail(ErrorCode::NotImplemented, "attribute 'weight_prepacked' is {}, a layout for GPUs. Export for the CPU.",
         layout);
  }
}

int64_t BlockFormat::run(Input input, ElementType type) const {
  if (input == Weight) return sizes_.stored_codes().column_bytes;
  return type == ElementType::UInt8 ? sizes_.stored_zero_codes().column_bytes : sizes_.blocks();
}

Dim BlockFormat::columns(const Inference& op) const {
  if (known_different(op.input(X).dim(-1), sizes_.depth)) {
    invalid_argument("'{}' has shape {}, but the weights take {} features. Make its last size equal attribute 'K'.",
                     op.input_name(X), op.input(X).dims, sizes_.depth);
  }
  if (!known_less(0, op.input(at[Weight]).size())) return sizes_.columns;
  for (const Input input : kParts) {
    if (!op.has_input(at[input])) continue;
    const Fact& fact = op.input(at[input]);
    if (!known_different(fact.size(), sizes_.columns * run(input, fact.type))) continue;
    invalid_argument(
        "'{}' has shape {}, but {} x {} weights of {} bits in blocks of {} need {} elements for each of {} columns. "
        "Quantize the model again.",
        op.input_name(at[input]), fact.dims, sizes_.depth, sizes_.columns, sizes_.bits, sizes_.block_size,
        run(input, fact.type), sizes_.columns);
  }
  if (op.has_input(at[BlockOf])) check_block_numbers(op);
  return sizes_.columns;
}

void BlockFormat::check_block_numbers(const Inference& op) const {
  if (!known_equal(op.input(at[BlockOf]).dims, {sizes_.blocks() * sizes_.block_size})) {
    op.expect_dims(at[BlockOf], {sizes_.depth});
  }
  const Tensor* numbers = op.contents(at[BlockOf]);
  for (int64_t k = 0; numbers != nullptr && k < sizes_.depth; ++k) {
    const int32_t block = numbers->data<int32_t>()[k * numbers->stride(0)];
    if (block >= 0 && block < sizes_.blocks()) continue;
    invalid_argument("'{}' names block {} at position {}, but the blocks are 0..{}. Quantize the model again.",
                     op.input_name(at[BlockOf]), block, k, sizes_.blocks() - 1);
  }
}

void BlockFormat::prepare(Preparation& op) {
  for (size_t i = 0; i < kParts.size(); ++i) {
    const Constant* constant = op.constant(at[kParts[i]]);
    if (constant == nullptr) continue;
    const int64_t length = run(kParts[i], constant->type());
    // A wrong size is for the shape rule to report.
    if (constant->size() != sizes_.columns * length) continue;
    packed_[i] = op.pack(at[kParts[i]], std::make_shared<ops::PanelPacker>(constant->type(), sizes_.columns, length));
  }
}

void BlockFormat::describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const {
  std::array<Buffer, kParts.size()> packed_now;
  const auto packed = [&](Input input) -> const Buffer& {
    const auto i = std::ranges::find(kParts, input) - kParts.begin();
    if (packed_[i]) return *packed_[i];
    const Tensor& stored = op.input(at[input]);
    return packed_now[i] =
               ops::PanelPacker(stored.type(), sizes_.columns, run(input, stored.type())).pack(stored.data());
  };
  auto& weights = product.matrix.emplace<compute::BlockWeights>(sizes_);
  weights.codes = packed(Weight).as<uint32_t>();
  weights.scales = compute::Panels::of(packed(WeightScale));
  if (op.has_input(at[WeightZero]) && op.input(at[WeightZero]).type() == ElementType::UInt8) {
    weights.zero_codes = packed(WeightZero).as<uint32_t>();
  } else if (op.has_input(at[WeightZero])) {
    weights.zero_points = compute::Panels::of(packed(WeightZero));
  }
  if (op.has_input(at[BlockOf])) weights.block_of = op.input(at[BlockOf]).data<int32_t>();
  use();
}

}  // namespace ortolan::impl::cpu
