#include "cpu/microsoft/router.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "memory/scratch.h"
#include "provider/attribute_checks.h"

namespace ortolan::impl::cpu {
namespace {

/// Lists all experts, the best `count` first and in order. A NaN ranks highest, and so reaches the output.
void rank(std::span<const float> logits, int64_t count, bool first_wins_ties, std::span<int64_t> experts) {
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::partial_sort(experts, experts.begin() + count, {}, [&](int64_t expert) {
    return std::pair(std::isnan(logits[expert]) ? -std::numeric_limits<float>::infinity() : -logits[expert],
                     first_wins_ties ? expert : -expert);
  });
}

/// The sum of a softmax over these experts, of which the first is the best.
float softmax_sum(std::span<const float> logits, std::span<const int64_t> experts) {
  float sum = 0;
  for (const int64_t expert : experts) sum += std::exp(logits[expert] - logits[experts.front()]);
  return sum;
}

void normalize(std::span<Visit> visits) {
  float sum = 0;
  for (const Visit& visit : visits) sum += visit.weight;
  if (sum == 0) return;
  for (Visit& visit : visits) visit.weight /= sum;
}

}  // namespace

Router::Router(NodeInfo& node, Experts experts)
    : visits_per_token_(read_at_least(node, "k", 1, 1)),
      normalizes_(node.flag("normalize_routing_weights")),
      experts_(experts) {
  node.ignore("use_sparse_mixer");  // As ONNX Runtime's CPU kernels do.
}

void Router::route(int64_t token, std::span<const float> logits, const float* given, std::span<Visit> visits) const {
  const Scratch<int64_t> ranking(std::ssize(logits));
  const bool is_quantized = experts_ == Experts::Quantized;
  rank(logits, visits_per_token_, experts_ == Experts::Fp4, ranking.span());
  for (size_t i = 0; i < visits.size(); ++i) visits[i] = {token, ranking.span()[i], 0};
  if (given != nullptr) {
    for (Visit& visit : visits) visit.weight = given[visit.expert];
    if (normalizes_ && experts_ != Experts::Fp4) normalize(visits);
  } else {
    const float sum =
        softmax_sum(logits, ranking.span().first(normalizes_ || is_quantized ? visits.size() : logits.size()));
    for (Visit& visit : visits) visit.weight = std::exp(logits[visit.expert] - logits[ranking[0]]) / sum;
  }
  constexpr float kNegligible = 1e-8F;
  for (Visit& visit : visits) {
    if (is_quantized && visit.weight <= kNegligible) visit.weight = 0;
  }
}

}  // namespace ortolan::impl::cpu
