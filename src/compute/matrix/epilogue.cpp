#include "compute/matrix/epilogue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "compute/copy/copy.h"
#include "compute/float_mode.h"
#include "compute/simd.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/matrix/epilogue.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/requantize-inl.h"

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

/// Floats round twice, as the plain graph's Mul and Add do, since a dynamic range that follows would amplify a change.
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
HWY_FLATTEN void write_bytes(const Epilogue& epilogue, const SumBlock& block, Steps steps) {
  const auto write = [&, count = block.columns.size()](const auto to) HWY_ATTR {
    block.for_each_row(epilogue.row_stride, [&](const float* words, int64_t offset) HWY_ATTR {
      to.store([&](auto at) HWY_ATTR { return steps(words, at); }, offset, count);
    });
  };
  epilogue.residual ? write(Requantizer<true>(epilogue)) : write(Requantizer<false>(epilogue));
}

}  // namespace

/// For integer sums with no program, or whose program has run, in which case the words are its results.
void write_output(const Epilogue& epilogue, float* words, int64_t row_stride, Interval rows, Interval columns) {
  const SumBlock block{words, row_stride, rows, columns};
  auto* const output = static_cast<float*>(epilogue.output);
  if (epilogue.scales == nullptr) {
    return block.for_each(epilogue.row_stride, [=](const float* sums, int64_t offset, auto at)
                                                   HWY_ATTR { at.store(at.load(sums), output + offset); });
  }
  const Scaled<true> scaled{epilogue.scales + columns.begin, epilogue.bias + columns.begin};
  if (!epilogue.quantization) {
    return block.for_each(epilogue.row_stride, [=](const float* sums, int64_t offset, auto at)
                                                   HWY_ATTR { at.store(scaled(sums, at), output + offset); });
  }
  if (epilogue.has_program()) return write_bytes(epilogue, block, Divided{epilogue.quantization->scale});
  write_bytes(epilogue, block, Scaled<false>{scaled.scales, scaled.bias});
}

