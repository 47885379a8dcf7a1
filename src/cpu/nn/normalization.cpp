#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/reduce/narrow_columns.h"
#include "compute/reduce/normalize.h"
#include "compute/reduce/reduce.h"
#include "compute/vectorized.h"
#include "cpu/reduce/lines.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

enum class Grouping : uint8_t { ByChannel, ByAttribute };

/// Also InstanceNormalization, where each channel is a group.
class GroupNormalization final : public Kernel {
 public:
  GroupNormalization(NodeInfo& node, Grouping grouping)
      : Kernel({.overwrites = {0}, .computes_in_float32 = true}), how_{.epsilon = node.number("epsilon", 1e-5F)} {
    if (grouping == Grouping::ByChannel) return;
    groups_ = node.integer("num_groups");
    if (groups_ <= 0)
      invalid_graph("attribute 'num_groups' is {}. Make it a positive divisor of the channels.", groups_);
    scales_groups_ = node.opset() < 21;
    // Moments are never found in less than float32.
    node.ignore("stash_type");
  }

  void infer(Inference& op) const override {
    const Fact& x = op.input(0);
    if (x.rank() < 2) op.expect_rank(0, 2, "[batch, channels], with any further axes");
    if (groups_ != 0 && x.dim(1).is_constant() && x.dim(1).value() % groups_ != 0) {
      invalid_argument("input '{}' has {} channels, which do not divide into {} groups. Correct 'num_groups'.",
                       op.input_name(0), x.dim(1), groups_);
    }
    for (const size_t i : {1U, 2U}) op.expect_dims(i, {scales_groups_ ? Dim(groups_) : x.dim(1)});
    op.set_output(0, x.type, x.dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const int64_t groups = groups_ != 0 ? groups_ : x.dim(1);
    const int64_t size = x.size() / x.dim(0) / groups;
    const int64_t scales = op.input(1).size() / groups;
    dispatch<kNativeFloats>(x.type(), [&]<class T>() {
      parallel_for(op.threads(), x.dim(0) * groups, (2 * size) + 128, [&](int64_t begin, int64_t end) {
        const int64_t run = size / scales;
        for (int64_t i = begin, group = begin % groups; i < end; ++i, group = group + 1 < groups ? group + 1 : 0) {
          const compute::NormalizedRow<T> row{.size = size,
                                              .x = x.data<T>() + (i * size),
                                              .scale = op.input(1).data<T>() + (group * scales),
                                              .bias = op.input(2).data<T>() + (group * scales),
                                              .run = run,
                                              .y = op.output().mutable_data<T>() + (i * size)};
          compute::normalize(row, how_);
        }
      });
    });
  }

 private:
  compute::Standardization how_;
  int64_t groups_ = 0;
  bool scales_groups_ = false;
};

class MeanVarianceNormalization final : public Kernel {
 public:
  explicit MeanVarianceNormalization(NodeInfo& node)
      : Kernel({.strided = {0}, .computes_in_float32 = true}),
        how_{.deviation_epsilon = node.opset() >= 29 ? node.number("epsilon", 1e-9F) : 1e-9F},
        axes_(node.has("axes") ? std::optional(Axes(node.integers("axes"))) : std::nullopt) {}

