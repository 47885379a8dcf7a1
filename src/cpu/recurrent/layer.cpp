#include "cpu/recurrent/layer.h"

#include <algorithm>
#include <array>

#include "base/check_cancelled.h"
#include "compute/float_mode.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

using namespace recurrent_input;

// The positions of the outputs.
constexpr uint8_t kY = 0, kFinalHidden = 1, kFinalMemory = 2;

/// The sizes of one call, and where things lie in either layout, in rows.
struct Layout {
  bool batch_first;
  int64_t steps;
  int64_t batch;
  int64_t directions;
  int64_t size;

  int64_t x_row(int64_t time, int64_t sample) const {
    return batch_first ? sample * steps + time : time * batch + sample;
  }
  int64_t state_row(int64_t direction, int64_t sample) const {
    return batch_first ? sample * directions + direction : direction * batch + sample;
  }
  int64_t y_row(int64_t time, int64_t direction, int64_t sample) const {
    return batch_first ? x_row(time, sample) * directions + direction
                       : time * directions * batch + state_row(direction, sample);
  }
};

/// Some samples in one direction: a recurrence that depends on no other.
struct Strand {
  int64_t direction;
  bool backwards;
  int64_t first;
  int64_t rows;
};

/// One call of a layer, after its inputs have been projected for all steps at once.
template <class T>
struct Sweep {
  const Execution& op;
  const CellOptions& options;
  GateWeights<T> recurrence;
  Layout layout;
  /// [directions, rows of X, gates, size].
  const T* projected;

  void run(const Strand& strand, const Threads& threads) const {
    // Once for all the products of all steps.
    std::optional<compute::FlushDenormals> flush;
    if (std::is_same_v<T, float>) flush.emplace();
    const int64_t size = layout.size;
    const int64_t width = options.gates() * size;
    const Scratch<T> scratch(strand.rows * (2 * size + width));
    Cell<T> cell{options,
                 recurrence,
                 threads,
                 strand.direction,
                 strand.rows,
                 size,
                 input_at(kBias, (2 * strand.direction + 1) * width),
                 input_at(kPeepholes, strand.direction * 3 * size),
                 scratch.data(),
                 scratch.data() + strand.rows * size,
                 scratch.data() + 2 * strand.rows * size};
    load_state(kInitialHidden, strand, cell.hidden);
    load_state(kInitialMemory, strand, cell.memory);
    const T* own = projected + strand.direction * layout.steps * layout.batch * width;
    const Scratch<const T*> inputs(strand.rows);
    for (int64_t step = 0; step < layout.steps; ++step, ++cell.steps_done) {
      check_cancelled();
      for (int64_t row = 0; row < strand.rows; ++row) {
        const int64_t sample = strand.first + row;
        inputs[row] = step < length(sample) ? own + layout.x_row(time(strand, sample, step), sample) * width : nullptr;
      }
      if (std::ranges::any_of(inputs, [](const T* input) { return input != nullptr; })) cell.step(inputs.span());
      if (op.has_output(kY)) store_step(strand, step, cell.hidden);
    }
    store_state(kFinalHidden, strand, cell.hidden);
    store_state(kFinalMemory, strand, cell.memory);
  }

  const T* input_at(size_t input, int64_t offset) const {
    return op.has_input(input) ? op.input(input).data<T>() + offset : nullptr;
  }

  int64_t length(int64_t sample) const {
    return op.has_input(kLengths) ? op.input(kLengths).data<int32_t>()[sample] : layout.steps;
  }

  int64_t time(const Strand& strand, int64_t sample, int64_t step) const {
    return strand.backwards && step < length(sample) ? length(sample) - 1 - step : step;
  }

  void copy_or_clear(const T* from, T* to) const {
    if (from != nullptr) {
      std::copy_n(from, layout.size, to);
    } else {
      std::fill_n(to, layout.size, 0);
    }
  }

  void load_state(size_t input, const Strand& strand, T* state) const {
    for (int64_t sample = strand.first; sample < strand.first + strand.rows; ++sample, state += layout.size) {
      copy_or_clear(input_at(input, layout.state_row(strand.direction, sample) * layout.size), state);
    }
  }

  /// Y is zero beyond a sample's length.
  void store_step(const Strand& strand, int64_t step, const T* hidden) const {
    for (int64_t sample = strand.first; sample < strand.first + strand.rows; ++sample, hidden += layout.size) {
      const int64_t row = layout.y_row(time(strand, sample, step), strand.direction, sample);
      copy_or_clear(step < length(sample) ? hidden : nullptr, op.output(kY).mutable_data<T>() + row * layout.size);
    }
  }

  /// A sample without steps ends in zeros, as in ONNX Runtime; the specification leaves it open.
  void store_state(size_t output, const Strand& strand, const T* state) const {
    if (!op.has_output(output)) return;
    for (int64_t sample = strand.first; sample < strand.first + strand.rows; ++sample, state += layout.size) {
      T* to = op.output(output).mutable_data<T>() + layout.state_row(strand.direction, sample) * layout.size;
      copy_or_clear(length(sample) > 0 ? state : nullptr, to);
    }
  }
};

CellOptions read_cell(NodeInfo& node, CellKind kind, int64_t directions) {
  constexpr std::array<std::string_view, 3> kDefaults{"Sigmoid", "Tanh", "Tanh"};
  const auto defaults =
      kind == CellKind::Rnn ? std::span(kDefaults).last(1) : std::span(kDefaults).first(kind == CellKind::Gru ? 2 : 3);
  CellOptions options{kind, Activation::read(node, defaults, directions)};
  if (node.has("clip")) options.clip = node.number("clip");
  if (options.clip && !(*options.clip >= 0)) {
    invalid_graph("its clip is {}, but bounds a magnitude. Make it positive, or leave it out.", *options.clip);
  }
  options.linear_before_reset = kind == CellKind::Gru && node.flag("linear_before_reset");
  options.input_forget = kind == CellKind::Lstm && node.flag("input_forget");
  options.is_usual = !options.clip && !options.input_forget;
  for (size_t i = 0; i < options.activations.size(); ++i)
    options.is_usual &= options.activations[i].name() == defaults[i % defaults.size()];
  return options;
}

