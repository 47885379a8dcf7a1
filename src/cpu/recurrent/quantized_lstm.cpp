// DynamicQuantizeLSTM. As in ONNX Runtime on one thread, the whole input is quantized by one range, and so is the state
// of the whole batch in each step.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/once.h"
#include "compute/convert/convert.h"
#include "cpu/quantized/int8_weights.h"
#include "cpu/recurrent/layer.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using namespace recurrent_input;

// Each is followed by its zero point.
constexpr uint8_t kWScale = 8, kRScale = 10;

compute::StoredInt8Matrix stack_of(ElementType type, const Shape& shape) {
  return {.type = type, .channels = shape[1], .columns = shape[2], .count = shape[0]};
}

/// Whether a row of a product's input has a say in its range.
using RowFilter = FunctionRef<bool(int64_t row)>;

compute::Quantization quantization_of(const GateProduct<float>& product, int64_t depth, RowFilter counts) {
  compute::Range all;
  for (int64_t row = 0; row < product.rows; ++row) {
    if (!counts(row)) continue;
    const compute::Range own = compute::range_with_zero(product.a + row * depth, depth);
    all = {std::min(all.low, own.low), std::max(all.high, own.high)};
  }
  return all.quantization();
}

/// W or R during one call.
class QuantizedGates {
 public:
  QuantizedGates(const Execution& op, const Int8Weights& weights, size_t input, size_t scale)
      : matrix_(stack_of(op.input(input).type(), op.input(input).shape())),
        packed_(weights.matrix(matrix_, op.input(input).data(), packed_now_).packed),
        scales_(matrix_.count * matrix_.columns),
        zero_points_(scales_.size()),
        zeros_(matrix_.columns) {
    spread_over_columns(op.input(scale), ElementType::Float32, scales_.data());
    spread_over_columns(op.input(scale + 1), ElementType::Int32, zero_points_.data());
    is_symmetric_ = std::ranges::count(zero_points_, matrix_.middle()) == zero_points_.size();
    std::ranges::fill(zeros_, 0.0F);
  }

  void operator()(const GateProduct<float>& product, RowFilter counts) const {
    using enum compute::Opcode;
    const auto& scale_rows_and_add_bias = once([] { return compute::Program{3, {{Mul, 0, 1}, {Add, 3, 2}}}; });
    if (product.rows * matrix_.columns == 0) return;
    const int64_t depth = matrix_.channels;
    const Scratch<uint8_t> bytes(product.rows * depth);
    const Scratch<float> row_scales(product.rows);
    const compute::Quantization quantization = quantization_of(product, depth, counts);
    parallel_for(product.threads, product.rows, 2 * depth, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const float* const numbers = product.a + row * depth;
        compute::quantize(numbers, depth, quantization, bytes.data() + row * depth);
        // A byte cannot hold a NaN, so the scale does.
        const bool has_nan = std::count_if(numbers, numbers + depth, [](float x) { return std::isnan(x); }) > 0;
        row_scales[row] = has_nan ? NAN : quantization.scale;
      }
    });
    const int64_t first = product.matrix * matrix_.columns;
    const std::array operands{compute::EpilogueOperand{row_scales.data(), 1, 0},
                              compute::EpilogueOperand{product.bias != nullptr ? product.bias : zeros_.data(), 0, 1}};
    const compute::Int8Matrix matrix{matrix_, packed_, is_symmetric_ ? nullptr : &zero_points_[first], product.matrix};
    const compute::Epilogue epilogue{.output = product.c,
                                     .row_stride = matrix_.columns,
                                     .bias = zeros_.data(),
                                     .program = &scale_rows_and_add_bias,
                                     .operands = operands,
                                     .scales = &scales_[first]};
    compute::multiply({.type = ElementType::UInt8,
                       .data = bytes.data(),
                       .count = product.rows,
                       .channels = depth,
                       .zero_point = quantization.zero_point},
                      {matrix, matrix_.columns, epilogue}, product.threads);
  }

 private:
  void spread_over_columns(const Tensor& given, ElementType type, void* to) const {
    const Shape shape{matrix_.count, matrix_.columns};
    const Tensor by_direction = given.rank() == 1 ? given.reshaped({matrix_.count, 1}) : given;
    compute::convert(by_direction.broadcast_to(shape), Tensor(type, shape, to), single_thread());
  }

  compute::StoredInt8Matrix matrix_;
  Buffer packed_now_;
  const std::byte* packed_;
  // [directions, columns].
  Scratch<float> scales_;
  Scratch<int32_t> zero_points_;
  Scratch<float> zeros_;
  bool is_symmetric_;
};

class QuantizedLstm final : public Kernel {
 public:
  explicit QuantizedLstm(NodeInfo& node) : layer_(node, CellKind::Lstm, RecurrentLayer::WeightOrder::GatesLast) {}

  void infer(Inference& op) const override {
    layer_.infer(op);
    const Dims per_column{layer_.directions(), op.input(kR).dims[2]};
    for (size_t input = kWScale; input <= kRScale + 1; ++input) {
      op.expect_dims(input, op.input(input).rank() == 1 ? Dims{layer_.directions()} : per_column);
    }
  }

  void prepare(Preparation& op) override {
    for (const auto& [input, weights] : {std::pair{kW, &projection_}, std::pair{kR, &recurrence_}}) {
      const Constant* constant = op.constant(input);
      if (constant == nullptr || constant->shape().size() != 3) continue;
      weights->prepare(op, input, stack_of(constant->type(), constant->shape()));
    }
  }

  void execute(Execution& op) const override {
    const QuantizedGates projection(op, projection_, kW, kWScale);
    const QuantizedGates recurrence(op, recurrence_, kR, kRScale);
    const int64_t steps = layer_.steps(op);
    const auto lengths = op.has_input(kLengths) ? op.input(kLengths).span<int32_t>() : std::span<const int32_t>();
    const int64_t longest = lengths.empty() ? steps : std::ranges::max(lengths);
    const auto project = [&](const GateProduct<float>& product) {
      projection(product, [&](int64_t row) { return layer_.step_of_row(op, row) < longest; });
    };
    // ONNX Runtime reads the state from Y, if there is one, which has zeros beyond a sample's length.
    const auto recur = [&](const GateProduct<float>& product) {
      recurrence(product,
                 [&](int64_t row) { return lengths.empty() || !op.has_output(0) || product.step <= lengths[row]; });
    };
    layer_.run<float>(op, project, recur, RecurrentLayer::Batch::Whole);
  }

  int64_t multiply_adds(const Execution& op) const override { return RecurrentLayer::multiply_adds(op); }

 private:
  RecurrentLayer layer_;
  Int8Weights projection_, recurrence_;
};

}  // namespace

void add_quantized_lstm_operators(Registry& registry) {
  constexpr Parameter kOptional = optional(kFloat32);
  registry.add(kMicrosoftDomain, "DynamicQuantizeLSTM", since(1),
               {kFloat32, compute::kBytes, like(kW), kOptional, optional(TypeSet(ElementType::Int32)), kOptional,
                kOptional, kOptional, kFloat32, like(kW), kFloat32, like(kW)},
               make<QuantizedLstm>, 3);
}

}  // namespace ortolan::impl::cpu
