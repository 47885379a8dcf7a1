#pragma once

#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "compute/conv/conv.h"
#include "compute/matrix/rotated/pack.h"
#include "provider/execution.h"
#include "provider/preparation.h"

namespace ortolan::impl::cpu {

/// The weight of a convolution, usually its input 1: packed once if it is a constant, and otherwise in each call.
class FilterWeights {
 public:
  /// Unless `may_transform`, the profile rules out Winograd's algorithm. Otherwise only a dilated kernel needs one.
  explicit FilterWeights(bool may_transform = false, bool is_dilated = false)
      : may_transform_(may_transform), is_dilated_(is_dilated) {}

  static FilterWeights of_input(size_t input) {
    FilterWeights weights;
    weights.input_ = input;
    return weights;
  }

  /// With `integer_bits`, the weight is rounded, and `use` then gives no floats.
  void prepare(Preparation& op, int64_t groups, bool transposed, int64_t integer_bits = 0);
  /// Null unless the weight is rounded.
  const compute::RotatedMatrix* rotated() const { return rotated_ ? &*rotated_ : nullptr; }

  /// Calls `body` with the packed form of a weight that the kernel sees as float32. Without a `window`, or if it
  /// does not suit Winograd's algorithm, a weight that is packed in each call is not profiled for that.
  void use(const Execution& op, const compute::Filter& filter,
           FunctionRef<void(const float*, const compute::FilterProfile&)> body,
           const compute::Window* window = nullptr) const;

 private:
  compute::FilterProfile profile_of(const compute::Filter& filter, const float* packed, bool may_transform) const;

  size_t input_ = 1;
  bool may_transform_;
  bool is_dilated_;
  std::shared_ptr<const Buffer> packed_;
  std::optional<compute::RotatedMatrix> rotated_;
  compute::FilterProfile profile_;
};

}  // namespace ortolan::impl::cpu
