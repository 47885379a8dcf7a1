#include "cpu/ml/affine_map.h"

#include <algorithm>

#include "compute/matrix/matrix.h"
#include "compute/reduce/weighted_sum.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {

AffineMap::AffineMap(std::span<const float> weights, std::span<const float> bias)
    : inputs_(std::ssize(weights) / std::ssize(bias)), bias_(bias.begin(), bias.end()) {
  if (outputs() == 1) {
    single_weights_.assign(weights.begin(), weights.end());
  } else {
    const compute::StoredMatrix matrix{
        .type = ElementType::Float32, .depth = inputs_, .columns = outputs(), .transposed = true};
    packed_weights_ = compute::pack_matrix(matrix, std::as_bytes(weights).data());
  }
}

int64_t AffineMap::row_cost() const { return inputs_ * ceil_div(outputs(), compute::kPanelColumns) + 4 * outputs(); }

void AffineMap::apply(const float* rows, int64_t count, float* results, const Threads& threads) const {
  if (outputs() == 1) {
    const Scratch<double> sums(count);
    std::ranges::fill(sums, bias_[0]);
    compute::add_weighted_sums(rows, inputs_, single_weights_, sums.span());
    std::ranges::transform(sums, results, [](double sum) { return static_cast<float>(sum); });
    return;
  }
  compute::multiply({.data = rows, .count = count, .channels = inputs_},
                    {compute::Panels::of(packed_weights_), outputs(), {results, outputs(), bias_.data()}}, threads);
}

}  // namespace ortolan::impl::cpu
