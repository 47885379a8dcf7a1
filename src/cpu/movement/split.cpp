#include "cpu/movement/integer_list.h"
#include "cpu/support/view_kernel.h"

namespace ortolan::impl::cpu {
namespace {

class Split final : public ViewKernel {
 public:
  explicit Split(NodeInfo& node)
      : sizes_(node, "split", 1, 13),
        axis_(node.integer("axis", 0)),
        count_(static_cast<int64_t>(node.output_count())),
        last_may_be_smaller_(node.opset() >= 18) {
    if (const int64_t declared = node.integer("num_outputs", count_); declared != count_) {
      invalid_graph("num_outputs is {}, but the node has {} outputs. Make them agree.", declared, count_);
    }
  }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    const std::optional<Integers> sizes = sizes_.is_given() ? sizes_.read(op) : std::nullopt;
    const bool is_even = !sizes_.is_given() || (sizes && sizes->size() == 0);
    if (!is_even && sizes && sizes->size() != count_) {
      invalid_argument("'split' has {} sizes for {} outputs. Give one size for each output.", sizes->size(), count_);
    }
    Dims dims = data.dims;
    Dim total = 0;
    for (int64_t i = 0; i < count_; ++i) {
      dims[axis] = is_even ? equal_part(data.dims[axis], i) : sizes ? (*sizes)[i] : Dim::unknown();
      if (known_less(dims[axis], 0)) {
        invalid_argument("part {} of axis {} (size {}) would have size {}. Give sizes of 0 or more in 'split'.", i,
                         axis, data.dims[axis], dims[axis]);
      }
      total = total + dims[axis];
      op.set_output(i, data.type, dims);
    }
    if (known_different(total, data.dims[axis])) {
      invalid_argument(
          "the {} parts add up to {}, but axis {} of '{}' has size {}. Give sizes in 'split' that add up to it, or "
          "check the shapes of the model's inputs.",
          count_, total, axis, op.input_name(0), data.dims[axis]);
    }
  }

  std::optional<Tensor> view(const Execution& op, size_t output, const Shape& shape) const override {
    const Tensor& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    return data.sliced(axis, start_of(static_cast<int64_t>(output), data.dim(axis), op), shape[axis]);
  }

 private:
  Dim equal_part(Dim size, int64_t part) const {
    if (!last_may_be_smaller_) return floor_div(size, count_);
    const Dim whole_part = ceil_div(size, count_);
    return part + 1 < count_ ? whole_part : size - whole_part * part;
  }

  int64_t start_of(int64_t part, int64_t size, const Execution& op) const {
    if (!sizes_.is_given() || sizes_.read(op).size() == 0) return part * ceil_div(size, count_);
    int64_t start = 0;
    for (int64_t i = 0; i < part; ++i) start += sizes_.read(op).integer_at(i);
    return start;
  }

  IntegerList sizes_;
  int64_t axis_;
  int64_t count_;
  bool last_may_be_smaller_;
};

}  // namespace

void add_split_operators(Registry& registry) {
  registry.add("Split", opsets(2, 12), {kAllTypes}, make<Split>, kAnyNumber);
  registry.add("Split", since(13), {kAllTypes, optional(kInt64)}, make<Split>, kAnyNumber);
}

}  // namespace ortolan::impl::cpu
