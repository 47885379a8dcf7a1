#include "compute/convert/convert.h"
#include "cpu/linear/weights.h"
#include "cpu/movement/indices.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Gathers rows of a constant table from the packed form that a Linear makes of it, where they are columns.
class TiedGather final : public Kernel {
 public:
  TiedGather() : Kernel({.looks_up = true}) {}

  void infer(Inference& op) const override {
    check_indices(op, 0);
    op.set_output(0, ElementType::Float32, op.input(1).dims + Dims{op.input(0).dim(1)});
  }

  void prepare(Preparation& op) override { table_.prepare(op, 0, 2); }

  void execute(Execution& op) const override {
    using compute::kPanelColumns;
    if (!table_.is_packed()) internal_error("a TiedGather's table is not packed");
    const int64_t width = op.input(0).dim(1);
    const compute::Panels panels = table_.product(op.input(0)).packed_b;
    const Scratch<int64_t> rows(op.input(1).size());
    resolve_indices(op.input(1), op.input(0).dim(0), rows.span());
    parallel_for(op.threads(), rows.size(), kPanelColumns * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = (rows[i] / kPanelColumns * compute::panel_size(width)) + (rows[i] % kPanelColumns);
        const Tensor row(panels.type, {width}, {kPanelColumns}, panels.data + (first * element_size(panels.type)));
        compute::convert(row, op.output().strided({width}, {1}, i * width), single_thread());
      }
    });
  }

 private:
  Weights table_{true};
};

}  // namespace

void add_tied_gather_operators(Registry& registry) {
  registry.add(kFusedDomain, "TiedGather", since(0), {kFloat32, kIndices}, make<TiedGather>);
}

}  // namespace ortolan::impl::cpu
