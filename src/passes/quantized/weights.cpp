// A product with a matrix that is made from constant integers becomes BlockLinear, which multiplies them as they are.
// These rules run at load, before inference, so that the session need not keep the integers twice.

#include <algorithm>
#include <optional>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "ops/layers.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr TypeSet kSignedCodes = TypeSet(ElementType::Int2) | ElementType::Int4 | ElementType::Int8;
constexpr TypeSet kCodes = kSubByteIntegers | ElementType::Int8 | ElementType::UInt8;

bool is_code_matrix(const ir::Value* value) {
  return value != nullptr && value->constant() && kCodes.contains(value->fact.type) && value->fact.rank() == 2 &&
         !value->fact.size().is(0);
}

/// A DequantizeLinear of constants, with the axis that a product sums over last.
struct QuantizedMatrix {
  /// Nothing unless the node's scales are for the whole matrix, for each column, or for blocks along `depth_axis`.
  static std::optional<QuantizedMatrix> of(const ir::Node& node, int depth_axis) {
    if (!is_code_matrix(node.input(0)) || node.input(1) == nullptr || !std::ranges::all_of(node.inputs(), is_fixed))
      return std::nullopt;
    const Fact& codes = node.input(0)->fact;
    const Fact& scales = node.input(1)->fact;
    const ir::Value* zeros = node.input(2);
    if (!(kFloat32 | kHalfFloats).contains(scales.type) || node.attribute<int64_t>("output_dtype", 0) != 0 ||
        (zeros != nullptr && (zeros->fact.type != codes.type || !known_equal(zeros->fact.dims, scales.dims)))) {
      return std::nullopt;
    }
    const auto is_axis = [axis = node.attribute<int64_t>("axis", 1)](int wanted) {
      return axis == wanted || axis == wanted - 2;
    };
    const auto block_size = node.attribute<int64_t>("block_size", 0);
    const int64_t whole_column = round_up(codes.dim(depth_axis).value(), 16);
    if (block_size == 0) {
      const bool by_column = is_axis(1 - depth_axis) && known_equal(scales.dims, {codes.dim(1 - depth_axis)});
      if (by_column || (scales.rank() <= 1 && scales.size().is(1))) return {{node, depth_axis, whole_column}};
    } else if (block_size > 0 && is_axis(depth_axis)) {
      Dims blocks = codes.dims;
      blocks[depth_axis] = ceil_div(blocks[depth_axis], std::min(block_size, whole_column));
      if (known_equal(scales.dims, blocks)) return {{node, depth_axis, std::min(block_size, whole_column)}};
    }
    return std::nullopt;
  }

  /// One of the node's inputs, as [columns, depth] or [columns, blocks].
  Tensor by_columns(size_t input, const Threads& threads) const {
    const Tensor stored = node.input(input)->constant()->read();
    if (stored.rank() == 2) return compute::clone(stored.permuted({1 - depth_axis, depth_axis}), threads);
    const int64_t columns = node.input(0)->fact.dim(1 - depth_axis).value();
    return compute::clone(stored.reshaped({stored.size(), 1}).broadcast_to({columns, 1}), threads);
  }

  const ir::Node& node;
  int depth_axis;
  int64_t block_size;
};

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

ir::Value* add_block_linear(Patch& patch, ir::Value* x, const QuantizedMatrix& matrix) {
  const Threads& threads = patch.compilation().threads();
  const Tensor codes = matrix.by_columns(0, threads);
  const Tensor scales = matrix.by_columns(1, threads);
  const int64_t bits = element_bits(codes.type());
  const int64_t code_bytes = ceil_div(scales.dim(1) * matrix.block_size * bits, 8);
  const int64_t zero_bytes = ceil_div(scales.dim(1) * bits, 8);
  std::vector<ir::Value*> inputs{x, patch.constant(packed_rows(codes, code_bytes, threads)), patch.constant(scales)};
  if (matrix.node.input(2) != nullptr) {
    inputs.push_back(patch.constant(packed_rows(matrix.by_columns(2, threads), zero_bytes, threads)));
  } else if (!kSignedCodes.contains(codes.type())) {
    const Tensor zeros = Tensor::allocate(ElementType::UInt8, {codes.dim(0), zero_bytes});
    compute::fill_zero(zeros, threads);
    inputs.push_back(patch.constant(zeros));
  }
  return patch.add(
      ops::named(ops::kBlockLinear,
                 {{"K", codes.dim(1)}, {"N", codes.dim(0)}, {"bits", bits}, {"block_size", matrix.block_size}}),
      std::move(inputs));
}

/// Whether `x` is dequantized too, a few steps back. Its product with bytes may then be one of integers.
bool is_dequantized(const ir::Value* x, const Compilation& compilation) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps && x != nullptr && x->producer() != nullptr; ++step) {
    const ir::Node& node = *x->producer();
    if (node.op.type == "DequantizeLinear") return true;
    if (compilation.has(node, SumsProducts)) return false;
    x = node.input(0);
  }
  return false;
}

