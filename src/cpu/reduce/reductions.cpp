#include <array>
#include <cmath>
#include <numeric>

#include "compute/convert/convert.h"
#include "compute/elementwise/elementwise_loop.h"
#include "compute/elementwise/program.h"
#include "compute/reduce/reduce.h"
#include "cpu/math/symbolic_elements.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Fold;
using compute::map_each;

constexpr ElementType kFloat64 = ElementType::Float64;
constexpr int64_t kCallCost = 32;

/// A tensor in working memory.
class Temporary {
 public:
  Temporary(ElementType type, const Shape& shape)
      : memory_(checked_multiply(element_count(shape), element_size(type))), tensor_(type, shape, memory_.data()) {}
  const Tensor& operator*() const { return tensor_; }
  const Tensor* operator->() const { return &tensor_; }

 private:
  Scratch<std::byte> memory_;
  Tensor tensor_;
};

/// Fills `y`, which has the rank of `x` and size 1 on the axes that are reduced.
using Method = void (*)(const Tensor& x, const Tensor& y, const Threads& threads);

/// Folds `x`, lets `finish` change the totals in place, and narrows them to `y`.
template <class Finish>
void fold_and_finish(Fold fold, const Tensor& x, const Tensor& y, const Threads& threads, Finish finish) {
  const Temporary totals(accumulator_type(fold, x.type()), y.shape());
  reduce(fold, x, *totals, threads);
  finish(*totals);
  compute::convert(*totals, y, threads);
}

template <Fold kFold>
void plain(const Tensor& x, const Tensor& y, const Threads& threads) {
  if (accumulator_type(kFold, x.type()) == y.type()) return reduce(kFold, x, y, threads);
  fold_and_finish(kFold, x, y, threads, [](const Tensor& /*totals*/) {});
}

template <Fold kFold>
void extremum(const Tensor& x, const Tensor& y, const Threads& threads) {
  if (x.type() != ElementType::Bool) return reduce(kFold, x, y, threads);
  const auto as_bytes = [](const Tensor& bools) { return Tensor(ElementType::UInt8, bools.shape(), bools.data()); };
  reduce(kFold, as_bytes(x), as_bytes(y), threads);
  for (uint8_t& byte : y.mutable_span<uint8_t>()) byte = byte != 0 ? 1 : 0;
}

/// Float64 has nothing wider to sum in. This computes the results that `is_suspect` of overflow or underflow again, on
/// elements that are scaled by their largest. `finish` makes a result of a total, and commutes with that scaling.
template <class IsSuspect, class Finish>
void mend_float64(Fold fold, const Tensor& x, const Tensor& y, const Threads& threads, IsSuspect is_suspect,
                  Finish finish) {
  if (x.type() != kFloat64 || x.size() == 0 || std::ranges::none_of(y.span<double>(), is_suspect)) return;
  const Temporary scaled(kFloat64, x.shape());
  const Temporary scales(kFloat64, y.shape());
  const Temporary totals(kFloat64, y.shape());
  map_each<double, double>({&x}, *scaled, threads, 1, [](double value) { return std::abs(value); });
  reduce(Fold::Max, *scaled, *scales, threads);
  for (double& scale : scales->mutable_span<double>()) scale = std::isfinite(scale) && scale > 0 ? scale : 1;
  map_each<double, double, double>({&x, &*scales}, *scaled, threads, 4, [](double a, double b) { return a / b; });
  reduce(fold, *scaled, *totals, threads);
  for (int64_t i = 0; i < y.size(); ++i) {
    double& result = y.mutable_data<double>()[i];
    if (is_suspect(result)) result = finish(totals->data<double>()[i]) * scales->data<double>()[i];
  }
}

/// The mean of nothing is 0, as in ONNX Runtime; the specification leaves it undefined.
void mean(const Tensor& x, const Tensor& y, const Threads& threads) {
  const int64_t count = std::max<int64_t>(x.size() / y.size(), 1);
  fold_and_finish(Fold::Sum, x, y, threads, [&](const Tensor& totals) {
    dispatch<kInt64 | ElementType::UInt64 | kFloat64>(totals.type(), [&]<class T>() {
      // Dividing integers by a constant is a multiplication.
      compute::with_short_length(count, [&](auto divisor) {
        map_each<T, T>({&totals}, totals, threads, 4, [divisor](T total) { return total / static_cast<T>(divisor); });
      });
    });
  });
  mend_float64(
      Fold::Sum, x, y, threads, [](double result) { return !std::isfinite(result); },
      [count](double total) { return total / static_cast<double>(count); });
}

