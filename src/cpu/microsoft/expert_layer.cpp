#include "cpu/microsoft/expert_layer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "compute/convert/narrow.h"
#include "compute/matrix/matrix.h"
#include "cpu/linear/codebook_matrix.h"
#include "cpu/linear/weights.h"
#include "cpu/microsoft/block_attributes.h"
#include "ops/panel_packer.h"

namespace ortolan::impl::cpu {
namespace {

class FloatLayer final : public ExpertLayer {
 public:
  explicit FloatLayer(size_t weights) : ExpertLayer(weights, weights + 1) {}

  void prepare(Preparation& op) override { matrices_.prepare(op, weights(), 3); }

  void multiply(const Execution& op, int64_t expert, int64_t rows, const float* a, float* c) const override {
    matrices_.multiply(op.input(weights()), expert, 1, rows, a, bias_of(op, expert), c, op.threads());
  }

 private:
  void check_matrices(const Inference& op, Dim experts, Dim depth, Dim columns) const override {
    op.expect_dims(weights(), {experts, columns, depth});
  }

  Weights matrices_{true};
};

int read_layer_bits(NodeInfo& node, size_t number) {
  return read_bits(node, impl::format("fc{}_expert_weight_bits", number), read_bits(node, "expert_weight_bits"));
}

void expect_scales(const NodeInfo& node, size_t codes) {
  if (node.has_input(codes + 1)) return;
  invalid_graph("its input {}, the scales of input {}, is missing. Quantize the model again.", codes + 1, codes);
}

void expect_scale_type(const Inference& op, size_t scales, TypeSet types) {
  if (types.contains(op.input(scales).type)) return;
  invalid_graph("input '{}' has type {}, which does not suit attribute 'quant_type'. Give the scales as: {}.",
                op.input_name(scales), op.input(scales).type, types);
}

/// Spreads codes that lie side by side, lowest bits first.
void widen_codes(const uint8_t* codes, int bits, std::span<float> to) {
  for (size_t i = 0; i < to.size(); ++i) {
    to[i] = static_cast<float>((codes[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1));
  }
}

/// Scales of rank 3 are for blocks along the depth, and those of rank 2 for whole columns.
class QuantizedLayer final : public ExpertLayer {
 public:
  QuantizedLayer(NodeInfo& node, size_t weights, size_t zero_points, int bits)
      : ExpertLayer(weights, weights + 2),
        inputs_{weights, weights + 1, zero_points},
        bits_(bits),
        block_size_(node.integer("block_size", 0)),
        may_round_(allows_int8_activations(node)) {
    if (block_size_ > 0) checked_block_size(block_size_);
    expect_scales(node, weights);
  }

  void prepare(Preparation& op) override {
    for (const Part part : {Codes, Scales, ZeroPoints}) {
      const Constant* constant = op.constant(inputs_[part]);
      if (constant == nullptr || constant->size() == 0) continue;
      if (part == Scales && !kFloats.contains(constant->type())) continue;  // That is for the shape rule to report.
      const Shape& shape = constant->shape();
      if (shape.size() != 3 && (shape.size() != 2 || part != Scales)) continue;
      packed_[part] =
          op.pack(inputs_[part], std::make_shared<ops::PanelPacker>(packer(constant->type(), shape, shape[0])));
    }
  }

  void multiply(const Execution& op, int64_t expert, int64_t rows, const float* a, float* c) const override {
    compute::BlockWeights b = sizes(op);
    PerPart<Buffer> packed_now;
    const auto find = [&](Part part, auto matrix_at) {
      const Tensor& input = op.input(inputs_[part]);
      const ops::PanelPacker one = packer(input.type(), input.shape(), 1);
      if (packed_[part]) return (one.*matrix_at)(*packed_[part], expert);
      packed_now[part] = one.pack(input.selected(0, expert).data());
      return (one.*matrix_at)(packed_now[part], 0);
    };
    b.codes = find(Codes, &ops::PanelPacker::codes_at);
    b.scales = find(Scales, &ops::PanelPacker::floats_at);
    const Tensor* zero_points = op.optional_input(inputs_[ZeroPoints]);
    const bool zeros_in_a_row = zero_points != nullptr && zero_points->rank() == 2;
    const Scratch<float> zero_row(zeros_in_a_row ? round_up(b.columns, compute::kPanelColumns) : 0);
    if (zeros_in_a_row) {
      std::ranges::fill(zero_row, 0.0F);
      widen_codes(zero_points->selected(0, expert).data<uint8_t>(), bits_, zero_row.span().first(b.columns));
      b.zero_points = {reinterpret_cast<const std::byte*>(zero_row.data())};
    } else if (zero_points != nullptr) {
      b.zero_codes = find(ZeroPoints, &ops::PanelPacker::codes_at);
    }
    b.may_round = may_round_ && b.depth % b.block_size == 0;
    compute::multiply({.data = a, .count = rows, .channels = b.depth},
                      {b, b.columns, {c, b.columns, bias_of(op, expert)}}, op.threads());
  }

 private:
  enum Part : uint8_t { Codes, Scales, ZeroPoints };
  template <class T>
  using PerPart = std::array<T, 3>;

  static ops::PanelPacker packer(ElementType type, const Shape& shape, int64_t count) {
    return {type, shape[1], shape.size() == 3 ? shape[2] : 1, count};
  }

  bool has_blocks(int scales_rank) const { return block_size_ > 0 && scales_rank == 3; }

  compute::BlockWeights sizes(const Execution& op) const {
    const Tensor& codes = op.input(inputs_[Codes]);
    const int64_t depth = codes.dim(2) * 8 / bits_;
    const auto whole_column = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(depth, 16)));
    return {.depth = depth,
            .columns = codes.dim(1),
            .bits = bits_,
            .block_size = has_blocks(op.input(inputs_[Scales]).rank()) ? block_size_ : whole_column,
            .pads_last_block = false};
  }

