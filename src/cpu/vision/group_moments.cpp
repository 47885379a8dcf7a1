#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/reduce/reduce.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class GroupMoments final : public Kernel, ops::GroupMoments {
 public:
  explicit GroupMoments(NodeInfo& node) : ops::GroupMoments(ops::read<ops::GroupMoments>(node)) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    std::fill(dims.begin() + 1, dims.end() - 1, Dim(1));
    op.set_output(Mean, ElementType::Float32, dims);
    op.set_output(InverseDeviation, ElementType::Float32, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& means = op.output(Mean);
    const Scratch<double> sums(means.size());
    const Scratch<double> squares(means.size());
    // Sums are in float64, which leaves room for the cancellation below.
    compute::reduce(compute::Fold::Sum, op.input(0), Tensor(ElementType::Float64, means.shape(), sums.data()),
                    op.threads());
    compute::reduce(compute::Fold::SquareSum, op.input(0), Tensor(ElementType::Float64, means.shape(), squares.data()),
                    op.threads());
    const int64_t width = means.dim(-1) / groups;
    const int64_t count = op.input(0).size() / means.size() * width;
    for (int64_t first = 0; first < means.size(); first += width) {
      const auto mean_of = [&](const double* totals) {
        return std::accumulate(totals + first, totals + first + width, 0.0) / static_cast<double>(count);
      };
      const double mean = mean_of(sums.data());
      const double variance = std::max(mean_of(squares.data()) - mean * mean, 0.0);
      std::fill_n(means.mutable_data<float>() + first, width, static_cast<float>(mean));
      std::fill_n(op.output(InverseDeviation).mutable_data<float>() + first, width,
                  static_cast<float>(1 / std::sqrt(variance + epsilon)));
    }
  }
};

}  // namespace

void add_group_moments_operators(Registry& registry) {
  registry.add(ops::GroupMoments::kName, {kFloat32}, make<GroupMoments>, 2);
}

}  // namespace ortolan::impl::cpu