/// `kMethod` for floats, and through float64 for integers.
template <Method kMethod>
void in_floats(const Tensor& x, const Tensor& y, const Threads& threads) {
  if (kFloats.contains(x.type())) return kMethod(x, y, threads);
  const Temporary wide_x(kFloat64, x.shape());
  const Temporary wide_y(kFloat64, y.shape());
  compute::convert(x, *wide_x, threads);
  kMethod(*wide_x, *wide_y, threads);
  compute::convert(*wide_y, y, threads);
}

void l2(const Tensor& x, const Tensor& y, const Threads& threads) {
  const auto root = [](double total) { return std::sqrt(total); };
  fold_and_finish(Fold::SquareSum, x, y, threads,
                  [&](const Tensor& totals) { map_each<double, double>({&totals}, totals, threads, 8, root); });
  mend_float64(Fold::SquareSum, x, y, threads, [](double norm) { return std::isinf(norm) || norm < 1e-140; }, root);
}

void log_sum(const Tensor& x, const Tensor& y, const Threads& threads) {
  fold_and_finish(Fold::Sum, x, y, threads, [&](const Tensor& totals) {
    map_each<double, double>({&totals}, totals, threads, kCallCost, [](double total) { return std::log(total); });
  });
}

void log_sum_exp(const Tensor& x, const Tensor& y, const Threads& threads) {
  const Temporary shifts(x.type(), y.shape());
  const Temporary terms(x.type(), x.shape());
  reduce(Fold::Max, x, *shifts, threads);
  dispatch<kNativeFloats>(x.type(), [&]<class T>() {
    // An infinite maximum would turn its own term into NaN.
    for (T& shift : shifts->mutable_span<T>()) shift = std::isfinite(shift) ? shift : 0;
    if constexpr (std::is_same_v<T, float>) {
      run(compute::Instruction{compute::Opcode::Sub, 0, 1}, std::array{&x, &*shifts}, *terms, threads);
      run(compute::Instruction{compute::Opcode::Exp}, std::array{&*terms}, *terms, threads);
    } else {
      map_each<T, T, T>({&x, &*shifts}, *terms, threads, kCallCost, [](T a, T shift) { return std::exp(a - shift); });
    }
    fold_and_finish(Fold::Sum, *terms, y, threads, [&](const Tensor& totals) {
      map_each<double, double, T>({&totals, &*shifts}, totals, threads, kCallCost,
                                  [](double total, T shift) { return std::log(total) + shift; });
    });
  });
}

/// For shape arithmetic.
using SymbolicFold = Dim (*)(Dim total, Dim element);

Dim symbolic_sum(Dim total, Dim element) { return total + element; }
Dim symbolic_product(Dim total, Dim element) { return total * element; }
Dim symbolic_min(Dim total, Dim element) { return min(total, element); }
Dim symbolic_max(Dim total, Dim element) { return max(total, element); }

class Reduce final : public Kernel {
 public:
  Reduce(NodeInfo& node, Method method, int first_opset_with_input, SymbolicFold symbolic = nullptr)
      : Kernel({.computes_in_float32 = true}),
        method_(method),
        symbolic_(symbolic),
        keeps_axes_(node.flag("keepdims", true)) {
    if (node.opset() < first_opset_with_input) {
      axes_ = Axes(node.integers("axes"));
    } else {
      no_axes_means_none_ = node.flag("noop_with_empty_axes");
    }
  }