  void check_matrices(const Inference& op, Dim experts, Dim depth, Dim columns) const override {
    expect_scale_type(op, inputs_[Scales], kFloats);
    const auto bytes = [&](Dim codes) { return ceil_div(codes * bits_, 8); };
    if (known_different(bytes(depth) * 8, depth * bits_)) {
      invalid_argument("a row of '{}' has {} weights of {} bits, which do not fill whole bytes. Pad the layer.",
                       op.input_name(inputs_[Codes]), depth, bits_);
    }
    op.expect_dims(inputs_[Codes], {experts, columns, bytes(depth)});
    const int rank = op.input(inputs_[Scales]).rank();
    const Dim blocks = has_blocks(rank) ? ceil_div(depth, block_size_) : 1;
    op.expect_dims(inputs_[Scales], rank == 3 ? Dims{experts, columns, blocks} : Dims{experts, columns});
    if (!op.has_input(inputs_[ZeroPoints])) return;
    op.expect_dims(inputs_[ZeroPoints],
                   rank == 3 ? Dims{experts, columns, bytes(blocks)} : Dims{experts, bytes(columns)});
  }

  PerPart<size_t> inputs_;
  int bits_;
  int64_t block_size_;
  bool may_round_;
  PerPart<std::shared_ptr<const Buffer>> packed_;
};

/// Codes of float4e2m1, with an 8-bit float for each block and perhaps a float32 for each expert. Exporters declare the
/// codes in two shapes for one layout, so the sizes are read from the scales.
class Fp4Layer final : public ExpertLayer {
 public:
  Fp4Layer(NodeInfo& node, size_t codes, size_t global_scales)
      : ExpertLayer(codes + 1, codes + 2), codes_(codes), global_scales_(global_scales) {
    const bool is_nvfp4 = node.text("quant_type") == "nvfp4";
    block_size_ = is_nvfp4 ? 16 : 32;
    scale_type_ = is_nvfp4 ? ElementType::Float8E4M3FN : ElementType::Float8E8M0;
    node.ignore("block_size");
    node.ignore("accuracy_level");
    expect_scales(node, codes);
  }

