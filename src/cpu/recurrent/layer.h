#pragma once

#include "cpu/recurrent/cells.h"
#include "provider/kernel.h"

namespace ortolan::impl::cpu {

/// The positions of a recurrent layer's inputs.
namespace recurrent_input {
inline constexpr uint8_t kX = 0, kW = 1, kR = 2, kBias = 3, kLengths = 4, kInitialHidden = 5, kInitialMemory = 6,
                         kPeepholes = 7;
}  // namespace recurrent_input

/// What RNN, GRU and all kinds of LSTM share: everything but the products with their weights.
class RecurrentLayer {
 public:
  /// The order of the last two axes of W and R.
  enum class WeightOrder : uint8_t { GatesFirst, GatesLast };

  RecurrentLayer(NodeInfo& node, CellKind kind, WeightOrder order);

  const CellOptions& cell() const { return cell_; }
  int64_t directions() const { return direction_ == Direction::Bidirectional ? 2 : 1; }
  int64_t steps(const Execution& op) const { return op.input(recurrent_input::kX).dim(batch_first_ ? 1 : 0); }
  int64_t step_of_row(const Execution& op, int64_t row_of_x) const {
    return batch_first_ ? row_of_x % steps(op) : row_of_x / op.input(recurrent_input::kX).dim(1);
  }

  struct Sizes {
    Dim batch;
    Dim hidden;
  };

  /// W may take `more_features` after those of X, which it is then for the recurrence to multiply.
  Sizes infer(Inference& op, Dim more_features = 0) const;

  /// Whether a product with the state may take some of the samples, or needs them all.
  enum class Batch : uint8_t { MaySplit, Whole };

  template <class T>
  void run(const Execution& op, GateWeights<T> projection, GateWeights<T> recurrence,
           Batch batch = Batch::MaySplit) const;

  static int64_t multiply_adds(const Execution& op);

 private:
  enum class Direction : uint8_t { Forward, Reverse, Bidirectional };

  /// The axis of W and R that a product sums over.
  int depth_axis() const { return order_ == WeightOrder::GatesFirst ? 2 : 1; }

  WeightOrder order_;
  Direction direction_;
  bool batch_first_;
  std::optional<int64_t> hidden_size_;
  CellOptions cell_;
};

}  // namespace ortolan::impl::cpu
