#include <algorithm>

#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class ShapeOf final : public Kernel {
 public:
  explicit ShapeOf(NodeInfo& node)
      : Kernel({.strided = {0}, .shape_only = {0}}),
        start_(node.integer("start", 0)),
        end_(node.integer("end", kMaxRank)) {}

  void infer(Inference& op) const override {
    const Dims sizes = select(op.input(0).dims);
    op.set_output(0, ElementType::Int64, {sizes.size()});
    if (op.is_compiling()) op.set_elements(0, sizes);
  }

  void execute(Execution& op) const override {
    std::ranges::copy(select(op.input(0).shape()), op.output().mutable_data<int64_t>());
  }

 private:
  template <class T>
  AxisVector<T> select(const AxisVector<T>& sizes) const {
    const int64_t rank = sizes.size();
    const auto clamp = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    return sizes.slice(clamp(start_), std::max(clamp(start_), clamp(end_)));
  }

  int64_t start_;
  int64_t end_;
};

class SizeOf final : public Kernel {
 public:
  SizeOf() : Kernel({.strided = {0}, .shape_only = {0}}) {}

  void infer(Inference& op) const override {
    op.set_output(0, ElementType::Int64, {});
    if (op.is_compiling()) op.set_elements(0, {op.input(0).size()});
  }

  void execute(Execution& op) const override { *op.output().mutable_data<int64_t>() = op.input(0).size(); }
};

}  // namespace

void add_shape_operators(Registry& registry) {
  registry.add("Shape", since(1), {kAllTypes}, make<ShapeOf>);
  registry.add("Size", since(1), {kAllTypes}, make<SizeOf>);
}

}  // namespace ortolan::impl::cpu
