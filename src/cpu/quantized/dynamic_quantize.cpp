#include <algorithm>
#include <cmath>

#include "base/scratch.h"
#include "compute/int8/quantize.h"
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
    const compute::Range range = range_with_zero(x, op.threads());
    const float scale = range.high == range.low ? 1 : (range.high - range.low) / 255;
    const auto zero_point = static_cast<uint8_t>(std::nearbyint(std::min(255.0F, std::max(0.0F, -range.low / scale))));
    if (op.has_output(1)) *op.output(1).mutable_data<float>() = scale;
    if (op.has_output(2)) *op.output(2).mutable_data<uint8_t>() = zero_point;
    if (!op.has_output(0)) return;
    parallel_for(op.threads(), x.size(), 1, [&](int64_t begin, int64_t end) {
      compute::quantize(x.data<float>() + begin, end - begin, {ElementType::UInt8, scale, zero_point},
                        op.output().mutable_data<uint8_t>() + begin);
    });
  }
};

}  // namespace

void add_dynamic_quantize_operators(Registry& registry) {
  registry.add("DynamicQuantizeLinear", since(11), {kFloat32}, make<DynamicQuantizeLinear>, outputs(3));
}

}  // namespace ortolan::impl::cpu
