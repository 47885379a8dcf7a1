#include <algorithm>
#include <array>

#include "compute/vectorized.h"
#include "cpu/movement/indices.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class EmbeddingBag final : public Kernel {
 public:
  explicit EmbeddingBag(NodeInfo& node)
      : Kernel({.looks_up = true}), averages_(ops::read<ops::EmbeddingBag>(node).averages) {}

  void infer(Inference& op) const override {
    check_indices(op, 0);
    Dims dims = op.input(1).dims;
    dims.back() = op.input(0).dim(1);
    op.set_output(0, ElementType::Float32, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& table = op.input(0);
    const int64_t width = table.dim(1);
    const int64_t size = op.input(1).dim(-1);
    const Scratch<int64_t> rows(op.input(1).size());
    resolve_indices(op.input(1), table.dim(0), rows.span());
    const double divisor = averages_ ? static_cast<double>(std::max<int64_t>(size, 1)) : 1;
    parallel_for(op.threads(), op.output().size() / width, (size + 4) * width, [&](int64_t begin, int64_t end) {
      compute::vectorized([=, from = table.data<float>(), to = op.output().mutable_data<float>(), rows = rows.span()] {
        for (int64_t i = begin; i < end; ++i) {
          const Bag bag{from, width, rows.subspan(i * size, size), divisor, to + i * width};
          bag.add_up<1>(bag.add_up<4>(bag.add_up<32>(0)));
        }
      });
    });
  }

 private:
  struct Bag {
    const float* table;
    int64_t width;
    std::span<const int64_t> rows;
    double divisor;
    float* result;

    /// From `column` on, as far as whole blocks of `Columns` reach. Sums are float64, as in ReduceSum.
    template <int64_t Columns>
    int64_t add_up(int64_t column) const {
      for (; column + Columns <= width; column += Columns) {
        std::array<double, Columns> sums;
        sums.fill(rows.empty() ? 0.0 : -0.0);
        for (const int64_t row : rows) {
          const float* const from = table + row * width + column;
#pragma GCC unroll 8
          for (int64_t j = 0; j < Columns; ++j) sums[j] += from[j];
        }
        for (int64_t j = 0; j < Columns; ++j) result[column + j] = static_cast<float>(sums[j] / divisor);
      }
      return column;
    }
  };

  bool averages_;
};

}  // namespace

void add_embedding_bag_operators(Registry& registry) {
  registry.add(ops::EmbeddingBag::kName, {kFloat32, kIndices}, make<EmbeddingBag>);
}

}  // namespace ortolan::impl::cpu
