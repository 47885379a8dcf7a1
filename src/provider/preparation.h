#pragma once

#include <memory>
#include <vector>

#include "weights/constant.h"

namespace ortolan::impl {

/// What a kernel sees of its constant inputs, once, while a plan is made.
class Preparation {
 public:
  explicit Preparation(std::vector<const Constant*> constants)
      : constants_(std::move(constants)), released_(constants_.size()) {}

  /// Null if the input is absent or not a constant.
  const Constant* constant(size_t index) const { return index < constants_.size() ? constants_[index] : nullptr; }

  /// The packed form of a constant input, which is thereby released.
  std::shared_ptr<const Buffer> pack(size_t index, const std::shared_ptr<const Packer>& packer) {
    release(index);
    return constants_[index]->pack(packer);
  }

  /// Promises that neither `infer` nor `execute` will read this constant's elements.
  void release(size_t index) { released_[index] = true; }
  bool is_released(size_t index) const { return released_[index]; }

 private:
  std::vector<const Constant*> constants_;
  std::vector<bool> released_;
};

}  // namespace ortolan::impl
