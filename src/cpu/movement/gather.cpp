#include "cpu/movement/indices.h"
#include "cpu/movement/take.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

class Gather final : public Kernel {
 public:
  explicit Gather(NodeInfo& node)
      : Kernel({.strided = {0, 1}, .moves = {0}, .looks_up = true}), axis_(node.integer("axis", 0)) {}

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    check_indices(op, axis);
    op.set_output(0, data.type, data.dims.slice(0, axis) + op.input(1).dims + data.dims.slice(axis + 1));
  }

  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    const int axis = normalize_axis(axis_, data.rank());
    const Scratch<int64_t> positions(op.input(1).size());
    resolve_indices(op.input(1), data.dim(axis), positions.span());
    take(data, axis, positions.span(), op.output(), op.threads());
  }

 private:
  int64_t axis_;
};

class GatherElements final : public Kernel {
 public:
  explicit GatherElements(NodeInfo& node)
      : Kernel({.strided = {0, 1}, .moves = {0}, .looks_up = true}), axis_(node.integer("axis", 0)) {}

  void infer(Inference& op) const override {
    check_element_indices(op, normalize_axis(axis_, op.input(0).rank()));
    op.set_output(0, op.input(0).type, op.input(1).dims);
  }

  void execute(Execution& op) const override {
    dispatch_by_size(op.input(0).type(), [&]<class T>() {
      dispatch<kIndices>(op.input(1).type(), [&]<class Index>() { gather<T, Index>(op); });
    });
  }

 private:
  template <class T, class Index>
  void gather(const Execution& op) const {
    const Tensor& data = op.input(0);
    const Tensor& indices = op.input(1);
    const int axis = normalize_axis(axis_, data.rank());
    const Tensor origins = element_origins(data, indices, axis);
    const StridedLoop loop(indices.shape(), {&origins, &indices, &op.output()});
    parallel_for(op.threads(), loop.size(), 4, [&](int64_t begin, int64_t end) {
      ElementWriter<T> writer(op.output());
      loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        const int64_t size = data.dim(axis);
        const int64_t stride = data.stride(axis);
        const int64_t origin_step = loop.stride(0);
        const int64_t index_step = loop.stride(1);
        const T* from = origins.data<T>() + at[0];
        const Index* index = indices.data<Index>() + at[1];
        T* to = op.output().mutable_data<T>() + at[2];
        if (origin_step == 0 && index_step == 1 && stride == 1) {
#pragma GCC unroll 4
          for (int64_t i = 0; i < count; ++i) writer.set(to[i], from[resolve_index(index[i], size)]);
          return;
        }
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i, from += origin_step, index += index_step)
          writer.set(to[i], from[resolve_index(*index, size) * stride]);
      });
    });
  }

  int64_t axis_;
};

class GatherND final : public Kernel {
 public:
  explicit GatherND(NodeInfo& node)
      : Kernel({.moves = {0}, .looks_up = true}), batch_rank_(node.integer("batch_dims", 0)) {
    if (batch_rank_ < 0) invalid_graph("batch_dims is {}. It must be 0 or more.", batch_rank_);
  }

  void infer(Inference& op) const override {
    if (const std::optional<Dims> dims = check_tuple_indices(op, batch_rank_))
      op.set_output(0, op.input(0).type, *dims);
  }

  void execute(Execution& op) const override {
    const Tensor& data = op.input(0);
    const Scratch<int64_t> offsets(tuple_count(op.input(1)));
    tuple_offsets(data, op.input(1), static_cast<int>(batch_rank_), offsets.span());
    // A view in which a slice begins at every element, so that offsets are positions.
    const int64_t slice = op.output().size() / offsets.size();
    take(data.strided({data.size() - slice + 1, slice}, {1, 1}), 0, offsets.span(), op.output(), op.threads());
  }

 private:
  int64_t batch_rank_;
};

}  // namespace

void add_gather_operators(Registry& registry) {
  registry.add("Gather", since(1), {kAllTypes, kIndices}, make<Gather>);
  registry.add("GatherElements", since(11), {kAllTypes, kIndices}, make<GatherElements>);
  registry.add("GatherND", since(11), {kAllTypes, kIndices}, make<GatherND>);
}

}  // namespace ortolan::impl::cpu
