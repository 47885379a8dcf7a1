// A product with a matrix that is made from constant integers becomes a Linear that multiplies them as they are.
// These rules run at load, before inference, so that the session need not keep the integers twice.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "passes/fusion/linear.h"
#include "passes/query.h"
#include "passes/rewrite.h"

namespace ortolan::impl::passes {
namespace {

constexpr TypeSet kSignedCodes = TypeSet(ElementType::Int2) | ElementType::Int4 | ElementType::Int8;
constexpr TypeSet kCodes = kSubByteIntegers | ElementType::Int8 | ElementType::UInt8;

bool flips_matrix(const ir::Node& transpose) {
  const std::vector<int64_t> flipped{1, 0};
  return transpose.attribute("perm", flipped) == flipped;
}

bool has_codes(const ir::Value* value) {
  return value != nullptr && value->constant() && kCodes.contains(value->fact.type) && !value->fact.size().is(0);
}

/// Whether to multiply a DequantizeLinear's scales into the other factor would change no more than a product's
/// rounding.
bool may_scale_x(const ir::Node& dequantize) {
  const ir::Value* zeros = dequantize.input(2);
  if (!is_float32(dequantize.input(1))) return false;
  if (zeros != nullptr) {
    const Tensor numbers = compute::converted(zeros->constant()->read(), ElementType::Float32, single_thread());
    if (std::ranges::min(numbers.span<float>()) != std::ranges::max(numbers.span<float>())) return false;
  }
  const Tensor scales = dequantize.input(1)->constant()->read();
  return std::ranges::all_of(scales.span<float>(),
                             [](float each) { return std::abs(each) > 1e-12F && std::abs(each) <= 1; });
}

/// A DequantizeLinear of constants, with the axis that a product sums over last.
struct QuantizedMatrix {
  /// Nothing unless the node's scales are for the whole matrix, for each column, for blocks along `depth_axis`, or for
  /// each position along it.
  static std::optional<QuantizedMatrix> of(const ir::Node& node, int depth_axis) {
    if (!has_codes(node.input(0)) || node.input(0)->fact.rank() != 2 || node.input(1) == nullptr ||
        !std::ranges::all_of(node.inputs(), is_fixed)) {
      return std::nullopt;
    }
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
      const bool by_depth = is_axis(depth_axis) && known_equal(scales.dims, {codes.dim(depth_axis)});
      if (by_depth && may_scale_x(node)) return {{node, depth_axis, whole_column, true}};
    } else if (block_size > 0 && is_axis(depth_axis)) {
      Dims blocks = codes.dims;
      blocks[depth_axis] = ceil_div(blocks[depth_axis], std::min(block_size, whole_column));
      if (known_equal(scales.dims, blocks)) return {{node, depth_axis, std::min(block_size, whole_column)}};
    }
    return std::nullopt;
  }

  /// One of the node's inputs, as [columns, depth] or [columns, blocks].
  Tensor by_columns(size_t input, const Threads& threads) const {
    Tensor stored = node.input(input)->constant()->read();
    if (scales_x && input > 0) stored = input == 1 ? Tensor::scalar(1.0F) : stored.sliced(0, 0, 1);
    if (stored.rank() == 2) return compute::clone(stored.permuted({1 - depth_axis, depth_axis}), threads);
    const int64_t columns = node.input(0)->fact.dim(1 - depth_axis).value();
    return compute::clone(stored.reshaped({stored.size(), 1}).broadcast_to({columns, 1}), threads);
  }