/// Adds the product of a MatMul's or Gemm's first two inputs, if the second is a `QuantizedMatrix`; else gives null.
ir::Value* add_packed_product(Patch& patch, const ir::Node& node, bool transposed) {
  if (node.input(0) == nullptr || node.output() == nullptr) return nullptr;
  const ir::Node* transpose = made_by(node.input(1), "Transpose");
  const ir::Value* weight = transpose != nullptr ? transpose->input(0) : node.input(1);
  const ir::Node* dequantize = made_by(weight, "DequantizeLinear");
  const int depth_axis = (transpose != nullptr) != transposed ? 1 : 0;
  const auto matrix = dequantize != nullptr ? QuantizedMatrix::of(*dequantize, depth_axis) : std::nullopt;
  if (!matrix) return nullptr;
  const bool suits_int8 =
      dequantize->input(1)->fact.rank() < 2 && !kSubByteIntegers.contains(dequantize->input(0)->fact.type);
  if (suits_int8 && is_dequantized(node.input(0), patch.compilation())) return nullptr;
  const auto* order = transpose != nullptr ? transpose->attribute<std::vector<int64_t>>("perm") : nullptr;
  if (order != nullptr && *order != std::vector<int64_t>{1, 0}) return nullptr;
  // Nothing may have checked the two nodes yet.
  patch.compilation().operation(*dequantize);
  patch.compilation().operation(node);
  const bool flips_input = node.attribute<int64_t>("transA", 0) != 0;
  return add_block_linear(patch, flips_input ? patch.transpose(node.input(0), {1, 0}) : node.input(0), *matrix);
}

bool keep_matmul_packed(Patch& patch, ir::Node& node) {
  ir::Value* product = add_packed_product(patch, node, false);
  return product != nullptr && patch.replace(product);
}

bool keep_gemm_packed(Patch& patch, ir::Node& node) {
  ir::Value* product = add_packed_product(patch, node, node.attribute<int64_t>("transB", 0) != 0);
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

/// The axis of the matrix `value` that its readers sum over, if they are all products and agree.
std::optional<int> summed_axis(const ir::Value* value) {
  if (const ir::Node* user = sole_user(value); user != nullptr && user->is("Transpose") && user->output() != nullptr) {
    const auto* order = user->attribute<std::vector<int64_t>>("perm");
    const bool flips =
        made_by(value, "Transpose") == nullptr && (order == nullptr || *order == std::vector<int64_t>{1, 0});
    const std::optional<int> axis = flips ? summed_axis(user->output()) : std::nullopt;
    return axis ? std::optional(1 - *axis) : std::nullopt;
  }
  std::optional<int> axis;
  for (const ir::Node* user : value->users()) {
    const int own = user->attribute<int64_t>("transB", 0) != 0 ? 1 : 0;
    if (!(user->is("Gemm") || user->is("MatMul")) || user->input(1) != value || axis.value_or(own) != own)
      return std::nullopt;
    axis = own;
  }
  return value->is_graph_output() ? std::nullopt : axis;
}

/// A Cast of a product's integers, perhaps times a scale for the matrix or for each column, is a DequantizeLinear.
bool cast_to_dequantize(Patch& patch, ir::Node& node) {
  if (!is_code_matrix(node.input(0)) || node.output() == nullptr) return false;
  const auto to = node.attribute<int64_t>("to", 0);
  const auto is_target = [to](ElementType type) { return static_cast<int64_t>(type) == to; };
  if (!is_target(ElementType::Float32) && !is_target(ElementType::Float16) && !is_target(ElementType::BFloat16))
    return false;
  ir::Value* weight = node.output();
  Tensor scales = compute::converted(Tensor::scalar(1.0F), static_cast<ElementType>(to), single_thread());
  if (const ir::Node* mul = sole_user(weight); mul != nullptr && mul->is("Mul") && mul->output() != nullptr) {
    const ir::Value* factor = mul->input(mul->input(0) == weight ? 1 : 0);
    if (factor == nullptr || !factor->constant() || !is_target(factor->fact.type) || factor->fact.rank() > 2)
      return false;
    scales = compute::clone(factor->constant()->read(), single_thread());
    weight = mul->output();
  }
  const std::optional<int> depth_axis = summed_axis(weight);
  if (!depth_axis) return false;
  Shape by_column = node.input(0)->constant()->shape();
  by_column[*depth_axis] = 1;
  if (scales.size() != 1 && Shape::filled(2 - scales.rank(), 1) + scales.shape() != by_column) return false;
  patch.compilation().operation(node);
  return patch.replace(weight, patch.add({"DequantizeLinear", {{"axis", int64_t{1 - *depth_axis}}}},
                                         {node.input(0), patch.constant(scales.reshaped({scales.size()}))}));
}

}  // namespace

void add_dequantized_product_rules(Rules& rules) {
  rules.push_back({"Cast", cast_to_dequantize});
  rules.push_back({"MatMul", keep_matmul_packed});
  rules.push_back({"Gemm", keep_gemm_packed});
}

}  // namespace ortolan::impl::passes