void check_lengths(const Inference& op, int64_t steps) {
  const Tensor& lengths = *op.contents(kLengths);
  for (int64_t i = 0; i < lengths.size(); ++i) {
    if (lengths.integer_at(i) >= 0 && lengths.integer_at(i) <= steps) continue;
    invalid_argument("{}[{}] is {}, but '{}' has {} steps. Valid lengths are 0..{}.", op.input_name(kLengths), i,
                     lengths.integer_at(i), op.input_name(kX), steps, steps);
  }
}

}  // namespace

RecurrentLayer::RecurrentLayer(NodeInfo& node, CellKind kind, WeightOrder order)
    : order_(order),
      direction_(node.choice("direction", {"forward", "reverse", "bidirectional"}, Direction::Forward)),
      batch_first_(node.flag("layout")),
      cell_(read_cell(node, kind, directions())) {
  if (node.has("hidden_size")) hidden_size_ = node.integer("hidden_size");
  if (node.opset() < 7) node.ignore("output_sequence");
}

RecurrentLayer::Sizes RecurrentLayer::infer(Inference& op, Dim more_features) const {
  const bool gates_first = order_ == WeightOrder::GatesFirst;
  op.expect_rank(kX, 3, batch_first_ ? "[batch, steps, features]" : "[steps, batch, features]");
  op.expect_rank(kR, 3,
                 gates_first ? "[directions, gates * hidden_size, hidden_size]"
                             : "[directions, hidden_size, gates * hidden_size]");
  const Fact& x = op.input(kX);
  const Dim steps = x.dims[batch_first_ ? 1 : 0];
  const Dim batch = x.dims[batch_first_ ? 0 : 1];
  const Dim size = hidden_size_ ? Dim(*hidden_size_) : op.input(kR).dims[depth_axis()];
  const Dim width = size * cell_.gates();
  const Dims state = batch_first_ ? Dims{batch, directions(), size} : Dims{directions(), batch, size};
  const auto weight = [&](Dim depth) {
    return gates_first ? Dims{directions(), width, depth} : Dims{directions(), depth, width};
  };
  op.expect_dims(kR, weight(size));
  op.expect_dims(kW, weight(x.dims[2] + more_features));
  if (op.has_input(kBias)) op.expect_dims(kBias, {directions(), width * 2});
  if (op.has_input(kLengths)) op.expect_dims(kLengths, {batch});
  if (op.has_input(kInitialHidden)) op.expect_dims(kInitialHidden, state);
  if (op.has_input(kInitialMemory)) op.expect_dims(kInitialMemory, state);
  if (op.has_input(kPeepholes)) op.expect_dims(kPeepholes, {directions(), size * 3});
  if (op.contents(kLengths) != nullptr && steps.is_constant()) check_lengths(op, steps.value());
  Dims y = state;
  y.insert(batch_first_ ? 1 : 0, steps);
  op.set_output(kY, x.type, y);
  op.set_output(kFinalHidden, x.type, state);
  op.set_output(kFinalMemory, x.type, state);
  return {batch, size};
}

template <class T>
void RecurrentLayer::run(const Execution& op, GateWeights<T> projection, GateWeights<T> recurrence, Batch batch) const {
  const Layout layout{batch_first_, steps(op), op.input(kX).dim(batch_first_ ? 0 : 1), directions(),
                      op.input(kR).dim(depth_axis())};
  const int64_t width = cell_.gates() * layout.size;
  const int64_t rows = layout.steps * layout.batch;
  const Scratch<T> projected(checked_multiply(rows, directions() * width));
  const Sweep<T> sweep{op, cell_, recurrence, layout, projected.data()};
  for (int64_t direction = 0; direction < directions(); ++direction) {
    projection({direction, rows, op.input(kX).data<T>(), sweep.input_at(kBias, 2 * direction * width),
                projected.data() + direction * rows * width, op.threads()});
  }
  // Whole strands need no meeting of the threads after each step. With too few of them, each step is shared out.
  constexpr int64_t kLeastRows = 4;
  const int64_t most = batch == Batch::Whole ? 1 : ceil_div(op.threads().width(), directions());
  const int64_t wanted = std::clamp<int64_t>(layout.batch / kLeastRows, 1, most);
  const int64_t group = ceil_div(layout.batch, wanted);
  const int64_t groups = ceil_div(layout.batch, group);
  const auto run_strands = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i % groups * group;
      const bool backwards = direction_ == Direction::Reverse || i >= groups;
      sweep.run({i / groups, backwards, first, std::min(group, layout.batch - first)},
                end - begin == directions() * groups ? op.threads() : single_thread());
    }
  };
  parallel_for(op.threads(), directions() * groups, layout.steps * group * width * (layout.size / 4 + 8), run_strands);
}

template void RecurrentLayer::run(const Execution&, GateWeights<float>, GateWeights<float>, Batch) const;
template void RecurrentLayer::run(const Execution&, GateWeights<double>, GateWeights<double>, Batch) const;

int64_t RecurrentLayer::multiply_adds(const Execution& op) {
  return op.input(kX).dim(0) * op.input(kX).dim(1) * (op.input(kW).size() + op.input(kR).size());
}

}  // namespace ortolan::impl::cpu
