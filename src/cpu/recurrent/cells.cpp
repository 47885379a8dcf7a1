#include "cpu/recurrent/cells.h"

#include <algorithm>

#include "compute/elementwise/gates.h"

namespace ortolan::impl::cpu {
namespace {

template <class T>
void add(const T* from, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += from[i];
}

template <class T>
void add_products(const T* a, const T* b, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] += a[i] * b[i];
}

template <class T>
void multiply(const T* a, const T* b, int64_t count, T* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = a[i] * b[i];
}

/// Applies the cell's activation number `which` of `per_direction` to the clipped `x`.
template <class T>
void activate(const Cell<T>& cell, int64_t which, int64_t per_direction, T* x, int64_t count) {
  if (const std::optional<T> limit = cell.options.clip) {
    for (int64_t i = 0; i < count; ++i) x[i] = std::clamp(x[i], -*limit, *limit);
  }
  cell.options.activations[cell.direction * per_direction + which].apply(x, count);
}

/// Multiplies `state` by one part of the recurrent weights, and adds that part's bias.
template <class T>
void recur(const Cell<T>& cell, int64_t part, const T* state, T* to) {
  const T* bias = cell.recurrence_bias != nullptr ? cell.recurrence_bias + part * cell.size : nullptr;
  cell.recurrence(
      {cell.direction * cell.options.parts() + part, cell.rows, state, bias, to, cell.threads, cell.steps_done});
}

template <class T>
void step_rnn(const Cell<T>& cell, std::span<const T* const> inputs) {
  recur(cell, 0, cell.hidden, cell.work);
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] == nullptr) continue;
    T* hidden = cell.hidden + row * cell.size;
    std::copy_n(cell.work + row * cell.size, cell.size, hidden);
    add(inputs[row], cell.size, hidden);
    activate(cell, 0, 1, hidden, cell.size);
  }
}

/// A GRU's products with its state: all three gates' at once, or else all but the candidate's, which waits for the
/// reset.
template <class T>
class GruSums {
 public:
  explicit GruSums(const Cell<T>& cell)
      : cell_(cell),
        gate_stride_(resets_last() ? cell.size : cell.rows * cell.size),
        row_stride_(resets_last() ? 3 * cell.size : cell.size) {
    recur(cell, 0, cell.hidden, update(0));
    if (!resets_last()) recur(cell, 1, cell.hidden, reset(0));
  }

  T* update(int64_t row) const { return cell_.work + row * row_stride_; }
  T* reset(int64_t row) const { return update(row) + gate_stride_; }
  T* candidate(int64_t row) const { return reset(row) + gate_stride_; }

  /// What the reset gate scales, and where the result goes.
  const T* before_reset(int64_t row) const { return resets_last() ? candidate(row) : cell_.hidden + row * cell_.size; }
  T* after_reset(int64_t row) const { return resets_last() ? candidate(row) : reset(row); }
  /// Once that is done for all rows.
  void finish_candidates() const {
    if (!resets_last()) recur(cell_, 2, reset(0), candidate(0));
  }

 private:
  bool resets_last() const { return cell_.options.linear_before_reset; }

  const Cell<T>& cell_;
  int64_t gate_stride_, row_stride_;
};

template <class T>
void step_gru(const Cell<T>& cell, std::span<const T* const> inputs) {
  const int64_t size = cell.size;
  const GruSums<T> sums(cell);
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] == nullptr) continue;
    add(inputs[row] + size, size, sums.reset(row));
    activate(cell, 0, 2, sums.reset(row), size);
    multiply(sums.reset(row), sums.before_reset(row), size, sums.after_reset(row));
  }
  sums.finish_candidates();
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] == nullptr) continue;
    T* const update = sums.update(row);
    T* const candidate = sums.candidate(row);
    T* const hidden = cell.hidden + row * size;
    add(inputs[row], size, update);
    activate(cell, 0, 2, update, size);
    add(inputs[row] + 2 * size, size, candidate);
    activate(cell, 1, 2, candidate, size);
    for (int64_t i = 0; i < size; ++i) hidden[i] = (1 - update[i]) * candidate[i] + update[i] * hidden[i];
  }
}

/// `gates` holds the sums for the input, output, forget and cell gates of one row.
template <class T>
void update_lstm_row(const Cell<T>& cell, T* gates, T* memory, T* hidden) {
  const int64_t size = cell.size;
  T* const input = gates;
  T* const output = input + size;
  T* const forget = output + size;
  T* const candidate = forget + size;
  if (cell.peepholes == nullptr) {
    activate(cell, 0, 3, gates, 3 * size);
  } else {
    add_products(cell.peepholes, memory, size, input);
    add_products(cell.peepholes + 2 * size, memory, size, forget);
    activate(cell, 0, 3, input, size);
    activate(cell, 0, 3, forget, size);
  }
  for (int64_t i = 0; cell.options.input_forget && i < size; ++i) forget[i] = 1 - input[i];
  activate(cell, 1, 3, candidate, size);
  multiply(forget, memory, size, memory);
  add_products(input, candidate, size, memory);
  if (cell.peepholes != nullptr) {
    add_products(cell.peepholes + size, memory, size, output);
    activate(cell, 0, 3, output, size);
  }
  // The clip bounds the gates' sums, not the memory.
  std::copy_n(memory, size, hidden);
  cell.options.activations[cell.direction * 3 + 2].apply(hidden, size);
  multiply(output, hidden, size, hidden);
}

template <class T>
void step_lstm(const Cell<T>& cell, std::span<const T* const> inputs) {
  recur(cell, 0, cell.hidden, cell.work);
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] == nullptr) continue;
    T* gates = cell.work + row * 4 * cell.size;
    add(inputs[row], 4 * cell.size, gates);
    update_lstm_row(cell, gates, cell.memory + row * cell.size, cell.hidden + row * cell.size);
  }
}

void step_usual_gru(const Cell<float>& cell, std::span<const float* const> inputs) {
  const int64_t size = cell.size;
  const GruSums<float> sums(cell);
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] != nullptr)
      compute::pass_through_gate({inputs[row] + size, sums.reset(row)}, sums.before_reset(row), size,
                                 sums.after_reset(row));
  }
  sums.finish_candidates();
  for (int64_t row = 0; row < cell.rows; ++row) {
    if (inputs[row] == nullptr) continue;
    compute::update_gru({inputs[row], sums.update(row)}, {inputs[row] + 2 * size, sums.candidate(row)}, size,
                        cell.hidden + row * size);
  }
}

void step_usual_lstm(const Cell<float>& cell, std::span<const float* const> inputs) {
  recur(cell, 0, cell.hidden, cell.work);
  for (int64_t row = 0, at = 0; row < cell.rows; ++row, at += cell.size) {
    if (inputs[row] != nullptr)
      compute::update_lstm({inputs[row], cell.work + 4 * at}, cell.size, cell.memory + at, cell.hidden + at);
  }
}

}  // namespace

template <class T>
void Cell<T>::step(std::span<const T* const> inputs) const {
  if constexpr (std::is_same_v<T, float>) {
    if (options.is_usual && options.kind == CellKind::Gru) return step_usual_gru(*this, inputs);
    if (options.is_usual && options.kind == CellKind::Lstm && peepholes == nullptr)
      return step_usual_lstm(*this, inputs);
  }
  switch (options.kind) {
    case CellKind::Rnn: return step_rnn(*this, inputs);
    case CellKind::Gru: return step_gru(*this, inputs);
    case CellKind::Lstm: return step_lstm(*this, inputs);
  }
}

template struct Cell<float>;
template struct Cell<double>;

}  // namespace ortolan::impl::cpu
