#include <algorithm>
#include <utility>

#include "base/check_cancelled.h"
#include "base/function_ref.h"
#include "compute/copy/copy.h"
#include "cpu/control/body.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// A list with one entry for each of `count` tensors, all 0 by default.
std::vector<int64_t> read_settings(NodeInfo& node, std::string_view name, size_t count) {
  if (!node.has(name)) return std::vector<int64_t>(count);
  const std::span<const int64_t> settings = node.integers(name);
  if (settings.size() != count) {
    invalid_graph("attribute '{}' has {} entries, but there are {} such tensors. Give one entry for each.", name,
                  settings.size(), count);
  }
  return {settings.begin(), settings.end()};
}

std::vector<int64_t> read_directions(NodeInfo& node, std::string_view name, size_t count) {
  std::vector<int64_t> directions = read_settings(node, name, count);
  if (std::ranges::any_of(directions, [](int64_t direction) { return direction != 0 && direction != 1; })) {
    invalid_graph("attribute '{}' is [{}]. Use 0 for forward and 1 for backward.", name, join(directions));
  }
  return directions;
}

size_t read_scanned_count(NodeInfo& node, size_t tensors) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || std::cmp_greater(count, tensors)) {
    invalid_graph("num_scan_inputs is {}, but the node has {} states and scan inputs. Use 1 to {}.", count, tensors,
                  tensors);
  }
  return static_cast<size_t>(count);
}

int64_t position_at(int64_t step, int64_t length, int64_t backward) { return backward != 0 ? length - 1 - step : step; }

/// The size that an input's axis shares with those before it.
Dim common_size(const Inference& op, size_t input, int axis, std::optional<Dim> so_far) {
  const Dim size = op.input(input).dims[axis];
  if (const std::optional<Dim> common = so_far ? unify(*so_far, size) : size) return *common;
  invalid_argument("axis {} of '{}' has size {}, but the inputs before it have {}. Give them all the same size there.",
                   axis, op.input_name(input), size, *so_far);
}

/// What both versions share. The body's inputs are (states..., slices...), and so are its outputs.
class ScanKernel : public Kernel {
 protected:
  ScanKernel(NodeInfo& node, size_t tensors)
      : scanned_(read_scanned_count(node, tensors)),
        states_(tensors - scanned_),
        body_(read_body(node, "body", tensors, std::max(states_, node.output_count()))) {}

  /// Takes the states at the start of `inputs` through `length` iterations. `read(input, step)` gives a slice of a scan
  /// input, and `write(output, step, slice)` takes one for each scan output that the node has.
  void iterate(const Execution& op, const ScratchValues& inputs, int64_t length,
               FunctionRef<Tensor(size_t, int64_t)> read,
               FunctionRef<void(size_t, int64_t, const Value&)> write) const {
    const ScratchValues outputs(body_.declared_outputs.size());
    for (int64_t step = 0; step < length; ++step) {
      check_cancelled();
      for (size_t i = 0; i < scanned_; ++i) inputs[states_ + i] = read(i, step);
      op.run_body(body_.index, inputs.span(), outputs.span());
      for (size_t i = 0; i < states_; ++i) inputs[i] = std::move(outputs[i]);
      for (size_t i = states_; i < op.output_count(); ++i) {
        if (op.has_output(i)) write(i, step, outputs[i]);
      }
    }
  }

  size_t scanned_;
  size_t states_;
  BodyInfo body_;
};

class Scan final : public ScanKernel {
 public:
  explicit Scan(NodeInfo& node)
      : ScanKernel(node, node.input_count()),
        input_axes_(read_settings(node, "scan_input_axes", scanned_)),
        input_directions_(read_directions(node, "scan_input_directions", scanned_)),
        output_axes_(read_settings(node, "scan_output_axes", body_.declared_outputs.size() - states_)),
        output_directions_(read_directions(node, "scan_output_directions", output_axes_.size())) {}

  void infer(Inference& op) const override {
    std::optional<Dim> length;
    for (size_t i = 0; i < scanned_; ++i) {
      length = common_size(op, states_ + i, input_axis(i, op.input(states_ + i).rank()), length);
    }
    if (!op.is_compiling()) return;

    std::vector<Fact> inputs;
    for (size_t i = 0; i < op.input_count(); ++i) {
      Fact& input = inputs.emplace_back(op.input(i).type, op.input(i).dims);
      if (i >= states_) input.dims.erase(input_axis(i - states_, input.rank()));
    }
    const std::vector<Fact> outputs = infer_loop_body(op, body_.index, inputs, {0, 0, states_});
    for (size_t i = 0; i < states_; ++i) describe_output(op, i, inputs[i]);
    for (size_t i = states_; i < op.output_count() && assume_at_most(1, *length); ++i) {
      Fact stacked = outputs[i];
      if (!stacked.is_tensor()) continue;
      stacked.dims.insert(output_axis(i, stacked.rank() + 1), *length);
      describe_output(op, i, stacked);
    }
  }

