#include <algorithm>

#include "cpu/movement/integer_list.h"
#include "cpu/support/view_kernel.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int kFirstOpsetWithAxesInput = 13;

class Squeeze final : public ReshapingKernel {
 public:
  explicit Squeeze(NodeInfo& node) : axes_(node, "axes", 1, kFirstOpsetWithAxesInput) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    std::optional<Axes> axes = Axes();
    if (axes_.is_given()) {
      const std::optional<Integers> list = axes_.read(op);
      axes = list ? list->constants() : std::nullopt;
      // Otherwise not even the rank is known, since several may name the same axis.
      if (list && !axes && list->size() == 1)
        op.set_output(0, data.type, Dims::filled(data.rank() - 1, Dim::unknown()));
    }
    if (axes && axes->empty()) axes = axes_of_size_one(data.dims);
    if (!axes) return;
    for (int64_t& axis : *axes) axis = normalize_axis(axis, data.rank());
    Dims dims = data.dims;
    for (int axis = data.rank() - 1; axis >= 0; --axis) {
      if (std::ranges::count(*axes, axis) == 0) continue;
      if (!unify(dims[axis], 1)) {
        invalid_argument(
            "axis {} of '{}' (shape {}) has size {}. Only an axis of size 1 can be removed; check the shapes of the "
            "model's inputs.",
            axis, op.input_name(0), data.dims, dims[axis]);
      }
      dims.erase(axis);
    }
    op.set_output(0, data.type, dims);
  }

 private:
  static std::optional<Axes> axes_of_size_one(const Dims& dims) {
    Axes axes;
    for (int axis = 0; axis < dims.size(); ++axis) {
      // Nothing that follows could be optimised without the rank, so it is worth a plan for each case.
      if (known_different(dims[axis], 1) || assume_at_most(2, dims[axis])) continue;
      if (!assume_equal(dims[axis], 1)) return std::nullopt;
      axes.push_back(axis);
    }
    return axes;
  }

  IntegerList axes_;
};

class Unsqueeze final : public ReshapingKernel {
 public:
  explicit Unsqueeze(NodeInfo& node) : axes_(node, "axes", 1, kFirstOpsetWithAxesInput) { axes_.require("axes"); }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const std::optional<Integers> list = axes_.read(op);
    if (!list) return;
    const std::optional<Axes> given = list->constants();
    const int64_t rank = data.rank() + list->size();
    if (!given) return op.set_output(0, data.type, Dims::filled(rank, Dim::unknown()));
    const Axes axes = normalize_axes(*given, rank);
    Dims dims = data.dims;
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (std::ranges::count(axes, axis) > 0) dims.insert(axis, 1);
    }
    op.set_output(0, data.type, dims);
  }

 private:
  IntegerList axes_;
};

class Flatten final : public ReshapingKernel {
 public:
  explicit Flatten(NodeInfo& node) : axis_(node.integer("axis", 1)) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    if (axis_ < -data.rank() || axis_ > data.rank()) {
      invalid_argument("cannot flatten shape {} at axis {}. Valid axes are {}..{}.", data.dims, axis_, -data.rank(),
                       data.rank());
    }
    const int64_t axis = axis_ < 0 ? axis_ + data.rank() : axis_;
    op.set_output(0, data.type, {product(data.dims.slice(0, axis)), product(data.dims.slice(axis))});
  }

 private:
  int64_t axis_;
};

}  // namespace

void add_squeeze_operators(Registry& registry) {
  registry.add("Squeeze", opsets(1, 12), {kAllTypes}, make<Squeeze>).is(Reshapes);
  registry.add("Squeeze", since(13), {kAllTypes, optional(kInt64)}, make<Squeeze>).is(Reshapes);
  registry.add("Unsqueeze", opsets(1, 12), {kAllTypes}, make<Unsqueeze>).is(Reshapes);
  registry.add("Unsqueeze", since(13), {kAllTypes, kInt64}, make<Unsqueeze>).is(Reshapes);
  registry.add("Flatten", since(1), {kAllTypes}, make<Flatten>).is(Reshapes);
}

}  // namespace ortolan::impl::cpu
