#include <algorithm>

#include "compute/convert/quantize.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

compute::Range range_with_zero(const Tensor& x, const Threads& threads) {
  constexpr int64_t kPiece = 8192;
  const Scratch<compute::Range> pieces(ceil_div(x.size(), kPiece));
  parallel_for(threads, pieces.size(), kPiece, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      pieces[i] = compute::range_with_zero(x.data<float>() + i * kPiece, std::min(kPiece, x.size() - i * kPiece));
    }
  });
  compute::Range whole;
  for (const compute::Range piece : pieces) whole = {std::min(whole.low, piece.low), std::max(whole.high, piece.high)};
  return whole;
}

class DynamicQuantizeLinear final : public Kernel {
 public:
  void infer(Inference& op) const override {
    op.set_output(0, ElementType::UInt8, op.input(0).dims);
    op.set_output(1, ElementType::Float32, {});
    op.set_output(2, ElementType::UInt8, {});
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const compute::Quantization quantization = range_with_zero(x, op.threads()).quantization();
    if (op.has_output(1)) *op.output(1).mutable_data<float>() = quantization.scale;
    if (op.has_output(2)) *op.output(2).mutable_data<uint8_t>() = static_cast<uint8_t>(quantization.zero_point);
    if (!op.has_output(0)) return;
    parallel_for(op.threads(), x.size(), 1, [&](int64_t begin, int64_t end) {
      compute::quantize(x.data<float>() + begin, end - begin, quantization,
                        op.output().mutable_data<uint8_t>() + begin);
    });
  }
};

}  // namespace

void add_dynamic_quantize_operators(Registry& registry) {
  registry.add("DynamicQuantizeLinear", since(11), {kFloat32}, make<DynamicQuantizeLinear>, outputs(3))
      .is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
