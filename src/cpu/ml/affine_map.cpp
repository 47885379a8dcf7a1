#include "cpu/ml/affine_map.h"

#include "compute/gemm.h"

namespace ortolan::impl::cpu {

AffineMap::AffineMap(std::span<const float> weights, std::span<const float> bias)
    : inputs_(std::ssize(weights) / std::ssize(bias)),
      weights_(
          compute::pack_matrix({ElementType::Float32, inputs_, std::ssize(bias), true}, std::as_bytes(weights).data())),
      bias_(bias.begin(), bias.end()) {}

int64_t AffineMap::row_cost() const { return inputs_ * ceil_div(outputs(), compute::kPanelColumns) + 4 * outputs(); }

void AffineMap::apply(const float* rows, int64_t count, int64_t row_stride, float* results,
                      const Threads& threads) const {
  const compute::Product product{.columns = outputs(),
                                 .packed_b = compute::Panels::of(weights_),
                                 .c = results,
                                 .c_row_stride = outputs(),
                                 .bias = bias_.data()};
  compute::gemm(count, inputs_, {rows, row_stride}, product, threads);
}

}  // namespace ortolan::impl::cpu
