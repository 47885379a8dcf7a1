#include "cpu/linear/int8_format.h"

#include <algorithm>
#include <cstring>

namespace ortolan::impl::cpu {
namespace {

using namespace ops::layer;

/// The weight's zero points as `Int8Matrix` takes them, from none, one, or one for each place in `widened`.
const int32_t* widened_zero_points(const Tensor* given, int32_t middle, std::span<int32_t> widened) {
  if (given == nullptr || std::memcmp(given->data(), given->data() + 1, given->size() - 1) == 0) {
    const int32_t first = given != nullptr ? static_cast<int32_t>(given->integer_at(0)) : 0;
    if (first == middle) return nullptr;
    std::ranges::fill(widened, first);
  } else if (given->type() == ElementType::Int8) {
    std::ranges::copy(given->span<int8_t>(), widened.begin());
  } else {
    std::ranges::copy(given->span<uint8_t>(), widened.begin());
  }
  return widened.data();
}

void expect_one_or_each(const Inference& op, size_t input, Dim channels) {
  if (!op.has_input(input)) return;
  const Dim size = op.input(input).size();
  if (!known_different(size, 1) || !known_different(size, channels)) return;
  invalid_argument("'{}' has shape {}, but there are {} output channels. Give one element, or one for each channel.",
                   op.input_name(input), op.input(input).dims, channels);
}

}  // namespace

ElementType Int8Format::output_type(const Inference& op, const Dims& dims, Dim channels) const {
  for (const Input input : {XZero, XScale, YScale, YZero, ResidualScale, ResidualZero, SumScale, SumZero}) {
    if (op.has_input(at[input])) op.expect_one_element(at[input]);
  }
  for (const Input input : {WeightZero, WeightScale}) expect_one_or_each(op, at[input], channels);
  if (op.has_input(at[Residual])) op.expect_dims(at[Residual], dims);
  for (const Input zero_point : {SumZero, YZero}) {
    if (op.has_input(at[zero_point])) return op.input(at[zero_point]).type;
  }
  return op.has_input(at[XScale]) ? ElementType::Float32 : ElementType::Int32;
}

compute::StoredInt8Matrix Int8Format::stored(ElementType type, const Shape& shape) const {
  if (!is_transposed()) return {type, shape[0], shape[1], false};
  return {type, shape[1], shape[0] / groups_, true, element_count(shape.slice(2)), groups_};
}

void Int8Format::prepare(Preparation& op) {
  const Constant* weight = op.constant(at[Weight]);
  if (weight == nullptr || weight->shape().size() < 2) return;
  weights_.prepare(op, at[Weight], stored(weight->type(), weight->shape()));
}

void Int8Format::scale(const Execution& op, compute::Epilogue& epilogue, std::span<float> scales,
                       std::span<float> bias) const {
  const auto quantization = [&](Input scale, Input zero) -> compute::Quantization {
    const Tensor& zero_point = op.input(at[zero]);
    return {zero_point.type(), *op.input(at[scale]).data<float>(), static_cast<int32_t>(zero_point.integer_at(0))};
  };
  if (op.has_input(at[YScale])) epilogue.quantization = quantization(YScale, YZero);
  if (op.has_input(at[Residual])) {
    epilogue.residual = {op.input(at[Residual]).data<uint8_t>(), quantization(ResidualScale, ResidualZero),
                         quantization(SumScale, SumZero)};
  }
  const float divisor = epilogue.quantization && !epilogue.has_program() ? epilogue.quantization->scale : 1;
  const Tensor& weight_scales = op.input(at[WeightScale]);
  compute::rescale(weight_scales.data<float>(), weight_scales.size(), *op.input(at[XScale]).data<float>(), divisor,
                   scales.data());
  std::ranges::fill(scales.subspan(weight_scales.size()), float{scales[0]});
  epilogue.scales = scales.data();
  if (epilogue.bias == nullptr) {
    std::memset(bias.data(), 0, bias.size_bytes());
    if (op.has_input(at[Bias])) epilogue.integer_bias = op.input(at[Bias]).data<int32_t>();
    epilogue.bias = bias.data();
  } else if (divisor != 1) {
    compute::rescale(epilogue.bias, std::ssize(bias), 1, divisor, bias.data());
    epilogue.bias = bias.data();
  }
}

void Int8Format::describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const {
  const Scratch<int32_t> zero_points(product.columns);
  const Tensor& weight = op.input(at[Weight]);
  const compute::StoredInt8Matrix layout = stored(weight.type(), weight.shape());
  Buffer packed_now;
  compute::Int8Matrix matrix = weights_.matrix(layout, weight.data(), packed_now);
  matrix.zero_points = widened_zero_points(op.optional_input(at[WeightZero]), layout.middle(), zero_points.span());
  product.matrix = matrix;
  describe_epilogue(op, product, use);
}

void Int8Format::describe_epilogue(const Execution& op, compute::Product& product, FunctionRef<void()> use) const {
  const Scratch<float> scales(product.columns);
  const Scratch<float> bias(product.columns);
  if (op.has_input(at[XScale])) scale(op, product.epilogue, scales.span(), bias.span());
  use();
}

}  // namespace ortolan::impl::cpu
