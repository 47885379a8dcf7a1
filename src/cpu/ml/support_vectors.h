#pragma once

#include <vector>

#include "compute/elementwise/program.h"
#include "cpu/ml/affine_map.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// An SVM's support vectors and the kernel function that compares a row with each.
class SupportVectors {
 public:
  /// Reads "support_vectors", which holds `count` > 0 of them, "kernel_type" and "kernel_params".
  SupportVectors(NodeInfo& node, int64_t count);

  int64_t count() const { return count_; }
  int64_t feature_count() const { return feature_count_; }
  /// The work in one row, for `parallel_for`.
  int64_t row_cost() const { return count_ * (feature_count_ / 16 + 4); }

  /// From contiguous [rows, features] to contiguous [rows, count].
  void compare(const float* features, int64_t rows, float* similarities, const Threads& threads) const;

 private:
  enum class Function : uint8_t { Linear, Polynomial, Radial, Sigmoid };

  void prepare_radial(std::span<const float> vectors);
  void radial_exponents_by_products(const float* features, int64_t rows, float* exponents,
                                    const Threads& threads) const;
  void radial_exponents_by_differences(const float* row, float* exponents) const;
  void raise(std::span<float> values) const;

  int64_t count_;
  int64_t feature_count_;
  Function function_;
  float gamma_ = 0;
  float degree_ = 0;
  AffineMap products_;
  /// What is left to do after the products.
  compute::Program finish_;
  // A radial kernel has one of these: the mean of the vectors, or the vectors as [features, count].
  std::vector<float> centre_;
  std::vector<float> transposed_;
};

}  // namespace ortolan::impl::cpu
