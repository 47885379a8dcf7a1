// The end of an epilogue whose output is quantized. Include after <hwy/highway.h>.

#if defined(ORTOLAN_COMPUTE_MATRIX_REQUANTIZE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOLAN_COMPUTE_MATRIX_REQUANTIZE_INL_H_
#undef ORTOLAN_COMPUTE_MATRIX_REQUANTIZE_INL_H_
#else
#define ORTOLAN_COMPUTE_MATRIX_REQUANTIZE_INL_H_
#endif

#include <hwy/highway.h>

#include "compute/convert/quantize-inl.h"
#include "compute/matrix/epilogue.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {

/// Rounds results to bytes, adds the epilogue's residual if it `HasResidual`, and writes them to the output.
template <bool HasResidual>
class Requantizer {
 public:
  using Floats = ByteCodec::Floats;

  HWY_INLINE explicit Requantizer(const Epilogue& epilogue)
      : Requantizer(epilogue, *epilogue.quantization,
                    HasResidual ? *epilogue.residual : Residual{nullptr, {}, *epilogue.quantization}) {}

  /// Writes `steps(at)`, in units of the scale, for each place in `count` bytes from `offset` on.
  template <class Steps>
  HWY_INLINE void store(const Steps& steps, int64_t offset, int64_t count) const {
    codec_.store([&](auto at) HWY_ATTR { return with_residual(steps(at), offset, at); }, output_ + offset, count);
  }

  /// Writes a tile of integer sums, of 2 or 4 vectors a row, at this place. The epilogue has no program.
  /// With AVX-512, rows of 2 vectors may end early, after `count` columns.
  template <int Rows, int Vectors>
  HWY_INLINE void store(const hn::Vec<hn::RebindToSigned<Floats>> (&sums)[Rows][Vectors], int64_t row, int64_t column,
                        int64_t count = Vectors * kLanesOf<Floats>) const {
    const int64_t offset = row * row_stride_ + column;
    ByteCodec::Steps steps[Rows][Vectors];
    ORTOLAN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const auto at = masked_place(Floats(), v * kLanesOf<Floats>, count);
      const auto scale = at.load(scales_ + column);
      const auto bias = at.load(bias_ + column);
      ORTOLAN_UNROLL
      for (int i = 0; i < Rows; ++i)
        steps[i][v] = in_register(hn::MulAdd(hn::ConvertTo(Floats(), sums[i][v]), scale, bias));
      ORTOLAN_UNROLL
      for (int i = 0; i < Rows; ++i)
        steps[i][v] = in_register(with_residual(steps[i][v], offset + i * row_stride_, at));
    }
    codec_.store(steps, output_ + offset, row_stride_, count);
  }

 private:
  HWY_INLINE Requantizer(const Epilogue& epilogue, const Quantization& own, const Residual& residual)
      : output_(static_cast<uint8_t*>(epilogue.output)),
        addends_(residual.data),
        row_stride_(epilogue.row_stride),
        scales_(epilogue.scales),
        bias_(epilogue.bias),
        codec_(residual.sum),
        own_codec_(own),
        addend_codec_(residual.quantization),
        own_factor_(hn::Set(Floats(), own.scale / residual.sum.scale)),
        addend_factor_(hn::Set(Floats(), residual.quantization.scale / residual.sum.scale)) {}

  template <class Place>
  HWY_INLINE ByteCodec::Steps with_residual(ByteCodec::Steps steps, int64_t offset, Place at) const {
    if constexpr (!HasResidual) return steps;
    const auto addend = hn::Mul(addend_codec_.load(addends_ + offset, at), addend_factor_);
    return hn::MulAdd(own_codec_.snapped(steps), own_factor_, addend);
  }

  uint8_t* output_;
  const uint8_t* addends_;
  int64_t row_stride_;
  const float *scales_, *bias_;
  ByteCodec codec_, own_codec_, addend_codec_;
  ByteCodec::Steps own_factor_, addend_factor_;
};

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
