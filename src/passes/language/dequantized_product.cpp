// A product with the result of a blocked DequantizeLinear becomes MatMulNBits, whose weights stay packed.

#include <algorithm>
#include <bit>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr TypeSet kSignedCodes = TypeSet(ElementType::Int2) | ElementType::Int4 | ElementType::Int8;
constexpr TypeSet kCodes = kSubByteIntegers | ElementType::Int8 | ElementType::UInt8;

/// A constant matrix with the axis that a product sums over, `depth_axis`, last.
Tensor by_columns(const ir::Value* matrix, int depth_axis, const Threads& threads) {
  return compute::clone(matrix->constant()->read().permuted({1 - depth_axis, depth_axis}), threads);
}

/// Each row's codes packed into `row_bytes`, and raised by half their range if they are signed.
Tensor packed_rows(const Tensor& codes, int64_t row_bytes, const Threads& threads) {
  const int bits = element_bits(codes.type());
  const unsigned raise = kSignedCodes.contains(codes.type()) ? 1U << (bits - 1) : 0;
  const unsigned mask = (1U << bits) - 1;
  const int64_t size = codes.dim(1);
  Tensor packed = Tensor::allocate(ElementType::UInt8, {codes.dim(0), row_bytes});
  parallel_for(threads, codes.dim(0), 8 * size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const uint8_t* from = codes.data<uint8_t>() + (row * size);
      uint8_t* to = packed.mutable_data<uint8_t>() + (row * row_bytes);
      std::fill_n(to, row_bytes, 0);
      for (int64_t i = 0; i < size; ++i) {
        const auto bit = static_cast<uint64_t>(i * bits);
        to[bit / 8] |= static_cast<uint8_t>(((from[i] ^ raise) & mask) << (bit % 8));
      }
    }
  });
  return packed;
}

/// Whether the node makes a matrix from constant codes, in blocks along `depth_axis` that MatMulNBits can have.
bool dequantizes_blocks(const ir::Node& node, int depth_axis) {
  const auto is_fixed = [](const ir::Value* value) { return value == nullptr || value->constant(); };
  if (node.input(0) == nullptr || node.input(1) == nullptr || !std::ranges::all_of(node.inputs(), is_fixed)) {
    return false;
  }
  const Fact& codes = node.input(0)->fact;
  const Fact& scales = node.input(1)->fact;
  const auto axis = node.attribute<int64_t>("axis", 1);
  const auto block_size = node.attribute<int64_t>("block_size", 0);
  if (!kCodes.contains(codes.type) || codes.rank() != 2 || codes.size().is(0) ||
      !(kFloat32 | kHalfFloats).contains(scales.type) || node.attribute<int64_t>("output_dtype", 0) != 0 ||
      (axis != depth_axis && axis != depth_axis - 2) || block_size < 16 || block_size > 1024 ||
      !std::has_single_bit(static_cast<uint64_t>(block_size))) {
    return false;
  }
  Dims blocks = codes.dims;
  blocks[depth_axis] = ceil_div(blocks[depth_axis], block_size);
  const ir::Value* zeros = node.input(2);
  return known_equal(scales.dims, blocks) &&
         (zeros == nullptr || (zeros->fact.type == codes.type && known_equal(zeros->fact.dims, blocks)));
}

ir::Value* add_matmul_nbits(Patch& patch, ir::Value* x, const ir::Node& dequantize, int depth_axis) {
  const Threads& threads = patch.compilation().threads();
  const Tensor codes = by_columns(dequantize.input(0), depth_axis, threads);
  const Tensor scales = by_columns(dequantize.input(1), depth_axis, threads);
  const int64_t bits = element_bits(codes.type());
  const auto block_size = dequantize.attribute<int64_t>("block_size", 0);
  const int64_t zero_bytes = ceil_div(scales.dim(1) * bits, 8);
  std::vector<ir::Value*> inputs{x, patch.constant(packed_rows(codes, scales.dim(1) * block_size * bits / 8, threads)),
                                 patch.constant(scales)};
  if (dequantize.input(2) != nullptr) {
    inputs.push_back(
        patch.constant(packed_rows(by_columns(dequantize.input(2), depth_axis, threads), zero_bytes, threads)));
  } else if (!kSignedCodes.contains(codes.type())) {
    const Tensor zeros = Tensor::allocate(ElementType::UInt8, {codes.dim(0), zero_bytes});
    compute::fill_zero(zeros, threads);
    inputs.push_back(patch.constant(zeros));
  }
  return patch.add({"MatMulNBits",
                    {{"K", codes.dim(1)}, {"N", codes.dim(0)}, {"bits", bits}, {"block_size", block_size}},
                    std::string(kMicrosoftDomain)},
                   std::move(inputs));
}

/// Adds the product of a MatMul's or Gemm's first two inputs, if the second is dequantized in blocks; else gives null.
ir::Value* add_packed_product(Patch& patch, const ir::Node& node, bool transposed) {
  if (node.input(0) == nullptr || node.output() == nullptr) return nullptr;
  const ir::Node* transpose = made_by(node.input(1), "Transpose");
  const ir::Value* weight = transpose != nullptr ? transpose->input(0) : node.input(1);
  const ir::Node* dequantize = made_by(weight, "DequantizeLinear");
  const int depth_axis = (transpose != nullptr) != transposed ? 1 : 0;
  if (dequantize == nullptr || !dequantizes_blocks(*dequantize, depth_axis)) return nullptr;
  const auto* order = transpose != nullptr ? transpose->attribute<std::vector<int64_t>>("perm") : nullptr;
  if (order != nullptr && *order != std::vector<int64_t>{1, 0}) return nullptr;
  // These rules run before inference, so nothing has checked the two nodes yet.
  patch.compilation().operation(*dequantize);
  patch.compilation().operation(node);
  const bool flips_input = node.attribute<int64_t>("transA", 0) != 0;
  return add_matmul_nbits(patch, flips_input ? patch.transpose(node.input(0), {1, 0}) : node.input(0), *dequantize,
                          depth_axis);
}

bool keep_matmul_packed(Patch& patch, ir::Node& node) {
  ir::Value* product = node.is("MatMul") ? add_packed_product(patch, node, false) : nullptr;
  return product != nullptr && patch.replace(product);
}

bool keep_gemm_packed(Patch& patch, ir::Node& node) {
  ir::Value* product =
      node.is("Gemm") ? add_packed_product(patch, node, node.attribute<int64_t>("transB", 0) != 0) : nullptr;
  if (product == nullptr) return false;
  const ElementType type = product->producer()->input(2)->fact.type;
  const auto scaled = [&](ir::Value* value, float factor) {
    if (factor == 1) return value;
    return patch.add({"Mul"},
                     {value, patch.constant(compute::converted(Tensor::scalar(factor), type, single_thread()))});
  };
  product = scaled(product, node.attribute("alpha", 1.0F));
  const float beta = node.attribute("beta", 1.0F);
  const bool adds = node.input(2) != nullptr && beta != 0;
  return patch.replace(adds ? patch.add({"Add"}, {product, scaled(node.input(2), beta)}) : product);
}

}  // namespace

void add_dequantized_product_rules(Rules& rules) {
  rules.push_back({"MatMul", keep_matmul_packed});
  rules.push_back({"Gemm", keep_gemm_packed});
}

}  // namespace ortolan::impl::passes