  const ir::Node& node;
  int depth_axis;
  int64_t block_size;
  /// The scales run along the depth, and so go to the other factor of the product.
  bool scales_x = false;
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

LayerNode linear_of_blocks(Patch& patch, ir::Value* x, const QuantizedMatrix& matrix) {
  using namespace ops::layer;
  const Threads& threads = patch.compilation().threads();
  const Tensor codes = matrix.by_columns(0, threads);
  const Tensor scales = matrix.by_columns(1, threads);
  const int64_t bits = element_bits(codes.type());
  const int64_t zero_bytes = ceil_div(scales.dim(1) * bits, 8);
  LayerNode linear(ops::write(ops::Linear{ops::Linear::kBlocks}), {x});
  linear.op.attributes.insert(linear.op.attributes.end(),
                              {{"K", codes.dim(1)}, {"bits", bits}, {"block_size", matrix.block_size}});
  linear[Weight] = patch.constant(packed_rows(codes, ceil_div(scales.dim(1) * matrix.block_size * bits, 8), threads));
  linear[WeightScale] = patch.constant(scales);
  if (matrix.node.input(2) != nullptr) {
    linear[WeightZero] = patch.constant(packed_rows(matrix.by_columns(2, threads), zero_bytes, threads));
  } else if (!kSignedCodes.contains(codes.type())) {
    const Tensor zeros = Tensor::allocate(ElementType::UInt8, {codes.dim(0), zero_bytes});
    compute::fill_zero(zeros, threads);
    linear[WeightZero] = patch.constant(zeros);
  }
  return linear;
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

/// For a MatMul or a Gemm whose second input is a `QuantizedMatrix`.
bool keep_packed(Patch& patch, ir::Node& node) {
  ir::Value* x = node.input(0);
  if (x == nullptr || node.output() == nullptr) return false;
  const ir::Node* transpose = made_by(node.input(1), "Transpose");
  if (transpose != nullptr && !flips_matrix(*transpose)) return false;
  const ir::Node* dequantize = made_by(transpose != nullptr ? transpose->input(0) : node.input(1), "DequantizeLinear");
  const int depth_axis = (transpose != nullptr) != (node.attribute<int64_t>("transB", 0) != 0) ? 1 : 0;
  const auto matrix = dequantize != nullptr ? QuantizedMatrix::of(*dequantize, depth_axis) : std::nullopt;
  if (!matrix) return false;
  ir::Value* scales = dequantize->input(1);
  const bool suits_int8 = scales->fact.rank() < 2 && !kSubByteIntegers.contains(dequantize->input(0)->fact.type);
  if (suits_int8 && !matrix->scales_x && is_dequantized(x, patch.compilation())) return false;
  // Nothing may have checked the two nodes yet.
  patch.compilation().operation(*dequantize);
  patch.compilation().operation(node);
  if (matrix->scales_x) {
    const bool flips_x = node.attribute<int64_t>("transA", 0) != 0;
    x = patch.add({"Mul"}, {x, flips_x ? patch.reshape(scales, {scales->fact.dim(0), 1}) : scales});
  }
  return replace_product(patch, node, linear_of_blocks(patch, x, *matrix));
}

/// The axis of the matrix `value` that its readers sum over, if they are all products and agree.
std::optional<int> summed_axis(const ir::Value* value) {
  if (const ir::Node* user = sole_user(value); user != nullptr && user->is("Transpose") && user->output() != nullptr) {
    const bool flips = made_by(value, "Transpose") == nullptr && flips_matrix(*user);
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

/// If only a Sub or a Mul of this `name` reads `weight`, to apply a constant of the type `to`, moves `weight` on to its
/// result, and gives the constant with this rank. That may be integers whose Cast is not yet folded.
std::optional<Tensor> step_over(const char* name, ir::Value*& weight, ElementType to, int rank) {
  const ir::Node* user = sole_user(weight);
  if (user == nullptr || !user->is(name) || user->output() == nullptr || !user->op.attributes.empty())
    return std::nullopt;
  const ir::Value* other = user->input(user->input(0) == weight || user->is("Sub") ? 1 : 0);
  const ir::Node* cast = made_by(other, "Cast");
  const bool casts = cast != nullptr && cast->attribute<int64_t>("to", 0) == static_cast<int64_t>(to);
  if (casts) other = cast->input(0);
  if (other == nullptr || !other->constant() || other->fact.rank() > rank) return std::nullopt;
  if (!(casts ? kCodes : TypeSet(to)).contains(other->fact.type) || other == weight->producer()->input(0))
    return std::nullopt;
  weight = user->output();
  const Tensor numbers = compute::converted(other->constant()->read(), to, single_thread());
  return numbers.reshaped(Shape::filled(rank - numbers.rank(), 1) + numbers.shape());
}

/// How a DequantizeLinear lays out scales that broadcast against the codes.
struct Scaling {
  /// Of the product's matrix.
  Shape matrix;
  int depth_axis;
  /// What the scales and the zero points are broadcast to, and then reshaped to.
  Shape broadcast, stored;
  std::vector<ir::Attribute> attributes;
};

/// For a matrix whose scales are the same throughout, or vary along one axis.
std::optional<Scaling> along_one_axis(const Shape& codes, const Shape& scales, const ir::Value* weight) {
  const std::optional<int> depth_axis = summed_axis(weight);
  if (!depth_axis) return std::nullopt;
  const int axis = scales[*depth_axis] > 1 ? *depth_axis : 1 - *depth_axis;
  Shape shape{1, 1};
  if (element_count(scales) > 1) shape[axis] = codes[axis];
  return Scaling{codes, *depth_axis, shape, {shape[axis]}, {{"axis", int64_t{axis}}}};
}

/// For codes whose depth is split into blocks until a Reshape joins them. Moves `weight` on to its result.
std::optional<Scaling> in_blocks(const Shape& codes, ir::Value*& weight) {
  const ir::Node* reshape = sole_user(weight);
  if (reshape == nullptr || !reshape->is("Reshape") || reshape->output() == nullptr) return std::nullopt;
  const std::optional<Shape> target = integers_of(reshape->input(1));
  const std::optional<int> axis = summed_axis(reshape->output());
  if (!target || target->size() != 2 || !axis) return std::nullopt;
  const Shape matrix = *axis == 0 ? Shape{codes[0] * codes[1], codes[2]} : Shape{codes[0], codes[1] * codes[2]};
  if (*target != matrix && *target != Shape{-1, matrix[1]} && *target != Shape{matrix[0], -1}) return std::nullopt;
  weight = reshape->output();
  Scaling scaling{matrix, *axis, codes, matrix, {{"axis", int64_t{*axis}}, {"block_size", codes[*axis + 1]}}};
  scaling.broadcast[*axis + 1] = 1;
  scaling.stored[*axis] = codes[*axis];
  return scaling;
}

/// A Cast of a product's integers, perhaps less a zero point and then times a scale, is a DequantizeLinear.
bool cast_to_dequantize(Patch& patch, ir::Node& node) {
  const std::optional<ElementType> to = element_type_from_code(node.attribute<int64_t>("to", 0));
  ir::Value* codes = node.input(0);
  if (!has_codes(codes) || node.output() == nullptr || !to || !(kFloat32 | kHalfFloats).contains(*to)) return false;
  const Shape& shape = codes->constant()->shape();
  const int rank = codes->fact.rank();
  if (rank != 2 && rank != 3) return false;
  ir::Value* weight = node.output();
  const Tensor one = compute::converted(Tensor::scalar(1.0F), *to, single_thread()).reshaped(Shape::filled(rank, 1));
  const std::optional<Tensor> zeros = step_over("Sub", weight, *to, rank);
  const Tensor scales = step_over("Mul", weight, *to, rank).value_or(one);
  const Tensor& longest = zeros && zeros->size() > scales.size() ? *zeros : scales;
  const auto scaling = rank == 2 ? along_one_axis(shape, longest.shape(), weight) : in_blocks(shape, weight);
  const auto fits = [&](const Tensor& each) { return each.size() == 1 || each.shape() == scaling->broadcast; };
  if (!scaling || !fits(scales) || (zeros && !fits(*zeros))) return false;

  const auto constant = [&](const Tensor& each, const Shape& stored) {
    return patch.constant(compute::clone(each, single_thread()).reshaped(stored));
  };
  std::vector<ir::Value*> inputs{codes, constant(scales.broadcast_to(scaling->broadcast), scaling->stored)};
  if (zeros) {
    const Tensor zero_codes = compute::converted(*zeros, codes->fact.type, single_thread());
    const Tensor back = compute::converted(zero_codes, *to, single_thread());
    if (std::memcmp(back.data(), zeros->data(), back.byte_size()) != 0) return false;
    inputs.push_back(constant(zero_codes.broadcast_to(scaling->broadcast), scaling->stored));
  }
  if (rank == 3) inputs[0] = constant(codes->constant()->read(), scaling->matrix);
  patch.compilation().operation(node);
  ir::Value* dequantized = patch.add({"DequantizeLinear", scaling->attributes}, inputs);
  return QuantizedMatrix::of(*dequantized->producer(), scaling->depth_axis) && patch.replace(weight, dequantized);
}

}  // namespace

void add_stored_weight_rules(Rules& rules) {
  rules.push_back({"Cast", cast_to_dequantize});
  for (const char* type : {"MatMul", "Gemm"}) rules.push_back({type, keep_packed});
}

}  // namespace ortolan::impl::passes
