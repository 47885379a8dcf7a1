#pragma once

#include <array>
#include <span>

#include "base/function_ref.h"
#include "compute/matrix/matrix.h"
#include "ops/layers.h"
#include "provider/kernel.h"

namespace ortolan::impl::cpu {

/// Where the inputs of a layer (ops/layers.h) lie among a node's. One that it lacks lies past the end.
class LayerInputs {
 public:
  /// For a node that has them in this order.
  explicit LayerInputs(std::span<const ops::layer::Input> order) {
    positions_.fill(SIZE_MAX);
    for (size_t i = 0; i < order.size(); ++i) positions_[order[i]] = i;
  }
  /// For layer `index` of an internal operator, each of whose layers has `count` inputs after X.
  LayerInputs(size_t index, size_t count) {
    for (size_t i = 1; i < positions_.size(); ++i) positions_[i] = i <= count ? (index * count) + i : SIZE_MAX;
  }

  size_t operator[](ops::layer::Input input) const { return positions_[input]; }

 private:
  std::array<size_t, ops::layer::InputCount> positions_{};
};

/// All that differs between layers by the format of their weights: how those are checked, packed and handed to
/// `compute::multiply`. A new format is a subclass, and a line in `make_format` (linear.cpp).
class WeightFormat {
 public:
  WeightFormat(const LayerInputs& inputs, bool transposed) : at(inputs), transposed_(transposed) {}
  virtual ~WeightFormat() = default;

  const LayerInputs at;

  /// Checks the weight against the last axis of X, and gives its columns. As it stands, for a matrix of elements.
  virtual Dim columns(const Inference& op) const;
  /// Checks the format's other inputs, and gives the type of the output. As it stands, for floats in and out.
  virtual ElementType output_type(const Inference& op, const Dims& dims, Dim channels) const;

  virtual void prepare(Preparation& op) = 0;

  /// Completes a product that has its program, and what `start_product` gives. Then calls `use`, until
  /// the end of which it keeps alive what the product points to.
  virtual void describe(const Execution& op, compute::Product& product, FunctionRef<void()> use) const = 0;

  /// Checks all inputs but the weight, and describes an output that has these dimensions and channels.
  void infer(Inference& op, size_t output, const Dims& dims, Dim channels) const;
  /// A product that has its columns, its output and any bias of floats. `output` is contiguous, with its channels last.
  compute::Product start_product(const Execution& op, const Tensor& output) const;
  int32_t x_zero_point(const Execution& op) const;

 protected:
  bool is_transposed() const { return transposed_; }

 private:
  bool transposed_;
};

}  // namespace ortolan::impl::cpu
