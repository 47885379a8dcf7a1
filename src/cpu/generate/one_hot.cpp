#include <algorithm>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

class OneHot final : public Kernel {
 public:
  explicit OneHot(NodeInfo& node) : Kernel({.strided = {0}}), axis_(node.integer("axis", -1)) {}

  void infer(Inference& op) const override {
    const Dim depth = op.integer(1);
    if (known_less(depth, 0)) invalid_argument("the depth is {}. Give the number of classes, 0 or more.", depth);
    op.expect_dims(2, {2});
    Dims dims = op.input(0).dims;
    dims.insert(normalize_axis(axis_, dims.size() + 1), depth);
    op.set_output(0, op.input(2).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    const Scratch<int64_t> indices(op.input(0).size());
    compute::convert(op.input(0), Tensor(ElementType::Int64, op.input(0).shape(), indices.data()), op.threads());
    compute::copy(op.input(2).selected(0, 0), output, op.threads());

    const int64_t depth = output.dim(axis_);
    const int64_t inner = output.stride(axis_);
    const int64_t lowest = kUnsignedIntegers.contains(op.input(0).type()) ? 0 : -depth;
    dispatch_by_size(output.type(), [&]<class T>() {
      const T on = op.input(2).data<T>()[1];
      ElementWriter<T> writer(output);
      for_ranges_cancellably(indices.size() / inner, 4 * inner, [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * inner; first < end * inner; first += inner) {
          T* block = output.mutable_data<T>() + first * depth;
          for (int64_t i = 0; i < inner; ++i) {
            const int64_t index = indices[first + i];
            if (index >= lowest && index < depth)
              writer.set(block[(index < 0 ? index + depth : index) * inner + i], on);
          }
        }
      });
    });
  }

 private:
  int64_t axis_;
};

class EyeLike final : public Kernel {
 public:
  static constexpr TypeSet kTypes = kNumbers | kBool;

  explicit EyeLike(NodeInfo& node) : Kernel({.strided = {0}, .shape_only = {0}}), diagonal_(node.integer("k", 0)) {
    if (node.has("dtype")) type_ = node.element_type("dtype");
    if (type_ && !kTypes.contains(*type_)) invalid_graph("dtype is {}. It must be one of: {}.", *type_, kTypes);
  }

  void infer(Inference& op) const override {
    op.expect_rank(0, 2, "[rows, columns]");
    op.set_output(0, type_.value_or(op.input(0).type), op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    compute::fill_zero(output, op.threads());
    const int64_t diagonal = std::clamp(diagonal_, -output.dim(0), output.dim(1));
    const int64_t row = std::max<int64_t>(-diagonal, 0);
    const int64_t column = std::max<int64_t>(diagonal, 0);
    const Shape length{std::min(output.dim(0) - row, output.dim(1) - column)};
    const bool one = true;
    compute::convert(Tensor(ElementType::Bool, {}, &one).broadcast_to(length),
                     output.strided(length, {output.dim(1) + 1}, row * output.dim(1) + column), op.threads());
  }

 private:
  int64_t diagonal_;
  std::optional<ElementType> type_;
};

}  // namespace

void add_one_hot_operators(Registry& registry) {
  registry.add("OneHot", since(9), {kNumbers, kNumbers, kAllTypes}, make<OneHot>).is(Discontinuous);
  registry.add("EyeLike", since(9), {EyeLike::kTypes}, make<EyeLike>);
}

}  // namespace ortolan::impl::cpu
