#pragma once

#include <memory>

#include "provider/kernel.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// One linear layer of all the experts of a mixture. It is packed where it is constant, and a product reads only its
/// own expert's part.
class ExpertLayer {
 public:
  virtual ~ExpertLayer() = default;

  /// The input that has a row for each column of the matrices: [experts, columns, weights, bytes or blocks].
  size_t weights() const { return weights_; }

  /// Throws unless the layer's inputs suit these sizes.
  void check(const Inference& op, Dim experts, Dim depth, Dim columns) const;
  virtual void prepare(Preparation& op) = 0;
  /// `c = a * matrix + bias`, where `a` and `c` are contiguous.
  virtual void multiply(const Execution& op, int64_t expert, int64_t rows, const float* a, float* c) const = 0;

 protected:
  ExpertLayer(size_t weights, size_t bias) : weights_(weights), bias_(bias) {}

  virtual void check_matrices(const Inference& op, Dim experts, Dim depth, Dim columns) const = 0;
  /// May be null.
  const float* bias_of(const Execution& op, int64_t expert) const;

 private:
  size_t weights_;
  size_t bias_;
};

/// The layer fc1, fc2 or fc3 of a MoE node and of a QMoE node, by its number; null if the node lacks it.
std::unique_ptr<ExpertLayer> float_layer(NodeInfo& node, size_t number);
std::unique_ptr<ExpertLayer> quantized_layer(NodeInfo& node, size_t number);
/// For a QMoE node whose `quant_type` is "fp4", which is MXFP4, or "nvfp4".
std::unique_ptr<ExpertLayer> fp4_layer(NodeInfo& node, size_t number);

}  // namespace ortolan::impl::cpu
