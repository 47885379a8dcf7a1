#include "compute/copy/copy.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class Concat final : public Kernel {
 public:
  explicit Concat(NodeInfo& node)
      : Kernel({.strided = InputSet::all(), .moves = InputSet::all()}), axis_(node.integer("axis")) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    const int axis = normalize_axis(axis_, dims.size());
    for (size_t i = 1; i < op.input_count(); ++i) {
      if (append(dims, op.input(i).dims, axis)) continue;
      invalid_argument(
          "cannot join '{}' of shape {} and '{}' of shape {} along axis {}. All other axes must be equal; check the "
          "shapes of the model's inputs.",
          op.input_name(0), op.input(0).dims, op.input_name(i), op.input(i).dims, axis);
    }
    op.set_output(0, op.input(0).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    const int axis = normalize_axis(axis_, output.rank());
    int64_t start = 0;
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Tensor& part = op.input(i);
      compute::copy(part, output.strided(part.shape(), output.strides(), start * output.stride(axis)), op.threads());
      start += part.dim(axis);
    }
  }

 private:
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
};

}  // namespace

void add_concat_operators(Registry& registry) {
  registry.add("Concat", since(4), {kAllTypes, repeated(like(0))}, make<Concat>);
}

}  // namespace ortolan::impl::cpu
