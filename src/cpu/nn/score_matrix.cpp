#include "cpu/nn/score_matrix.h"

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/gemm/gemm.h"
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
Tensor grouped_product(const Tensor& a, const Tensor& b, const Threads& threads) {
  Tensor product = Tensor::allocate(a.type(), {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
  const int64_t groups = b.dim(1);
  if (product.size() > 0) compute::matmul(grouped(a, groups), grouped(b, groups), grouped(product, groups), threads);
  return product;
}

}  // namespace

Tensor scaled_scores(const Tensor& q, const Tensor& k, double scale, const Threads& threads) {
  Tensor scores = grouped_product(q, k.permuted({0, 1, 3, 2}), threads);
  dispatch<kNativeFloats>(scores.type(), [&]<class T>() {
    for (T& score : scores.mutable_span<T>()) score *= static_cast<T>(scale);
  });
  return scores;
}

void weigh_values(const Tensor& weights, const Tensor& v, const Tensor& output, const Threads& threads) {
  const Tensor product = grouped_product(weights, v, threads);
  compute::copy(compute::converted(product, output.type(), threads), output, threads);
}

}  // namespace ortolan::impl::cpu