  void infer(Inference& op) const override {
    const Fact& x = op.input(0);
    std::optional<Axes> axes = axes_;
    if (op.has_input(1)) {
      const std::optional<Integers> given = op.integers(1);
      axes = given ? given->constants() : std::nullopt;
      if (!axes) return infer_without_axes(op, given);
    }
    const uint32_t reduced = reduced_axes(*axes, x.rank());
    Dims dims;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool is_reduced = (reduced >> axis & 1U) != 0;
      if (keeps_axes_ || !is_reduced) dims.push_back(is_reduced ? 1 : x.dims[axis]);
    }
    op.set_output(0, x.type, dims);
    if (op.is_compiling() && product(dims).is(1)) carry_element(op);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const uint32_t reduced = reduced_axes(op.has_input(1) ? Axes(op.input(1).span<int64_t>()) : axes_, x.rank());
    Shape shape = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((reduced >> axis & 1U) != 0) shape[axis] = 1;
    }
    method_(x, Tensor(x.type(), shape, op.output().data()), op.threads());
  }

 private:
  /// A bit for each. A scalar is reduced alike along any axis.
  uint32_t reduced_axes(const Axes& axes, int rank) const {
    if (rank == 0) return 0;
    uint32_t bits = axes.empty() && !no_axes_means_none_ ? ~0U : 0;
    for (const int64_t axis : axes) bits |= 1U << normalize_axis(axis, rank);
    return bits;
  }

  /// Without `keepdims` even the rank stays unknown, unless there is one axis: several may name the same.
  void infer_without_axes(Inference& op, const std::optional<Integers>& axes) const {
    const Fact& x = op.input(0);
    if (keeps_axes_ || x.rank() == 0) {
      op.set_output(0, x.type, Dims::filled(x.rank(), Dim::unknown()));
    } else if (axes && axes->size() == 1) {
      op.set_output(0, x.type, Dims::filled(x.rank() - 1, Dim::unknown()));
    }
  }

  void carry_element(Inference& op) const {
    const std::optional<Dims>& elements = op.input(0).elements;
    if (symbolic_ == nullptr || !(kInt64 | kBool).contains(op.input(0).type) || !elements || elements->empty()) return;
    const auto fold = [&](std::span<const Dim> all) {
      return std::accumulate(all.begin() + 1, all.end(), all[0], symbolic_);
    };
    op.set_elements(0, {unless_wrapping(op.input(0).type, {elements->begin(), elements->end()}, fold)});
  }

  Method method_;
  SymbolicFold symbolic_;
  bool keeps_axes_;
  bool no_axes_means_none_ = false;
  Axes axes_;
};

template <Method kMethod, int kFirstOpsetWithInput = 18, SymbolicFold kSymbolic = nullptr>
void add(Registry& registry, std::string_view name, TypeSet types, unsigned properties = 0) {
  const KernelFactory factory = make<Reduce, kMethod, kFirstOpsetWithInput, kSymbolic>;
  registry.add(name, opsets(1, kFirstOpsetWithInput - 1), {types}, factory).is(properties);
  registry.add(name, since(kFirstOpsetWithInput), {types, optional(kInt64)}, factory).is(properties);
}

}  // namespace

void add_reduction_operators(Registry& registry) {
  constexpr TypeSet kSummable = kFloats | kIndices | ElementType::UInt32 | ElementType::UInt64;
  constexpr TypeSet kOrdered = kNumbers | kBool;
  add<plain<Fold::Sum>, 13, symbolic_sum>(registry, "ReduceSum", kSummable);
  add<plain<Fold::Product>, 18, symbolic_product>(registry, "ReduceProd", kSummable);
  add<extremum<Fold::Min>, 18, symbolic_min>(registry, "ReduceMin", kOrdered, Selects);
  add<extremum<Fold::Max>, 18, symbolic_max>(registry, "ReduceMax", kOrdered, Selects);
  add<plain<Fold::AbsSum>>(registry, "ReduceL1", kSummable);
  add<plain<Fold::SquareSum>>(registry, "ReduceSumSquare", kSummable);
  add<mean>(registry, "ReduceMean", kSummable);
  add<in_floats<l2>>(registry, "ReduceL2", kSummable);
  add<in_floats<log_sum>>(registry, "ReduceLogSum", kSummable);
  add<in_floats<log_sum_exp>>(registry, "ReduceLogSumExp", kSummable);
}

}  // namespace ortolan::impl::cpu
