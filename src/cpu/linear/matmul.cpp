#include <array>
#include <cmath>
#include <limits>

#include "compute/elementwise/elementwise_loop.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/linear/weights.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kWideIntegers = kIndices | ElementType::UInt32 | ElementType::UInt64;

Tensor with_unit_axis(const Tensor& tensor, int axis) {
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  shape.insert(axis, 1);
  strides.insert(axis, 1);
  return tensor.strided(shape, strides);
}

/// Swaps `axis` with the last.
Tensor with_axis_last(const Tensor& tensor, int axis) {
  Shape shape = tensor.shape();
  Strides strides = tensor.strides();
  std::swap(shape[axis], shape.back());
  std::swap(strides[axis], strides.back());
  return tensor.strided(shape, strides);
}

class MatMul final : public Kernel {
 public:
  MatMul() : Kernel({.strided = {0, 1}, .computes_in_float32 = true}) {}

  void infer(Inference& op) const override { op.set_output(0, op.input(0).type, matmul_dims(op, 1)); }

  void prepare(Preparation& op) override {
    // A single column is faster as it lies.
    const Constant* b = op.constant(1);
    if (b != nullptr && !b->shape().empty() && b->shape().back() > 1) weights_.prepare(op, 1, 2);
  }

  void execute(Execution& op) const override {
    const Tensor& a = op.input(0);
    const Tensor& b = op.input(1);
    if (weights_.is_packed()) {
      compute::Product product = weights_.product(b);
      product.epilogue = {op.output().mutable_data(), product.columns};
      return multiply_last_axis(a, std::span(&product, 1), op.threads());
    }
    Tensor c = op.output();
    if (b.rank() == 1) c = with_unit_axis(c, c.rank());
    if (a.rank() == 1) c = with_unit_axis(c, c.rank() - 1);
    compute::matmul(a.rank() == 1 ? with_unit_axis(a, 0) : a, b.rank() == 1 ? with_unit_axis(b, 1) : b, c,
                    op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(-1); }

 private:
  Weights weights_;
};

/// `alpha * product + beta * addend`. Whole factors keep integers exact; other results are truncated and saturate.
template <class T>
T scaled_sum(float alpha, T product, float beta, T addend) {
  const double sum = alpha * static_cast<double>(product) + beta * static_cast<double>(addend);
  if constexpr (std::is_integral_v<T>) {
    const auto is_whole = [](float x) { return std::abs(x) < 0x1p62F && x == std::trunc(x); };
    const auto times = [](float x, T y) {
      return static_cast<uint64_t>(static_cast<int64_t>(x)) * static_cast<uint64_t>(y);
    };
    if (is_whole(alpha) && is_whole(beta)) return static_cast<T>(times(alpha, product) + times(beta, addend));
    if (std::isnan(sum)) return 0;
    if (sum >= static_cast<double>(std::numeric_limits<T>::max())) return std::numeric_limits<T>::max();
    if (sum <= static_cast<double>(std::numeric_limits<T>::min())) return std::numeric_limits<T>::min();
  }
  return static_cast<T>(sum);
}

class Gemm final : public Kernel {
 public:
  explicit Gemm(NodeInfo& node)
      : Kernel({.strided = {0, 1, 2}, .computes_in_float32 = true}),
        alpha_(node.number("alpha", 1)),
        beta_(node.number("beta", 1)),
        adds_(node.has_input(2) && beta_ != 0),
        takes_any_rank_(node.opset() >= 29),
        transposes_a_(node.flag("transA")),
        weights_(node.flag("transB")),
        program_(scaling_program()) {
    if (node.opset() < 7) node.ignore("broadcast");
  }

  void infer(Inference& op) const override {
    const bool is_row = takes_vector_as_row(op.input(0).rank());
    if (!takes_any_rank_ && !is_row) op.expect_rank(0, 2, transposes_a_ ? "[K, M]" : "[M, K]");
    expect_an_axis(op, 0);
    op.expect_rank(1, 2, weights_.is_transposed() ? "[N, K]" : "[K, N]");
    Dims dims = op.input(0).dims;
    if (is_row) dims.insert(0, 1);
    const int a_depth = depth_axis(dims.size());
    const int b_depth = weights_.is_transposed() ? 1 : 0;
    if (is_row && transposes_a_) {
      const Dim columns = op.input(1).dims[1 - b_depth];
      op.expect_dims(1, b_depth == 0 ? Dims{1, columns} : Dims{columns, 1});
    } else {
      check_depths(op, 0, is_row ? 0 : a_depth, 1, b_depth);
    }
    dims.erase(a_depth);
    dims.push_back(op.input(1).dims[1 - b_depth]);
    if (op.has_input(2)) expect_broadcast_to(op, 2, dims);
    op.set_output(0, op.input(0).type, dims);
  }

