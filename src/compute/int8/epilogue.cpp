#include "compute/int8/epilogue.h"

#include <algorithm>
#include <array>

#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/int8/epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/int8/quantize-inl.h"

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

  /// Calls `body(words of the row, offset of the row's part of the output)`.
  template <class Body>
  HWY_INLINE void for_each_row(int64_t output_row_stride, const Body& body) const {
    const SumBlock block = *this;
    for (int64_t row = 0; row < block.rows.size(); ++row) {
      body(block.words + row * block.row_stride, (block.rows.begin + row) * output_row_stride + block.columns.begin);
    }
  }

  /// Likewise `body(words, offset, at)`, for each place in each row.
  template <class Body>
  HWY_INLINE void for_each(int64_t output_row_stride, const Body& body) const {
    for_each_row(output_row_stride, [body, count = columns.size()](float* row_words, int64_t offset) HWY_ATTR {
      for_each_vector(Floats(), 0, count, [&](auto at) HWY_ATTR { body(row_words, offset, at); });
    });
  }
};

template <class Place>
HWY_INLINE ByteCodec::Steps load_sums(const float* words, Place at) {
  return hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Floats>(), at.load(words)));
}

template <bool RoundsTwice>
struct Scaled {
  const float* scales;
  const float* bias;

  template <class Place>
  HWY_INLINE ByteCodec::Steps operator()(const float* words, Place at) const {
    if constexpr (RoundsTwice) return hn::Add(hn::Mul(load_sums(words, at), at.load(scales)), at.load(bias));
    return hn::MulAdd(load_sums(words, at), at.load(scales), at.load(bias));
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
HWY_FLATTEN void write_bytes(const Int8Epilogue& epilogue, const Quantization& quantization, const SumBlock& block,
                             Steps steps) {
  auto* const output = reinterpret_cast<uint8_t*>(epilogue.output);
  const ByteCodec codec(quantization);
  const int64_t count = block.columns.size();
  if (!epilogue.residual) {
    return block.for_each_row(epilogue.columns, [&](const float* words, int64_t offset) HWY_ATTR {
      codec.store([&](auto at) HWY_ATTR { return steps(words, at); }, output + offset, count);
    });
  }
  const Residual& residual = *epilogue.residual;
  const uint8_t* const addends = residual.data;
  const ByteCodec addend_codec(residual.quantization);
  const ByteCodec sum_codec(residual.sum);
  const auto own_factor = hn::Set(Floats(), quantization.scale / residual.sum.scale);
  const auto addend_factor = hn::Set(Floats(), residual.quantization.scale / residual.sum.scale);
  block.for_each_row(epilogue.columns, [&](const float* words, int64_t offset) HWY_ATTR {
    const auto sum = [&](auto at) HWY_ATTR {
      const auto addend = hn::Mul(addend_codec.load(addends + offset, at), addend_factor);
      return hn::MulAdd(codec.snapped(steps(words, at)), own_factor, addend);
    };
    sum_codec.store(sum, output + offset, count);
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
  // Floats get the bits of the plain graph's Mul and Add, since a dynamic range that follows would amplify a change.
  const Scaled<true> scaled{epilogue.scales + columns.begin, epilogue.bias + columns.begin};
  if (epilogue.program == nullptr) {
    if (epilogue.quantization)
      return write_bytes(epilogue, *epilogue.quantization, block, Scaled<false>{scaled.scales, scaled.bias});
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

void rescale(const float* from, int64_t count, float factor, float divisor, float* to) {
  const Floats d;
  for_each_vector(d, 0, count, [=](auto at) HWY_ATTR {
    const auto product = hn::Mul(at.load(from), hn::Set(d, factor));
    at.store(divisor == 1 ? product : hn::Div(product, hn::Set(d, divisor)), to);
  });
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void finish(const Int8Epilogue& epilogue, int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns) {
  ORTOLAN_SIMD(finish)(epilogue, sums, sums_row_stride, rows, columns);
}

void rescale(const float* from, int64_t count, float factor, float divisor, float* to) {
  ORTOLAN_SIMD(rescale)(from, count, factor, divisor, to);
}

}  // namespace ortolan::impl::compute
#endif
