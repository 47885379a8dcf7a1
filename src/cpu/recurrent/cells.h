#pragma once

#include "cpu/recurrent/activation.h"
#include "parallel/threads.h"

namespace ortolan::impl::cpu {

enum class CellKind : uint8_t { Rnn, Gru, Lstm };

/// What the attributes say of one step.
struct CellOptions {
  CellKind kind;
  /// Of each direction in turn.
  std::vector<Activation> activations;
  std::optional<float> clip;
  bool linear_before_reset = false;
  bool input_forget = false;
  /// Whether the activations are the defaults, with no clip and no `input_forget`.
  bool is_usual = false;

  int64_t gates() const { return kind == CellKind::Lstm ? 4 : kind == CellKind::Gru ? 3 : 1; }
  /// Into how many matrices the recurrent weights of a direction are cut: in a GRU that resets first, the gates do not
  /// all read the same state.
  int64_t parts() const { return kind == CellKind::Gru && !linear_before_reset ? 3 : 1; }
};

/// `c = a * matrix + bias`, with one of the matrices that a weight holds. `a` and `c` are contiguous.
template <class T>
struct GateProduct {
  /// Numbered through the parts of each direction.
  int64_t matrix;
  int64_t rows;
  const T* a;
  /// May be null.
  const T* bias;
  T* c;
  const Threads& threads;
  /// For a product with the state, how many steps came before.
  int64_t step = 0;
};

/// A layer's W or R, in whatever form it is held.
template <class T>
using GateWeights = FunctionRef<void(const GateProduct<T>&)>;

/// One direction of a layer, for some rows of the batch.
template <class T>
struct Cell {
  const CellOptions& options;
  GateWeights<T> recurrence;
  const Threads& threads;
  int64_t direction;
  int64_t rows;
  int64_t size;
  // This direction's, or null.
  const T* recurrence_bias;
  const T* peepholes;
  // The state, [rows, size] each. Only an LSTM has a memory.
  T* hidden;
  T* memory;
  /// Room for [rows, gates, size].
  T* work;
  int64_t steps_done = 0;

  /// Advances the rows that have an input, which is the product of X and W with its bias, [gates, size].
  void step(std::span<const T* const> inputs) const;
};

}  // namespace ortolan::impl::cpu