  void prepare(Preparation& op) override { weights_.prepare(op, 1, 2); }

  void execute(Execution& op) const override {
    const Tensor a = left_factor(op);
    if (a.type() == ElementType::Float32) return multiply_floats(a, op);
    const Tensor& y = op.output();
    const Tensor b = with_axis_last(op.input(1), weights_.is_transposed() ? 0 : 1);
    compute::matmul(a.rank() == 1 ? with_unit_axis(a, 0) : a, b, a.rank() == 1 ? with_unit_axis(y, 0) : y,
                    op.threads());
    if (!adds_ && alpha_ == 1) return;
    dispatch<kWideIntegers | ElementType::Float64>(y.type(), [&]<class T>() { scale_and_add<T>(op); });
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * left_factor(op).dim(-1); }

 private:
  int depth_axis(int rank) const { return transposes_a_ && rank > 1 ? rank - 2 : rank - 1; }

  /// Where ONNX asks for a matrix, ONNX Runtime also takes a vector, as one row.
  bool takes_vector_as_row(int rank) const { return rank == 1 && !takes_any_rank_; }

  /// A, with its depth last.
  Tensor left_factor(const Execution& op) const {
    const Tensor a = takes_vector_as_row(op.input(0).rank()) ? with_unit_axis(op.input(0), 0) : op.input(0);
    return with_axis_last(a, depth_axis(a.rank()));
  }

  /// Its operands are the product, then C if it is added, and then alpha and beta unless both are 1.
  compute::Program scaling_program() const {
    using enum compute::Opcode;
    if (!adds_) return alpha_ == 1 ? compute::Program() : compute::Program{3, {{Mul, 0, 1}}};
    if (alpha_ == 1 && beta_ == 1) return {2, {{Add, 0, 1}}};
    if (beta_ == 1) return {4, {{Mul, 0, 2}, {Add, 4, 1}}};
    return {4, {{Mul, 0, 2}, {Mul, 1, 3}, {Add, 4, 5}}};
  }

  void multiply_floats(const Tensor& a, const Execution& op) const {
    const Tensor& y = op.output();
    compute::EpilogueOperands operands(y.shape(), op.threads());
    if (adds_) operands.add(op.input(2));
    if (program_.operand_count > 2) {
      for (const float* factor : {&alpha_, &beta_}) operands.add(Tensor(ElementType::Float32, {}, factor));
    }
    compute::Product product = weights_.product(op.input(1));
    product.epilogue = {y.mutable_data(), product.columns, nullptr, &program_, operands.list()};
    multiply_last_axis(a, std::span(&product, 1), op.threads());
  }

  template <class T>
  void scale_and_add(const Execution& op) const {
    const Tensor& y = op.output();
    const T zero = 0;
    const Tensor c = adds_ ? op.input(2) : Tensor(y.type(), {}, &zero);
    compute::map_each<T, T, T>({&y, &c}, y, op.threads(), 1,
                               [alpha = alpha_, beta = adds_ ? beta_ : 0](T product, T addend) {
                                 return scaled_sum(alpha, product, beta, addend);
                               });
  }

  float alpha_;
  float beta_;
  /// As in BLAS, a beta of 0 leaves C unread, so that a NaN in it does not spread.
  bool adds_;
  bool takes_any_rank_;
  bool transposes_a_;
  Weights weights_;
  compute::Program program_;
};

}  // namespace

void add_matmul_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloats | kWideIntegers;
  registry.add("MatMul", since(1), {kTypes, like(0)}, make<MatMul>).is(SumsProducts);
  registry.add("Gemm", since(1), {kTypes, like(0), optional(like(0))}, make<Gemm>).is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
