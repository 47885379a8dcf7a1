#include "cpu/linear/weight_format.h"

#include "cpu/linear/shape_rules.h"

namespace ortolan::impl::cpu {

using namespace ops::layer;

Dim WeightFormat::columns(const Inference& op) const {
  op.expect_rank(at[Weight], 2, transposed_ ? "[N, K]" : "[K, N]");
  check_depths(op, X, -1, at[Weight], transposed_ ? 1 : 0);
  return op.input(at[Weight]).dim(transposed_ ? 0 : 1);
}

ElementType WeightFormat::output_type(const Inference& op, const Dims& /*dims*/, Dim /*channels*/) const {
  const ElementType type = op.input(X).type;
  if (kFloats.contains(type)) return type;
  invalid_graph("input '{}' has type {}, but its weights are floats. Cast it.", op.input_name(X), type);
}

void WeightFormat::infer(Inference& op, size_t output, const Dims& dims, Dim channels) const {
  if (op.has_input(at[Bias])) op.expect_dims(at[Bias], {channels});
  op.set_output(output, output_type(op, dims, channels), dims);
}

compute::Product WeightFormat::start_product(const Execution& op, const Tensor& output) const {
  const Tensor* bias = op.optional_input(at[Bias]);
  return {
      .columns = output.dim(-1),
      .epilogue = {.output = output.mutable_data(),
                   .row_stride = output.dim(-1),
                   .bias = bias != nullptr && bias->type() == ElementType::Float32 ? bias->data<float>() : nullptr}};
}

int32_t WeightFormat::x_zero_point(const Execution& op) const {
  return op.has_input(at[XZero]) ? static_cast<int32_t>(op.input(at[XZero]).integer_at(0)) : 0;
}

}  // namespace ortolan::impl::cpu
