#include "cpu/nn/score_matrix.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/elementwise/elementwise_loop.h"
#include "compute/matrix/matrix.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// Splits the heads into [groups, heads in a group].
Tensor grouped(const Tensor& x, int64_t groups) {
  const int64_t members = x.dim(1) / groups;
  return x.strided({x.dim(0), groups, members, x.dim(2), x.dim(3)},
                   {x.stride(0), members * x.stride(1), x.stride(1), x.stride(2), x.stride(3)});
}

/// Each head of `a` times the head of `b` that its group shares.
Tensor grouped_product(const Tensor& a, const Tensor& b, const Threads& threads, const Tensor* place = nullptr) {
  Tensor product = place != nullptr ? *place : Tensor::allocate(a.type(), {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
  const int64_t groups = b.dim(1);
  if (product.size() > 0) compute::matmul(grouped(a, groups), grouped(b, groups), grouped(product, groups), threads);
  return product;
}

/// `sink` is the score of one more key.
void softmax_with_sink(std::span<float> scores, float sink) {
  float peak = std::max(sink, std::numeric_limits<float>::lowest());
  for (const float score : scores) peak = std::max(peak, score);
  float total = std::exp(sink - peak);
  for (float& score : scores) total += score = std::exp(score - peak);
  for (float& score : scores) score = total != 0 ? score / total : 0;
}

}  // namespace

Tensor scaled_scores(const Tensor& q, const Tensor& k, double scale, const Threads& threads, const Tensor* place) {
  Tensor scores = grouped_product(q, k.permuted({0, 1, 3, 2}), threads, place);
  dispatch<kNativeFloats>(scores.type(), [&]<class T>() {
    compute::map_each<T, T>({&scores}, scores, threads, 1,
                            [factor = static_cast<T>(scale)](T score) { return score * factor; });
  });
  return scores;
}

Tensor visible_scores(const compute::Attention& attention, bool after_softmax, const Threads& threads) {
  Tensor scores = scaled_scores(attention.q, compute::converted(attention.k, ElementType::Float32, threads),
                                attention.scale, threads);
  const Shape rows = scores.shape().slice(0, 3);
  const int64_t keys = scores.dim(3);
  const Tensor* mask = attention.mask;
  const Tensor bias = mask != nullptr ? mask->broadcast_to(rows + Shape{mask->dim(3)}) : Tensor();
  parallel_for(threads, element_count(rows), 16 * keys, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Shape at = unravel(i, rows);
      const auto [first, last] = attention.window.visible(at[0], at[2], keys);
      float* const row = scores.mutable_data<float>() + (i * keys);
      std::fill(row, row + first, 0.0F);
      std::fill(row + last, row + keys, 0.0F);
      for (int64_t key = first; key < last; ++key) {
        if (attention.softcap != 0) row[key] = attention.softcap * std::tanh(row[key] / attention.softcap);
        if (mask == nullptr) continue;
        row[key] += bias.data<float>()[(at[0] * bias.stride(0)) + (at[1] * bias.stride(1)) + (at[2] * bias.stride(2)) +
                                       (key * bias.stride(3))];
      }
      const float sink = attention.sinks != nullptr ? attention.sinks[at[1]] : -std::numeric_limits<float>::infinity();
      if (after_softmax) softmax_with_sink({row + first, row + last}, sink);
    }
  });
  return scores;
}

void weigh_values(const Tensor& weights, const Tensor& v, const Tensor& output, const Threads& threads) {
  const Tensor product = grouped_product(weights, v, threads);
  compute::copy(compute::converted(product, output.type(), threads), output, threads);
}

}  // namespace ortolan::impl::cpu
