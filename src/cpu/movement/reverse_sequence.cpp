#include "compute/copy/copy.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

class ReverseSequence final : public Kernel {
 public:
  explicit ReverseSequence(NodeInfo& node) : Kernel({.strided = {0}}) {
    const int64_t batch_axis = node.integer("batch_axis", 1);
    const int64_t time_axis = node.integer("time_axis", 0);
    if ((batch_axis != 0 && batch_axis != 1) || time_axis != 1 - batch_axis) {
      invalid_graph("batch_axis is {} and time_axis is {}. One must be 0 and the other 1.", batch_axis, time_axis);
    }
    batch_axis_ = static_cast<int>(batch_axis);
  }

  void infer(Inference& op) const override {
    const Fact& data = op.input(0);
    if (data.rank() < 2) op.expect_rank(0, 2, batch_axis_ == 0 ? "[batch, time, ...]" : "[time, batch, ...]");
    op.expect_dims(1, {data.dims[batch_axis_]});
    const Dim steps = data.dims[1 - batch_axis_];
    const Tensor* lengths = op.contents(1);
    for (int64_t i = 0; lengths != nullptr && i < lengths->size(); ++i) {
      if (lengths->integer_at(i) >= 0 && !known_less(steps, lengths->integer_at(i))) continue;
      invalid_argument("length {} at {}[{}] does not suit the time axis of '{}'. Valid lengths are 0..{}.",
                       lengths->integer_at(i), op.input_name(1), i, op.input_name(0), steps);
    }
    op.set_output(0, data.type, data.dims);
  }

  void execute(Execution& op) const override {
    const int64_t batches = op.output().dim(batch_axis_);
    parallel_for(op.threads(), batches, op.output().size() / batches + 2 * compute::kCopyCallCost,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t batch = begin; batch < end; ++batch) {
                     const Tensor from = op.input(0).selected(batch_axis_, batch);
                     const Tensor to = op.output().selected(batch_axis_, batch);
                     const int64_t length = op.input(1).data<int64_t>()[batch];
                     const int64_t rest = from.dim(0) - length;
                     compute::copy(from.sliced(0, length - 1, length, -1), to.sliced(0, 0, length), op.threads());
                     compute::copy(from.sliced(0, length, rest), to.sliced(0, length, rest), op.threads());
                   }
                 });
  }

 private:
  int batch_axis_ = 1;
};

}  // namespace

void add_reverse_sequence_operators(Registry& registry) {
  registry.add("ReverseSequence", since(10), {kAllTypes, kInt64}, make<ReverseSequence>).is(Selects);
}

}  // namespace ortolan::impl::cpu
