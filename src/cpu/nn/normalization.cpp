#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/reduce/normalize.h"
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
        for (int64_t i = begin; i < end; ++i) {
          const compute::NormalizedRow<T> row{.size = size,
                                              .x = x.data<T>() + (i * size),
                                              .scale = op.input(1).data<T>() + (i % groups * scales),
                                              .bias = op.input(2).data<T>() + (i % groups * scales),
                                              .run = size / scales,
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

constexpr int64_t kMostColumns = 64;

/// For neighbouring columns of `size` elements that lie `stride` apart. Scaling each by its largest element keeps the
/// sum of powers within range.
template <class T>
void divide_by_norms(const T* x, int64_t size, int64_t stride, int64_t columns, int power, T* y) {
  T largest[kMostColumns] = {};
  double norms[kMostColumns] = {};
  const auto sweep = [&](const auto& visit) {
    Progress progress;
    for (int64_t row = 0; row < size * stride; row += stride) {
      progress.add(columns);
      for (int64_t column = 0; column < columns; ++column) visit(row + column, column);
    }
  };
  sweep([&](int64_t i, int64_t column) { largest[column] = std::max(largest[column], std::abs(x[i])); });
  for (T& scale : std::span(largest, columns)) scale = scale == 0 || std::isinf(scale) ? 1 : scale;
  sweep([&](int64_t i, int64_t column) {
    y[i] = x[i] / largest[column];
    norms[column] += power == 1 ? std::abs(y[i]) : y[i] * y[i];
  });
  for (int64_t column = 0; column < columns; ++column) {
    const double norm = power == 1 ? norms[column] : std::sqrt(norms[column]);
    largest[column] = norm == 0 ? 1 : static_cast<T>(norm);
  }
  sweep([&](int64_t i, int64_t column) { y[i] /= largest[column]; });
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
    const int64_t size = x.dim(axis);
    const int64_t inner = element_count(x.shape().slice(axis + 1));
    const int64_t parts = ceil_div(inner, kMostColumns);
    const int64_t cost = 4 * size * std::min(inner, kMostColumns);
    dispatch<kNativeFloats>(x.type(), [&]<class T>() {
      parallel_for(op.threads(), x.size() / (size * inner) * parts, cost, [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t first = task % parts * kMostColumns;
          const int64_t start = (task / parts * size * inner) + first;
          const T* from = x.data<T>() + start;
          T* to = op.output().mutable_data<T>() + start;
          if constexpr (std::is_same_v<T, float>) {
            if (inner == 1 && compute::try_divide_by_norm(from, size, power_, to)) continue;
          }
          divide_by_norms(from, size, inner, std::min(kMostColumns, inner - first), power_, to);
        }
      });
    });
  }

 private:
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