  void execute(Execution& op) const override {
    const int64_t length = op.input(states_).dim(input_axes_[0]);
    const auto read = [&](size_t input, int64_t step) {
      const Tensor& whole = op.input(states_ + input);
      return whole.selected(input_axis(input, whole.rank()), position_at(step, length, input_directions_[input]));
    };
    const auto write = [&](size_t output, int64_t step, const Value& slice) {
      if (step == 0) allocate(op, output, checked_slice(slice, output, step, nullptr), length);
      const Tensor& whole = op.output(output);
      const Tensor place = whole.selected(output_axis(output, whole.rank()),
                                          position_at(step, length, output_directions_[output - states_]));
      compute::copy(checked_slice(slice, output, step, &place), place, op.threads());
    };
    const ScratchValues inputs(body_.input_count);
    for (size_t i = 0; i < states_; ++i) inputs[i] = op.value(i);
    iterate(op, inputs, length, read, write);
    for (size_t i = 0; i < states_; ++i) op.set_output(i, std::move(inputs[i]));
    for (size_t i = states_; length == 0 && i < op.output_count(); ++i) {
      if (op.has_output(i)) allocate(op, i, declared_slice(body_.declared_outputs[i], i), 0);
    }
  }

 private:
  int input_axis(size_t input, int rank) const { return normalize_axis(input_axes_[input], rank); }
  int output_axis(size_t output, int rank) const { return normalize_axis(output_axes_[output - states_], rank); }

  void allocate(Execution& op, size_t output, const Tensor& slice, int64_t length) const {
    Shape shape = slice.shape();
    shape.insert(output_axis(output, slice.rank() + 1), length);
    op.allocate_output(output, slice.type(), shape);
  }

  std::vector<int64_t> input_axes_;
  std::vector<int64_t> input_directions_;
  std::vector<int64_t> output_axes_;
  std::vector<int64_t> output_directions_;
};

/// Scan in opset 8: input 0 has the length of each sample, and all other tensors have a batch axis first.
class BatchedScan final : public ScanKernel {
 public:
  explicit BatchedScan(NodeInfo& node)
      : ScanKernel(node, std::max<size_t>(node.input_count(), 1) - 1),
        directions_(read_directions(node, "directions", scanned_)) {}

  void infer(Inference& op) const override {
    std::optional<Dim> batch;
    std::optional<Dim> length;
    std::vector<Fact> inputs;
    for (size_t i = 1; i < op.input_count(); ++i) {
      const Fact& input = op.input(i);
      const bool is_state = i <= states_;
      batch = common_size(op, i, normalize_axis(0, input.rank()), batch);
      if (!is_state) length = common_size(op, i, normalize_axis(1, input.rank()), length);
      if (is_state) op.set_output(i - 1, input.type, input.dims);
      if (op.is_compiling()) inputs.emplace_back(input.type, input.dims.slice(is_state ? 1 : 2));
    }
    if (op.has_input(0)) check_lengths(op, *batch, *length);
    if (op.is_compiling()) infer_loop_body(op, body_.index, inputs, {0, 0, states_});
  }

  void execute(Execution& op) const override {
    const Shape leading = op.input(1 + states_).shape().slice(0, 2);
    std::vector<bool> is_made(op.output_count());
    for (int64_t sample = 0; sample < leading[0]; ++sample) scan_sample(op, sample, leading, is_made);
    for (size_t i = states_; i < op.output_count(); ++i) {
      if (op.has_output(i) && !is_made[i]) {
        allocate(op, i, declared_slice(body_.declared_outputs[i], i), leading);
      }
    }
  }

 private:
  static void check_lengths(const Inference& op, Dim batch, Dim longest) {
    op.expect_dims(0, {batch});
    const Tensor* lengths = op.contents(0);
    for (int64_t sample = 0; lengths != nullptr && sample < lengths->size(); ++sample) {
      const int64_t length = lengths->integer_at(sample);
      if (length >= 0 && !known_less(longest, length)) continue;
      invalid_argument("{}[{}] is {}, which the scan inputs cannot give. Use lengths of 0 to {}.", op.input_name(0),
                       sample, length, longest);
    }
  }

  /// The slices past a sample's length stay zero.
  static void allocate(Execution& op, size_t output, const Tensor& slice, const Shape& leading) {
    compute::fill_zero(op.allocate_output(output, slice.type(), leading + slice.shape()), op.threads());
  }

  void scan_sample(Execution& op, int64_t sample, const Shape& leading, std::vector<bool>& is_made) const {
    check_cancelled();
    const int64_t length = op.has_input(0) ? op.input(0).data<int64_t>()[sample] : leading[1];
    const auto read = [&](size_t input, int64_t step) {
      const Tensor& whole = op.input(1 + states_ + input);
      return whole.selected(0, sample).selected(0, position_at(step, length, directions_[input]));
    };
    const auto write = [&](size_t output, int64_t step, const Value& slice) {
      if (!is_made[output]) allocate(op, output, checked_slice(slice, output, step, nullptr), leading);
      is_made[output] = true;
      const Tensor place = op.output(output).selected(0, sample).selected(0, step);
      compute::copy(checked_slice(slice, output, step, &place), place, op.threads());
    };
    const ScratchValues inputs(body_.input_count);
    for (size_t i = 0; i < states_; ++i) inputs[i] = op.input(1 + i).selected(0, sample);
    iterate(op, inputs, length, read, write);
    for (size_t i = 0; i < states_; ++i) {
      if (!op.has_output(i)) continue;
      const Tensor place = op.output(i).selected(0, sample);
      compute::copy(checked_slice(inputs[i], i, length - 1, &place), place, op.threads());
    }
  }

  std::vector<int64_t> directions_;
};

}  // namespace

void add_scan_operators(Registry& registry) {
  registry.add("Scan", opsets(8, 8), {optional(kInt64), repeated(kAllTypes)}, make<BatchedScan>, kAnyNumber);
  registry.add("Scan", since(9), {repeated(kAllTypes)}, make<Scan>, kAnyNumber);
}

}  // namespace ortolan::impl::cpu