  void prepare(Preparation& /*op*/) override {}

  void multiply(const Execution& op, int64_t expert, int64_t rows, const float* a, float* c) const override {
    static constexpr Codebook kLevels =
        codebook_of({0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6}, FirstCode::InLowHalf);
    const Tensor scales = op.input(weights()).selected(0, expert);
    const CodebookMatrix matrix{
        .columns = scales.dim(0),
        .depth = scales.dim(1) * block_size_,
        .block_size = block_size_,
        .codebook = &kLevels,
        .codes = op.input(codes_).selected(0, expert).data<uint8_t>(),
        .scales = compute::decoding_table(scale_type_),
        .scale_codes = scales.data<uint8_t>(),
        .global_scale = op.has_input(global_scales_) ? op.input(global_scales_).data<float>()[expert] : 1};
    matrix.multiply(rows, a, bias_of(op, expert), c, op.threads());
  }

 private:
  void check_matrices(const Inference& op, Dim experts, Dim depth, Dim columns) const override {
    expect_scale_type(op, weights(), scale_type_);
    const Dim blocks = floor_div(depth, block_size_);
    if (known_different(blocks * block_size_, depth)) {
      invalid_argument("a row of '{}' has {} weights, which do not fill blocks of {}. Pad the layer.",
                       op.input_name(codes_), depth, block_size_);
    }
    op.expect_dims(weights(), {experts, columns, blocks});
    op.expect_rank(codes_, 3, "[experts, columns, depth / 2]");
    const Fact& codes = op.input(codes_);
    if (known_different(codes.dim(0), experts) || known_different(codes.dim(1) * codes.dim(2) * 2, columns * depth)) {
      op.expect_dims(codes_, {experts, columns, floor_div(depth, 2)});
    }
    if (op.has_input(global_scales_)) op.expect_dims(global_scales_, {experts});
  }

  size_t codes_;
  size_t global_scales_;
  int64_t block_size_;
  ElementType scale_type_;
};

}  // namespace

void ExpertLayer::check(const Inference& op, Dim experts, Dim depth, Dim columns) const {
  check_matrices(op, experts, depth, columns);
  if (op.has_input(bias_)) op.expect_dims(bias_, {experts, columns});
}

const float* ExpertLayer::bias_of(const Execution& op, int64_t expert) const {
  return op.has_input(bias_) ? op.input(bias_).data<float>() + (expert * op.input(bias_).dim(1)) : nullptr;
}

std::unique_ptr<ExpertLayer> float_layer(NodeInfo& node, size_t number) {
  const size_t weights = 2 * number;
  return node.has_input(weights) ? std::make_unique<FloatLayer>(weights) : nullptr;
}

std::unique_ptr<ExpertLayer> quantized_layer(NodeInfo& node, size_t number) {
  const size_t weights = (3 * number) - 1;
  const size_t zero_points = 10 + number;
  const int bits = read_layer_bits(node, number);
  return node.has_input(weights) ? std::make_unique<QuantizedLayer>(node, weights, zero_points, bits) : nullptr;
}

std::unique_ptr<ExpertLayer> fp4_layer(NodeInfo& node, size_t number) {
  const size_t codes = (3 * number) - 1;
  const size_t global_scales = 14 + number;
  if (const int bits = read_layer_bits(node, number); bits != 4) {
    invalid_graph("its weights have {} bits, but attribute 'quant_type' is '{}'. Give 4 bits.", bits,
                  node.text("quant_type"));
  }
  return node.has_input(codes) ? std::make_unique<Fp4Layer>(node, codes, global_scales) : nullptr;
}

}  // namespace ortolan::impl::cpu