/// Turns integer sums into floats where they lie.
void scale_sums(const Epilogue& epilogue, float* words, int64_t row_stride, Interval rows, Interval columns) {
  const Scaled<true> scaled{epilogue.scales + columns.begin, epilogue.bias + columns.begin};
  SumBlock{words, row_stride, rows, columns}.for_each(
      0, [=](float* sums, int64_t /*offset*/, auto at) HWY_ATTR { at.store(scaled(sums, at), sums); });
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

namespace {

/// From `sums` to `result`, which both start at the region's first element.
void run_program(const Epilogue& epilogue, const float* sums, int64_t sums_row_stride, Interval rows, Interval columns,
                 float* result, int64_t result_row_stride) {
  std::array<Operand, Program::kMaxOperands> operands;
  for (int64_t row = rows.begin, count = 0; row < rows.end; row += count) {
    count = rows.end - row;
    size_t used = 0;
    operands[used++] = {sums + (row - rows.begin) * sums_row_stride, sums_row_stride, 1};
    for (const auto& [data, row_stride, column_stride, sample_rows, sample_stride] : epilogue.operands) {
      const int64_t sample = row < sample_rows ? 0 : row / sample_rows;
      const int64_t own_row = row - sample * sample_rows;
      count = std::min(count, sample_rows - own_row);
      operands[used++] = {data + sample * sample_stride + own_row * row_stride + columns.begin * column_stride,
                          row_stride, column_stride};
    }
    run(*epilogue.program, std::span(operands).first(used), count, columns.size(),
        result + (row - rows.begin) * result_row_stride, result_row_stride);
  }
}

/// Short rows that lie in one piece go several to a vector. Returns how many of the first rows that has finished.
int64_t finish_short_rows(const Epilogue& epilogue, int32_t* sums, Interval rows) {
  constexpr int64_t kLongRow = 16;
  constexpr int64_t kJoined = 32;
  const int64_t columns = epilogue.row_stride;
  const int64_t count = rows.size() / kJoined;
  if (columns >= kLongRow || count < 2 || epilogue.scales == nullptr || epilogue.has_program()) return 0;
  std::array<float, kJoined * kLongRow> scales;
  std::array<float, kJoined * kLongRow> bias;
  for (int64_t i = 0; i < kJoined; ++i) {
    std::copy_n(epilogue.scales, columns, &scales[i * columns]);
    std::copy_n(epilogue.bias, columns, &bias[i * columns]);
  }
  Epilogue joined = epilogue;
  joined.output = static_cast<std::byte*>(epilogue.output) + rows.begin * columns * (epilogue.quantization ? 1 : 4);
  if (joined.residual) joined.residual->data += rows.begin * columns;
  joined.row_stride = kJoined * columns;
  joined.scales = scales.data();
  joined.bias = bias.data();
  joined.finish(sums, joined.row_stride, {0, count}, {0, joined.row_stride});
  return count * kJoined;
}

}  // namespace

TileOutput Epilogue::in_registers() const {
  const TileOutput plain = bias_only();
  if (!has_program()) return plain;
  TileOutput whole = plain;
  std::span<const Instruction> rest = program->instructions;
  int latest = 0;
  if (rest[0].opcode == Opcode::Add && rest[0].a + rest[0].b == 1 && operands.size() == 1) {
    if (operands[0].column_stride != 1 || operands[0].sample_rows != INT64_MAX) return plain;
    whole.addend = operands[0].data;
    whole.addend_row_stride = operands[0].row_stride;
    rest = rest.subspan(1);
    latest = program->operand_count;
  }
  if (rest.empty()) return whole;
  const Instruction& last = rest[0];
  if (rest.size() > 1 || last.a != latest || (last.opcode != Opcode::Clip && last.opcode != Opcode::Relu)) return plain;
  whole.clips = true;
  whole.low = last.opcode == Opcode::Clip ? last.alpha : 0;
  whole.high = last.opcode == Opcode::Clip ? last.beta : std::numeric_limits<float>::infinity();
  // By their bits, since a comparison would flush them here.
  const auto is_denormal = [](float bound) { return (std::bit_cast<uint32_t>(bound) & 0x7fffffffU) - 1 < 0x7fffffU; };
  return is_denormal(whole.low) || is_denormal(whole.high) ? plain : whole;
}

void Epilogue::finish(Interval rows, Interval columns) const {
  if (has_program()) finish(static_cast<const float*>(at(rows.begin, columns.begin)), row_stride, rows, columns);
}

void Epilogue::finish(const float* sums, int64_t sums_row_stride, Interval rows, Interval columns) const {
  float* const result = at(rows.begin, columns.begin);
  if (has_program()) {
    const KeepDenormals keep;
    return run_program(*this, sums, sums_row_stride, rows, columns, result, row_stride);
  }
  const int64_t step = sums_row_stride == row_stride && columns.size() == row_stride ? rows.size() : 1;
  for (int64_t i = 0; i < rows.size(); i += step)
    std::copy_n(sums + i * sums_row_stride, step * columns.size(), result + i * row_stride);
}

void Epilogue::finish(int32_t* sums, int64_t sums_row_stride, Interval rows, Interval columns) const {
  if (sums_row_stride == row_stride && columns.size() == row_stride) {
    const int64_t done = finish_short_rows(*this, sums, rows);
    rows.begin += done;
    sums += done * row_stride;
  }
  const KeepDenormals keep;
  auto* const words = reinterpret_cast<float*>(sums);
  if (has_program()) {
    ORTOLAN_SIMD(scale_sums)(*this, words, sums_row_stride, rows, columns);
    if (!quantization)
      return run_program(*this, words, sums_row_stride, rows, columns, at(rows.begin, columns.begin), row_stride);
    run_program(*this, words, sums_row_stride, rows, columns, words, sums_row_stride);
  }
  ORTOLAN_SIMD(write_output)(*this, words, sums_row_stride, rows, columns);
}

void EpilogueOperands::add(const Tensor& tensor) {
  const Shape& shape = *output_;
  const int64_t size = element_count(shape);
  const int64_t columns = shape.back();
  EpilogueOperand& operand = operands_[count_++] = {tensor.data<float>(), columns, 1};
  if (size == 0 || (tensor.is_contiguous() && tensor.size() == size)) return;
  const Tensor whole = tensor.broadcast_to(shape);
  for (const int64_t samples : {int64_t{1}, shape.size() > 2 ? shape[0] : 1}) {
    const std::optional<Tensor> view = whole.try_reshaped({samples, size / columns / samples, columns});
    if (!view || (columns > 1 && view->stride(2) != 0 && view->stride(2) != 1)) continue;
    operand = {view->data<float>(), view->stride(1), columns > 1 ? view->stride(2) : 1,
               samples > 1 ? view->dim(1) : INT64_MAX, view->stride(0)};
    return;
  }
  operand.data = copies_[count_ - 1].emplace(size).data();
  copy(tensor, Tensor(ElementType::Float32, shape, operand.data), *threads_);
}

void rescale(const float* from, int64_t count, float factor, float divisor, float* to) {
  ORTOLAN_SIMD(rescale)(from, count, factor, divisor, to);
}

}  // namespace ortolan::impl::compute
#endif
