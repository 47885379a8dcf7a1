// MatMulFpQ4 is a MatMulNBits whose weights lie in one blob, column after column. Each block of 32 is a float32 scale,
// perhaps a byte for the zero point, and then 16 bytes, of which byte i has code i below code i + 16.

#include <cstring>

#include "base/check_cancelled.h"
#include "passes/lowering/lowering.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

enum Input : uint8_t { X, Blob, WeightShape };

constexpr int64_t kBlockSize = 32;
constexpr int64_t kCodeBytes = kBlockSize / 2;
constexpr int64_t kScaleBytes = sizeof(float);

/// MatMulNBits has neighbouring codes in one byte.
void pair_neighbours(const uint8_t* from, uint8_t* to) {
  for (int64_t i = 0; i < kCodeBytes / 2; ++i) {
    const uint8_t even = from[2 * i];
    const uint8_t odd = from[2 * i + 1];
    to[i] = static_cast<uint8_t>((even & 0x0f) | odd << 4);
    to[i + kCodeBytes / 2] = static_cast<uint8_t>(even >> 4 | (odd & 0xf0));
  }
}

bool multiply_by_blob(Lowering& op) {
  const std::optional<Shape> shape = integers_of(op.input(WeightShape));
  if (!shape || !op.input(Blob)->constant()) {
    fail(ErrorCode::NotImplemented, "its weights or their shape are not constant. Make both initializers.");
  }
  if (shape->size() != 2 || (*shape)[0] < 1 || (*shape)[1] < 1) {
    invalid_graph("input '{}' is {}. Give the weights' shape as [K, N].", op.input(WeightShape)->name, *shape);
  }
  const int64_t depth = (*shape)[0];
  const int64_t columns = (*shape)[1];
  const Shape blocks{columns, ceil_div(depth, kBlockSize)};
  const bool has_zero_points = op.attributes.flag("blk_quant_type", true);
  const int64_t block_bytes = kScaleBytes + (has_zero_points ? 1 : 0) + kCodeBytes;
  const Tensor blob = op.input(Blob)->constant()->read();
  if (const int64_t needed = checked_multiply(element_count(blocks), block_bytes); blob.size() != needed) {
    invalid_graph("input '{}' has {} bytes, but {} x {} weights need {}. Quantize the model again.",
                  op.input(Blob)->name, blob.size(), depth, columns, needed);
  }

  const Tensor codes = Tensor::allocate(ElementType::UInt8, blocks + Shape{kCodeBytes});
  const Tensor scales = Tensor::allocate(ElementType::Float32, blocks);
  const Tensor zero_points = Tensor::allocate(ElementType::Float32, blocks);
  for_each_cancellably(scales.size(), kBlockSize, [&](int64_t i) {
    const uint8_t* block = blob.data<uint8_t>() + i * block_bytes;
    std::memcpy(scales.mutable_data<float>() + i, block, kScaleBytes);
    zero_points.mutable_data<float>()[i] = block[kScaleBytes];
    pair_neighbours(block + block_bytes - kCodeBytes, codes.mutable_data<uint8_t>() + i * kCodeBytes);
  });
  ir::Operator product{
      "MatMulNBits", {{"K", depth}, {"N", columns}, {"block_size", kBlockSize}}, std::string(kMicrosoftDomain), 1};
  Patch& patch = op.patch();
  op.set_output(0, patch.add(std::move(product), {op.input(X), patch.constant(codes), patch.constant(scales),
                                                  has_zero_points ? patch.constant(zero_points) : nullptr}));
  return true;
}

}  // namespace

void add_q4_blob_lowering_rules(Rules& rules) {
  rules.push_back({microsoft("MatMulFpQ4"), lower_by<multiply_by_blob>});
}

}  // namespace ortolan::impl::passes
