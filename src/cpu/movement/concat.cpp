#include "compute/copy/copy.h"
#include "compute/copy/runs.h"
#include "compute/matrix/epilogue.h"
#include "compute/tuning.h"
#include "cpu/linear/shape_rules.h"
#include "ops/operators.h"
#include "ops/program.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// One input's share of each row of the output, in bytes.
struct Run {
  const std::byte* data;
  int64_t row_stride;
  int64_t size;
};

class Concat final : public Kernel {
 public:
  /// The inputs after the parts are the program's operands from 1 on.
  Concat(int64_t axis, size_t parts, compute::Program program = {})
      : Kernel({.strided = InputSet::all(), .moves = program.instructions.empty() ? InputSet::all() : InputSet()}),
        axis_(axis),
        parts_(parts),
        program_(std::move(program)) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    const int axis = normalize_axis(axis_, dims.size());
    for (size_t i = 1; i < parts_; ++i) {
      if (append(dims, op.input(i).dims, axis)) continue;
      invalid_argument(
          "cannot join '{}' of shape {} and '{}' of shape {} along axis {}. All other axes must be equal; check the "
          "shapes of the model's inputs.",
          op.input_name(0), op.input(0).dims, op.input_name(i), op.input(i).dims, axis);
    }
    for (size_t i = parts_; i < op.input_count(); ++i) expect_broadcast_to(op, i, dims);
    op.set_output(0, op.input(0).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    const int axis = normalize_axis(axis_, output.rank());
    const int64_t rows = element_count(output.shape().slice(0, axis));
    const Scratch<Run> runs(static_cast<int64_t>(parts_));
    const bool by_rows = find_runs(op, rows, runs.span());
    if (!by_rows) copy_each_part(op, axis);
    if (by_rows || !program_.instructions.empty()) finish_rows(op, rows, by_rows ? runs.span() : std::span<Run>());
  }

 private:
  /// False if rows are too few, too short or too scattered to be put together one by one.
  static bool find_runs(const Execution& op, int64_t rows, std::span<Run> runs) {
    constexpr int64_t kFewestRows = 16;
    constexpr int64_t kShortestRun = 32;
    if (rows < kFewestRows || op.output().type() == ElementType::String) return false;
    for (size_t i = 0; i < runs.size(); ++i) {
      const Tensor& part = op.input(i);
      const auto size = static_cast<int64_t>(part.byte_size()) / rows;
      const auto matrix = size >= kShortestRun ? part.try_reshaped({rows, part.size() / rows}) : std::nullopt;
      if (!matrix || matrix->stride(1) != 1) return false;
      runs[i] = {part.data(), matrix->stride(0) * element_size(part.type()), size};
    }
    return true;
  }

  void copy_each_part(const Execution& op, int axis) const {
    const Tensor& output = op.output();
    int64_t start = 0;
    for (size_t i = 0; i < parts_; ++i) {
      const Tensor& part = op.input(i);
      compute::copy(part, output.strided(part.shape(), output.strides(), start * output.stride(axis)), op.threads());
      start += part.dim(axis);
    }
  }

  /// Copies the runs and applies the program, a few rows at a time. So one thread writes each line of the output, once.
  void finish_rows(const Execution& op, int64_t rows, std::span<const Run> runs) const {
    const Tensor& output = op.output();
    const int64_t columns = output.size() / rows;
    const int64_t row_size = columns * element_size(output.type());
    const int64_t at_once = ceil_div(compute::tuning().l1_bytes / 2, row_size);
    compute::EpilogueOperands operands(output.shape(), op.threads());
    for (size_t i = parts_; i < op.input_count(); ++i) operands.add(op.input(i));
    const compute::Epilogue epilogue{output.mutable_data(), columns, nullptr, &program_, operands.list()};
    // Runs of a few vectors are long enough for the program to read them where they lie.
    constexpr int64_t kFloatSize = sizeof(float);
    const bool reads_runs = epilogue.has_program() && !runs.empty() &&
                            std::ranges::all_of(runs, [](const Run& run) { return run.size >= 32 * kFloatSize; });
    parallel_for(op.threads(), rows, row_size / 4, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; row += at_once) {
        const int64_t count = std::min(at_once, end - row);
        int64_t done = 0;
        for (const Run& run : runs) {
          const std::byte* const from = run.data + row * run.row_stride;
          if (reads_runs) {
            epilogue.finish(reinterpret_cast<const float*>(from), run.row_stride / kFloatSize, {row, row + count},
                            {done / kFloatSize, (done + run.size) / kFloatSize});
          } else {
            compute::copy_runs(from, run.row_stride, output.mutable_data() + row * row_size + done, row_size, count,
                               run.size);
          }
          done += run.size;
        }
        if (!reads_runs) epilogue.finish({row, row + count}, {0, columns});
      }
    });
  }

  /// False if the two are known to clash.
  static bool append(Dims& whole, const Dims& part, int axis) {
    if (part.size() != whole.size()) return false;
    for (int i = 0; i < whole.size(); ++i) {
      if (i == axis) continue;
      const std::optional<Dim> size = common_size(whole[i], whole[axis], part[i], part[axis]);
      if (!size) return false;
      whole[i] = *size;
    }
    whole[axis] = whole[axis] + part[axis];
    return true;
  }

  /// A part of length 0, such as the past of a decoder's first step, may have any size on the other axes.
  static std::optional<Dim> common_size(Dim a, Dim a_length, Dim b, Dim b_length) {
    if (b_length.is(0)) return a;
    if (a_length.is(0)) return b;
    if (assume_equal(a, b)) return unify(a, b);
    const bool a_counts = known_less(0, a_length);
    const bool b_counts = known_less(0, b_length);
    if (a_counts && b_counts) return unify(a, b);
    return a_counts ? a : b_counts ? b : Dim::unknown();
  }

  int64_t axis_;
  size_t parts_;
  compute::Program program_;
};

std::unique_ptr<Kernel> make_concat(NodeInfo& node) {
  return std::make_unique<Concat>(node.integer("axis"), node.input_count());
}

std::unique_ptr<Kernel> make_joined_elementwise(NodeInfo& node) {
  const compute::Program program = ops::read_program(node);
  return std::make_unique<Concat>(-1, node.input_count() - (program.operand_count - 1), program);
}

}  // namespace

void add_concat_operators(Registry& registry) {
  registry.add("Concat", since(4), {kAllTypes, repeated(like(0))}, make_concat);
  registry.add(ops::kJoinedElementwise, {kFloat32, repeated(like(0))}, make_joined_elementwise);
}

}  // namespace ortolan::impl::cpu
