#include "compute/copy/copy.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Moves elements between [n, c * b * b, h, w] and [n, c, h * b, w * b], seeing both as [n, c, h, b, w, b].
class BlockKernel : public Kernel {
 protected:
  explicit BlockKernel(NodeInfo& node)
      : Kernel({.strided = {0}}),
        block_(node.integer("blocksize")),
        order_(node.choice("mode", {"DCR", "CRD"}, Order::BlockFirst)) {
    if (block_ < 1) invalid_graph("blocksize is {}. It must be 1 or more.", block_);
  }

  Dim block() const { return block_; }

  Dim divided(const Inference& op, int axis, Dim divisor) const {
    const Dim size = op.input(0).dims[axis];
    const Dim quotient = floor_div(size, divisor);
    if (!known_different(quotient * divisor, size)) return quotient;
    invalid_argument("axis {} of '{}' has size {}, which does not suit blocksize {}. Give a multiple of {}.", axis,
                     op.input_name(0), size, block_, divisor);
  }

  Tensor deep_view(const Tensor& deep) const {
    const int64_t channels = deep.dim(1) / (block_ * block_);
    if (order_ == Order::BlockFirst) {
      return deep.reshaped({deep.dim(0), block_, block_, channels, deep.dim(2), deep.dim(3)})
          .permuted({0, 3, 4, 1, 5, 2});
    }
    return deep.reshaped({deep.dim(0), channels, block_, block_, deep.dim(2), deep.dim(3)})
        .permuted({0, 1, 4, 2, 5, 3});
  }

  Tensor wide_view(const Tensor& wide) const {
    return wide.reshaped({wide.dim(0), wide.dim(1), wide.dim(2) / block_, block_, wide.dim(3) / block_, block_});
  }

 private:
  enum class Order : uint8_t { BlockFirst, ChannelFirst };

  int64_t block_;
  Order order_;
};

constexpr const char* kImages = "[batch, channels, height, width]";

class DepthToSpace final : public BlockKernel {
 public:
  explicit DepthToSpace(NodeInfo& node) : BlockKernel(node) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 4, kImages);
    const Dims& dims = op.input(0).dims;
    op.set_output(0, op.input(0).type,
                  {dims[0], divided(op, 1, block() * block()), dims[2] * block(), dims[3] * block()});
  }

  void execute(Execution& op) const override {
    compute::copy(deep_view(op.input(0)), wide_view(op.output()), op.threads());
  }
};

class SpaceToDepth final : public BlockKernel {
 public:
  explicit SpaceToDepth(NodeInfo& node) : BlockKernel(node) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 4, kImages);
    const Dims& dims = op.input(0).dims;
    op.set_output(0, op.input(0).type,
                  {dims[0], dims[1] * block() * block(), divided(op, 2, block()), divided(op, 3, block())});
  }

  void execute(Execution& op) const override {
    compute::copy(wide_view(op.input(0)), deep_view(op.output()), op.threads());
  }
};

}  // namespace

void add_depth_to_space_operators(Registry& registry) {
  registry.add("DepthToSpace", since(1), {kAllTypes}, make<DepthToSpace>).is(Selects);
  registry.add("SpaceToDepth", since(1), {kAllTypes}, make<SpaceToDepth>).is(Selects);
}

}  // namespace ortolan::impl::cpu
