#include "compute/int8_epilogue.h"

#include <algorithm>
#include <array>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8_epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using Floats = ByteCodec::Floats;

/// A block of the output. Its words hold integer sums at first, and floats once a program has run.
struct SumBlock {
  float* words;
  int64_t row_stride;
  Interval rows;
  Interval columns;

  /// Calls `body(words of the row, offset of the row's part of the output, at)`.
  template <class Body>
  HWY_INLINE void for_each(int64_t output_row_stride, const Body body) const {
    const SumBlock block = *this;
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      float* const row_words = block.words + row * block.row_stride;
      const int64_t offset = (block.rows.begin + row) * output_row_stride + block.columns.begin;
      for_each_vector(Floats(), 0, block.columns.size(), [&](auto at) HWY_ATTR { body(row_words, offset, at); });
    }
  }
};

/// Rounds twice, as the Mul and the Add of the plain graph do.
struct Scaled {
  const float* scales;
  const float* bias;

  template <class Place>
  HWY_INLINE ByteCodec::Steps operator()(const float* words, Place at) const {
    const auto sums = hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), at.load(words)));
    return hn::Add(hn::Mul(sums, at.load(scales)), at.load(bias));
  }
};

struct Divided {
  float scale;

  template <class Place>
  HWY_INLINE ByteCodec::Steps operator()(const float* words, Place at) const {
    return hn::Div(at.load(words), hn::Set(Floats(), scale));
  }
};

template <class Steps>
void write_bytes(const Int8Epilogue& epilogue, const Quantization& quantization, const SumBlock& block, Steps steps) {
  auto* const output = reinterpret_cast<uint8_t*>(epilogue.output);
  const ByteCodec codec(quantization);
  if (!epilogue.residual) {
    return block.for_each(epilogue.columns, [=](const float* words, int64_t offset, auto at)
                                                HWY_ATTR { codec.store(steps(words, at), output + offset, at); });
  }
  const Residual& residual = *epilogue.residual;
  const uint8_t* const addends = residual.data;
  const ByteCodec addend_codec(residual.quantization);
  const ByteCodec sum_codec(residual.sum);
  const auto own_factor = hn::Set(Floats(), quantization.scale / residual.sum.scale);
  const auto addend_factor = hn::Set(Floats(), residual.quantization.scale / residual.sum.scale);
  block.for_each(epilogue.columns, [=](const float* words, int64_t offset, auto at) HWY_ATTR {
    const auto addend = hn::Mul(addend_codec.load(addends + offset, at), addend_factor);
    sum_codec.store(hn::MulAdd(codec.snapped(steps(words, at)), own_factor, addend), output + offset, at);
  });
}

void run_program(const Int8Epilogue& epilogue, const SumBlock& block, float* result, int64_t result_row_stride) {
  std::array<Operand, Program::kMaxOperands> operands{{{block.words, block.row_stride, 1}}};
  std::ranges::transform(epilogue.operands, operands.begin() + 1, [&](Operand operand) {
    operand.data += block.rows.begin * operand.row_stride + block.columns.begin * operand.column_stride;
    return operand;
  });
  run(*epilogue.program, std::span(operands).first(epilogue.operands.size() + 1), block.rows.size(),
      block.columns.size(), result, result_row_stride);
}

}  // namespace

void finish(const Int8Epilogue& epilogue, int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns) {
  const SumBlock block{reinterpret_cast<float*>(sums), sums_row_stride, rows, columns};
  auto* const output = reinterpret_cast<float*>(epilogue.output);
  if (epilogue.scales == nullptr) {
    return block.for_each(epilogue.columns, [=](const float* words, int64_t offset, auto at)
                                                HWY_ATTR { at.store(at.load(words), output + offset); });
  }
  const Scaled scaled{epilogue.scales + columns.begin, epilogue.bias + columns.begin};
  if (epilogue.program == nullptr) {
    if (epilogue.quantization) return write_bytes(epilogue, *epilogue.quantization, block, scaled);
    return block.for_each(epilogue.columns, [=](const float* words, int64_t offset, auto at)
                                                HWY_ATTR { at.store(scaled(words, at), output + offset); });
  }
  block.for_each(0, [=](float* words, int64_t /*offset*/, auto at) HWY_ATTR { at.store(scaled(words, at), words); });
  if (!epilogue.quantization) {
    return run_program(epilogue, block, output + rows.begin * epilogue.columns + columns.begin, epilogue.columns);
  }
  run_program(epilogue, block, block.words, block.row_stride);
  write_bytes(epilogue, *epilogue.quantization, block, Divided{epilogue.quantization->scale});
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void finish(const Int8Epilogue& epilogue, int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns) {
  ORTOLAN_SIMD(finish)(epilogue, sums, sums_row_stride, rows, columns);
}

}  // namespace ortolan::impl::compute
#endif
