#include <algorithm>
#include <numeric>

#include "cpu/linear/shape_rules.h"
#include "cpu/linear/weights.h"
#include "cpu/support/sort.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

class GroupedMatMul final : public Kernel {
 public:
  explicit GroupedMatMul(NodeInfo& node)
      : Kernel({.strided = {1}, .computes_in_float32 = true}), weights_(node.flag("transB")) {}

  void infer(Inference& op) const override {
    const bool transposed = weights_.is_transposed();
    op.expect_rank(0, 2, "[tokens, K]");
    op.expect_rank(1, 3, transposed ? "[groups, N, K]" : "[groups, K, N]");
    op.expect_rank(2, 2, "[tokens, selections]");
    check_depths(op, 0, 1, 1, transposed ? 2 : 1);
    const Dim tokens = op.input(0).dims[0];
    const Dim selections = op.input(2).dims[1];
    const Dim groups = op.input(1).dims[0];
    const Dim columns = op.input(1).dims[transposed ? 1 : 2];
    op.expect_dims(2, {tokens, selections});
    if (op.has_input(3)) op.expect_dims(3, {groups, columns});
    if (op.contents(2) != nullptr && groups.is_constant()) check_indices(op, groups.value());
    op.set_output(0, op.input(0).type, {tokens, selections, columns});
  }

  void prepare(Preparation& op) override { weights_.prepare(op, 1, 3); }

  void execute(Execution& op) const override {
    const Tensor& indices = op.input(2);
    const Scratch<int64_t> groups(indices.size());
    for_each_cancellably(groups.size(), 8, [&](int64_t i) { groups[i] = indices.integer_at(i); });
    const Scratch<int64_t> slots(indices.size());
    std::iota(slots.begin(), slots.end(), 0);
    sort_cancellably(slots.begin(), slots.end(), [&](int64_t a, int64_t b) { return groups[a] < groups[b]; });
    for (const int64_t* first = slots.begin(); first != slots.end();) {
      check_cancelled();
      const int64_t group = groups[*first];
      const int64_t* last =
          std::find_if<const int64_t*>(first, slots.end(), [&](int64_t slot) { return groups[slot] != group; });
      dispatch<kNativeFloats>(op.input(0).type(), [&]<class T>() { multiply_group<T>(op, group, {first, last}); });
      first = last;
    }
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * op.input(0).dim(1); }

 private:
  static void check_indices(const Inference& op, int64_t groups) {
    const Tensor& indices = *op.contents(2);
    for (int64_t i = 0; i < indices.size(); ++i) {
      const int64_t group = indices.integer_at(i);
      if (group >= 0 && group < groups) continue;
      invalid_argument("index {} at {}{} names no group of '{}', which has {}. Valid indices are 0..{}.", group,
                       op.input_name(2), unravel(i, indices.shape()), op.input_name(1), groups, groups - 1);
    }
  }

  /// Gathers the tokens that chose a group, so that its weights are read once. A slot is a row of the output.
  template <class T>
  void multiply_group(const Execution& op, int64_t group, std::span<const int64_t> slots) const {
    const int64_t rows = std::ssize(slots);
    const int64_t depth = op.input(0).dim(1);
    const int64_t selections = op.output().dim(1);
    const int64_t columns = op.output().dim(2);
    const Scratch<T> tokens(checked_multiply(rows, depth));
    const Scratch<T> results(rows * columns);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(op.input(0).data<T>() + slots[row] / selections * depth, depth, tokens.data() + row * depth);
    }
    const T* bias = op.has_input(3) ? op.input(3).data<T>() + group * columns : nullptr;
    weights_.multiply<T>(op.input(1), group, 1, rows, tokens.data(), bias, results.data(), op.threads());
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(results.data() + row * columns, columns, op.output().mutable_data<T>() + slots[row] * columns);
    }
  }

  Weights weights_;
};

}  // namespace

void add_grouped_matmul_operators(Registry& registry) {
  registry.add("GroupedMatMul", since(29), {kFloats, like(0), kIndices, optional(like(0))}, make<GroupedMatMul>);
}

}  // namespace ortolan::impl::cpu