  void infer(Inference& op) const override {
    named_axes(op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Axes named = named_axes(x.rank());
    Axes kept;
    Axes reduced;
    for (int axis = 0; axis < x.rank(); ++axis) {
      (named.empty() || std::ranges::count(named, axis) > 0 ? reduced : kept).push_back(axis);
    }
    const Tensor source = x.permuted(kept + reduced);
    const int64_t size = element_count(source.shape().slice(kept.size()));
    dispatch<kNativeFloats>(x.type(), [&]<class T>() {
      const Scratch<T> memory(x.size());
      const Tensor rows(x.type(), source.shape(), memory.data());
      compute::copy(source, rows, op.threads());
      parallel_for(op.threads(), x.size() / size, (2 * size) + 128, [&](int64_t begin, int64_t end) {
        const T one = 1;
        for (T* row = &memory[begin * size]; row < memory.data() + (end * size); row += size) {
          compute::normalize(compute::NormalizedRow<T>{.size = size, .x = row, .scale = &one, .run = size, .y = row},
                             how_);
        }
      });
      compute::copy(rows, op.output().permuted(kept + reduced), op.threads());
    });
  }

 private:
  /// The default is for images, and may name axes that the input lacks.
  Axes named_axes(int rank) const {
    if (!axes_) return {0, 2, 3};
    Axes axes = *axes_;
    for (int64_t& axis : axes) axis = normalize_axis(axis, rank);
    return axes;
  }

  compute::Standardization how_;
  std::optional<Axes> axes_;
};

/// Scaling the line by its largest element keeps the sum of powers within range.
template <class T>
void divide_by_norm_carefully(T* line, int64_t length, int64_t stride, int power) {
  const auto sweep = [=](const auto& visit) {
    for_each_cancellably(length, 8, [&](int64_t i) { visit(line[i * stride]); });
  };
  T largest = 0;
  sweep([&](T x) { largest = std::max(largest, std::abs(x)); });
  if (largest == 0 || std::isinf(largest)) largest = 1;
  double total = 0;
  sweep([&](T& x) {
    x /= largest;
    total += power == 1 ? std::abs(x) : x * x;
  });
  const auto norm = static_cast<T>(total == 0 ? 1 : power == 1 ? total : std::sqrt(total));
  sweep([=](T& x) { x /= norm; });
}

/// For the lines `begin` to `end`-1.
template <class T>
void divide_lines(const T* x, const T* divisors, const Lines& lines, int64_t begin, int64_t end, T* y) {
  if (lines.inner == 1) {
    return compute::with_short_length(lines.length, [=](auto length) {
      compute::vectorized([=] {
        const int64_t size = length;
        for (int64_t line = begin; line < end; ++line) {
          const T divisor = divisors[line];
          ORTOLAN_INDEPENDENT
          for (int64_t i = 0; i < size; ++i) y[line * size + i] = x[line * size + i] / divisor;
        }
      });
    });
  }
  lines.for_each_block(begin, end, lines.inner, [=](int64_t first, int64_t width) {
    compute::vectorized([=] {
      for (int64_t i = 0, at = lines.start(first); i < lines.length; ++i, at += lines.inner) {
        ORTOLAN_INDEPENDENT
        for (int64_t j = 0; j < width; ++j) y[at + j] = x[at + j] / divisors[first + j];
      }
    });
  });
}

class LpNormalization final : public Kernel {
 public:
  explicit LpNormalization(NodeInfo& node)
      : Kernel({.overwrites = {0}, .computes_in_float32 = true}), axis_(node.integer("axis", -1)) {
    const int64_t power = node.integer("p", 2);
    if (power != 1 && power != 2)
      invalid_graph("attribute 'p' is {}, but only two norms are defined. Give 1 or 2.", power);
    power_ = static_cast<int>(power);
  }

  void infer(Inference& op) const override {
    normalize_axis(axis_, op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const int axis = normalize_axis(axis_, x.rank());
    const Lines lines(x.shape(), axis);
    if (!compute::has_narrow_columns(lines.length, lines.inner)) return normalize(x, lines, op.output(), op.threads());
    const compute::ColumnsAsRows columns(x, lines.length, lines.inner, op.threads());
    normalize(columns.rows(), Lines(columns.rows().shape(), 2), columns.rows(), op.threads());
    columns.write(op.output(), op.threads());
  }

 private:
  void normalize(const Tensor& x, const Lines& lines, const Tensor& y, const Threads& threads) const {
    const Scratch<double> totals(lines.count());
    reduce(power_ == 1 ? compute::Fold::AbsSum : compute::Fold::SquareSum,
           x.reshaped({lines.outer, lines.length, lines.inner}),
           {ElementType::Float64, {lines.outer, 1, lines.inner}, totals.data()}, threads);
    dispatch<kNativeFloats>(x.type(), [&]<class T>() {
      const Scratch<T> divisors(lines.count());
      parallel_for(threads, lines.count(), 2 * lines.length + 8, [&](int64_t begin, int64_t end) {
        // Within these bounds, the sum has lost nothing to underflow, and the norm fits either type.
        const auto is_usual = [total = totals.data()](int64_t i) {
          return (total[i] > 0x1p-100) & (total[i] < 0x1p100);
        };
        compute::vectorized([=, total = totals.data(), to = divisors.data(), takes_root = power_ == 2] {
          for (int64_t i = begin; i < end; ++i)
            to[i] = static_cast<T>(!is_usual(i) ? 1 : takes_root ? std::sqrt(total[i]) : total[i]);
        });
        divide_lines(x.data<T>(), divisors.data(), lines, begin, end, y.mutable_data<T>());
        for (int64_t i = begin; i < end; ++i) {
          if (!is_usual(i))
            divide_by_norm_carefully(y.mutable_data<T>() + lines.start(i), lines.length, lines.inner, power_);
        }
      });
    });
  }

  int64_t axis_;
  int power_;
};

}  // namespace

void add_normalization_operators(Registry& registry) {
  registry.add("InstanceNormalization", since(6), {kFloats, like(0), like(0)},
               make<GroupNormalization, Grouping::ByChannel>);
  registry.add("GroupNormalization", since(18), {kFloats, like(0), like(0)},
               make<GroupNormalization, Grouping::ByAttribute>);
  registry.add("MeanVarianceNormalization", since(9), {kFloats}, make<MeanVarianceNormalization>);
  registry.add("LpNormalization", since(1), {kFloats}, make<LpNormalization>);
}

}  // namespace ortolan::impl::cpu
