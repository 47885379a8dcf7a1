#pragma once

#include <span>

#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// One token's visit to one expert, whose result counts with this weight.
struct Visit {
  int64_t token;
  int64_t expert;
  float weight;
};

/// Chooses the experts of a token from its logits: the largest, and among equals the last.
class Router {
 public:
  /// With integers, QMoE always normalises the softmax of its logits, and drops a weight that is negligible or
  /// negative. With 4-bit floats, it takes the first among equals, and given weights as they are.
  enum class Experts : uint8_t { Float, Quantized, Fp4 };

  Router(NodeInfo& node, Experts experts);

  int64_t visits_per_token() const { return visits_per_token_; }

  /// `given` is null, or has a weight for each expert, which takes the place of the logits' softmax.
  void route(int64_t token, std::span<const float> logits, const float* given, std::span<Visit> visits) const;

 private:
  int64_t visits_per_token_;
  bool normalizes_;
  Experts experts_;
};

}  // namespace ortolan::impl::cpu
