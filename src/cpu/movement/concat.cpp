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
      const std::optional<Dim> size = i == axis ? whole[i] + part[i] : unify(whole[i], part[i]);
      if (!size) return false;
      whole[i] = *size;
    }
    return true;
  }

  int64_t axis_;
};

}  // namespace

void add_concat_operators(Registry& registry) {
  registry.add("Concat", since(4), {kAllTypes, repeated(like(0))}, make<Concat>);
}

}  // namespace ortolan::impl::cpu
