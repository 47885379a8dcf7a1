// Attention for one query, term by term and in float64. It decides the rare rows that hold a NaN or an infinity.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/check_cancelled.h"
#include "compute/attention/kernels.h"
#include "compute/attention/stored_keys.h"

namespace ortolan::impl::compute {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

class Formula {
 public:
  Formula(const AttentionLayout& layout, const Query& query)
      : layout_(layout),
        attention_(layout.attention()),
        query_(query),
        head_{query.batch, query.head / layout.group()},
        first_(layout.visible(query).first),
        weights_(layout.visible(query).end - first_),
        row_(std::max(layout.depth(), layout.value_depth())) {}

  void run() const {
    float* const output = layout_.output(query_);
    const bool has_weights = find_weights();
    if (!has_weights && !attention_.zero_nan_weights) {
      std::fill_n(output, layout_.value_depth(), std::numeric_limits<float>::quiet_NaN());
      return;
    }
    if (!has_weights) std::ranges::fill(weights_, 0.0F);
    const Scratch<double> sums(layout_.value_depth());
    std::ranges::fill(sums, 0.0);
    for (int64_t key = 0; key < weights_.size(); ++key) {
      const float* value = read_row(layout_, attention_.v, head_, first_ + key, row_.data());
      for (int64_t i = 0; i < sums.size(); ++i) sums[i] += double{weights_[key]} * value[i];
    }
    std::ranges::transform(sums, output, [](double sum) { return static_cast<float>(sum); });
  }

 private:
  /// Returns false if they are NaN.
  bool find_weights() const {
    std::ranges::fill(weights_, 0.0F);
    if (attention_.mask != nullptr && weights_.size() > 0) {
      const float* bias = layout_.bias(query_, first_, weights_.size(), weights_.data());
      if (bias != weights_.data()) std::copy_n(bias, weights_.size(), weights_.data());
    }
    const float sink = attention_.sinks != nullptr ? attention_.sinks[query_.head] : kMinusInfinity;
    float peak = sink;
    // A row that its mask hides altogether is empty whatever its scores are.
    const bool is_masked = std::ranges::count(weights_, kMinusInfinity) == weights_.size();
    for (int64_t key = 0; key < weights_.size() && !(is_masked && attention_.zero_masked_rows); ++key) {
      weights_[key] += score(first_ + key);
      if (!(weights_[key] < -kMinusInfinity)) return false;
      peak = std::max(peak, weights_[key]);
    }
    if (peak == kMinusInfinity) {
      std::ranges::fill(weights_, 0.0F);
      return layout_.unattended(query_.batch) == 0;
    }
    double total = std::exp(sink - peak);
    for (float& weight : weights_) total += weight = std::exp(weight - peak);
    for (float& weight : weights_) weight = static_cast<float>(weight / total);
    return true;
  }

  float score(int64_t slot) const {
    if (float staging = 0; attention_.keep != nullptr && *layout_.keep(query_, slot, 1, &staging) != 0) return 0;
    const float* q = layout_.q(query_);
    const float* k = read_row(layout_, attention_.k, head_, slot, row_.data());
    const double product = attention_.scale * std::transform_reduce(q, q + layout_.depth(), k, 0.0, std::plus(),
                                                                    std::multiplies<double>());
    const double cap = attention_.softcap;
    return static_cast<float>(cap != 0 ? cap * std::tanh(product / cap) : product);
  }

  const AttentionLayout& layout_;
  const Attention& attention_;
  Query query_;
  KeyHead head_;
  int64_t first_;
  /// For the keys in the window: first their masks, then their scores, and last their weights.
  Scratch<float> weights_;
  Scratch<float> row_;
};

}  // namespace

void attend_by_formula(const AttentionLayout& layout, const Query& query) {
  check_cancelled();
  Formula(layout, query).run();
}

}  // namespace ortolan::impl::compute
