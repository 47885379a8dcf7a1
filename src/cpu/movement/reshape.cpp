#include "cpu/support/view_kernel.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class Reshape final : public ReshapingKernel {
 public:
  explicit Reshape(NodeInfo& node) : zero_is_a_size_(node.flag("allowzero")) {}

  void infer(Inference& op) const override {
    op.expect_rank(1, 1, "a vector of sizes");
    const std::optional<Integers> requested = op.integers(1);
    if (!requested) return;
    const Fact& data = op.input(0);
    const Dims target = requested->dims();

    Dims dims;
    std::optional<int> open_axis;
    for (int axis = 0; axis < target.size(); ++axis) {
      if (known_less(target[axis], -1) || (target[axis].is(-1) && open_axis)) {
        invalid_argument("the shape {} is not valid. Give sizes of 0 or more, and at most one -1.", target);
      }
      if (target[axis].is(-1)) open_axis = axis;
      dims.push_back(target[axis].is(-1) ? 1 : size_at(axis, target[axis], data));
    }

    const std::optional<Dim> open = open_axis ? open_size(data.dims, dims) : Dim();
    if (open_axis && open) dims[*open_axis] = *open;
    if (!open || known_different(product(dims), data.size())) {
      invalid_argument(
          "cannot reshape '{}' from {} ({} elements) to {}: the number of elements must stay the same and decide any "
          "-1. Check the shapes of the model's inputs.",
          op.input_name(0), data.dims, data.size(), target);
    }
    op.set_output(0, data.type, dims);
  }

 private:
  /// What -1 stands for beside the `others`. If `allowzero` has put a 0 among them, the sizes that are not 0 decide.
  std::optional<Dim> open_size(const Dims& data, const Dims& others) const {
    const Dim divisor = product(others);
    if (!divisor.is(0)) {
      const Dim size = floor_div(product(data), divisor);
      const bool holds = !zero_is_a_size_ || known_equal(size * divisor, product(data)) || assume_at_most(1, divisor);
      return holds ? size : Dim::unknown();
    }
    if (!zero_is_a_size_) return std::nullopt;
    if (!constant_shape(data) || !constant_shape(others)) return Dim::unknown();
    const int64_t whole = product_without_zeros(data);
    const int64_t part = product_without_zeros(others);
    return whole % part == 0 ? std::optional<Dim>(whole / part) : std::nullopt;
  }

  static int64_t product_without_zeros(const Dims& constants) {
    Dim result = 1;
    for (const Dim size : constants) result = result * max(size, 1);
    return result.value();
  }

  /// The size that `requested` stands for: 0 copies the input's size, unless `allowzero` is set.
  Dim size_at(int axis, Dim requested, const Fact& data) const {
    if (requested.is(0) && !zero_is_a_size_) {
      if (axis < data.rank()) return data.dims[axis];
      invalid_argument("size 0 at position {} copies an axis that shape {} lacks. Set allowzero for an empty axis.",
                       axis, data.dims);
    }
    if (axis < data.rank() && known_equal(requested, data.dims[axis])) return requested;
    return assume_at_most(zero_is_a_size_ ? 0 : 1, requested) ? requested : Dim::unknown();
  }

  bool zero_is_a_size_;
};

}  // namespace

void add_reshape_operators(Registry& registry) {
  registry.add("Reshape", since(5), {kAllTypes, kInt64}, make<Reshape>).is(Reshapes);
}

}  // namespace ortolan::impl::cpu
