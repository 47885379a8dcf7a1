#include "cpu/quantized/int8_layer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/linear/shape_rules.h"
#include "ops/program.h"

namespace ortolan::impl::cpu {
namespace {

using namespace ops::int8_input;

int32_t zero_point_of(const Tensor* zero_point) {
  return zero_point != nullptr ? static_cast<int32_t>(zero_point->integer_at(0)) : 0;
}

/// From a scale and the zero point after it.
compute::Quantization quantization_at(const Execution& op, size_t scale) {
  return {op.input(scale + 1).type(), *op.input(scale).data<float>(), zero_point_of(&op.input(scale + 1))};
}

/// The weight's zero points as `Int8Matrix` takes them, from none, one, or one for each place in `room`.
const int32_t* widened_zero_points(const Tensor* given, int32_t middle, std::span<int32_t> room) {
  const int32_t first = zero_point_of(given);
  if (given == nullptr || std::memcmp(given->data(), given->data() + 1, given->size() - 1) == 0) {
    if (first == middle) return nullptr;
    std::ranges::fill(room, first);
  } else if (given->type() == ElementType::Int8) {
    std::ranges::copy(given->span<int8_t>(), room.begin());
  } else {
    std::ranges::copy(given->span<uint8_t>(), room.begin());
  }
  return room.data();
}

void expect_one_or_each(const Inference& op, size_t input, Dim channels) {
  if (!op.has_input(input)) return;
  const Dim size = op.input(input).size();
  if (!known_different(size, 1) || !known_different(size, channels)) return;
  invalid_argument("'{}' has shape {}, but there are {} output channels. Give one element, or one for each channel.",
                   op.input_name(input), op.input(input).dims, channels);
}

}  // namespace

Int8Layer::Int8Layer(NodeInfo& node, Inputs inputs) : inputs_(inputs) {
  if (inputs == Inputs::Fused) program_ = ops::read_program(node);
}

void Int8Layer::add_fused(Registry& registry, std::string_view name, KernelFactory create) {
  constexpr Parameter kScale = optional(kFloat32);
  constexpr Parameter kQuantized = optional(compute::kBytes);
  registry
      .add(kFusedDomain, name, since(0),
           {compute::kBytes, kFloat32, optional(like(kX)), compute::kBytes, kFloat32, optional(like(kWeight)), kScale,
            kQuantized, optional(kFloat32 | ElementType::Int32), kQuantized, kScale, kQuantized, kScale, kQuantized,
            repeated(kFloat32)},
           create)
      .is(SumsProducts | TakesEpilogue | (name == "Int8Linear" ? 0 : Windowed));
}

size_t Int8Layer::position(size_t input) const {
  if (inputs_ != Inputs::Integer) return input;
  constexpr std::array kOrder{kX, kWeight, kXZero, kWeightZero};
  return std::ranges::find(kOrder, input) - kOrder.begin();
}

void Int8Layer::infer(Inference& op, const Dims& dims, Dim channels) const {
  if (op.has_input(position(kXZero))) op.expect_one_element(position(kXZero));
  expect_one_or_each(op, position(kWeightZero), channels);
  if (inputs_ == Inputs::Integer) return op.set_output(0, ElementType::Int32, dims);
  expect_one_or_each(op, kWeightScale, channels);
  for (const size_t input : {kXScale, kYScale, kYZero, kResidualScale, kResidualZero, kSumScale, kSumZero}) {
    if (op.has_input(input)) op.expect_one_element(input);
  }
  if (op.has_input(kBias)) op.expect_dims(kBias, {channels});
  if (op.has_input(kResidual)) op.expect_dims(kResidual, dims);
  for (size_t i = kFirstOperand; i < op.input_count(); ++i) expect_broadcast_to(op, i, dims);
  const size_t last_zero = op.has_input(kResidual) ? kSumZero : kYZero;
  op.set_output(0, op.has_input(last_zero) ? op.input(last_zero).type : ElementType::Float32, dims);
}

compute::Epilogue Int8Layer::epilogue(const Execution& op, std::span<float> scales, std::span<float> bias) const {
  if (inputs_ == Inputs::Integer) return {};
  compute::Epilogue epilogue{.bias = bias.data(), .scales = scales.data()};
  if (!program_.instructions.empty()) epilogue.program = &program_;
  if (op.has_input(kYScale)) epilogue.quantization = quantization_at(op, kYScale);
  const float divisor = epilogue.quantization && epilogue.program == nullptr ? epilogue.quantization->scale : 1;
  const Tensor& weight_scales = op.input(kWeightScale);
  compute::rescale(weight_scales.data<float>(), weight_scales.size(), *op.input(kXScale).data<float>(), divisor,
                   scales.data());
  std::ranges::fill(scales.subspan(weight_scales.size()), float{scales[0]});
  if (!op.has_input(kBias) || op.input(kBias).type() == ElementType::Int32) {
    std::memset(bias.data(), 0, bias.size_bytes());
    if (op.has_input(kBias)) epilogue.integer_bias = op.input(kBias).data<int32_t>();
  } else if (divisor == 1) {
    epilogue.bias = op.input(kBias).data<float>();
  } else {
    compute::rescale(op.input(kBias).data<float>(), std::ssize(bias), 1, divisor, bias.data());
  }
  if (op.has_input(kResidual)) {
    epilogue.residual = {op.input(kResidual).data<uint8_t>(), quantization_at(op, kResidualScale),
                         quantization_at(op, kSumScale)};
  }
  return epilogue;
}

void Int8Layer::run(const Execution& op, const Tensor& x, const compute::Window* window,
                    const compute::StoredInt8Matrix& matrix, const Tensor& output) const {
  const int64_t columns = matrix.all_columns();
  const Scratch<int32_t> zero_points(columns);
  const Scratch<float> scales(columns);
  const Scratch<float> bias(columns);
  Buffer packed_now;
  compute::Int8Matrix weights = weights_.matrix(matrix, op.input(weight_input()).data(), packed_now);
  weights.zero_points =
      widened_zero_points(op.optional_input(position(kWeightZero)), matrix.middle(), zero_points.span());
  compute::EpilogueOperands operands(output.shape(), op.threads());
  for (size_t i = kFirstOperand; i < op.input_count(); ++i) operands.add(op.input(i));
  compute::Product product{weights, columns, epilogue(op, scales.span(), bias.span())};
  product.epilogue.output = output.mutable_data();
  product.epilogue.row_stride = columns;
  product.epilogue.operands = operands.list();
  compute::multiply({.type = x.type(),
                     .data = x.data(),
                     .count = output.size() / columns,
                     .channels = x.dim(-1),
                     .window = window,
                     .groups = matrix.groups,
                     .zero_point = zero_point_of(op.optional_input(position(kXZero)))},
                    product, op.threads());
}

}  // namespace ortolan::impl::cpu
