// A product with weights as bitsandbytes stores them: a matrix [N, K] of 4-bit codes, in blocks that ignore its rows.

#include "compute/matrix/matrix.h"
#include "cpu/linear/codebook_matrix.h"
#include "cpu/linear/shape_rules.h"
#include "cpu/microsoft/block_attributes.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { X, Codes, Scales };

/// Floats of four bits, divided by the largest.
constexpr Codebook kFp4 = [] {
  constexpr std::array kMagnitudes{0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F};
  std::array<float, 16> levels{};
  for (size_t code = 0; code < levels.size(); ++code)
    levels[code] = kMagnitudes[code % 8] / (code < 8 ? 12.0F : -12.0F);
  return codebook_of(levels, FirstCode::InHighHalf);
}();

/// QLoRA's NormalFloat: quantiles of the normal distribution.
constexpr Codebook kNf4 = codebook_of(
    {-1.0F, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.184773430F, -0.0910500363F, 0.0F,
     0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F, 0.562617004F, 0.722956836F, 1.0F},
    FirstCode::InHighHalf);

const Codebook* read_codebook(NodeInfo& node) {
  const int64_t type = node.integer("quant_type");
  if (type != 0 && type != 1) invalid_graph("attribute 'quant_type' is {}. Give 0 for FP4 or 1 for NF4.", type);
  return type == 0 ? &kFp4 : &kNf4;
}

class MatMulBnb4 final : public Kernel {
 public:
  explicit MatMulBnb4(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        stored_{read_at_least(node, "N", 1), read_at_least(node, "K", 1)},
        block_size_(checked_block_size(node.integer("block_size"))),
        codebook_(read_codebook(node)),
        transposed_(node.flag("transB", true)) {
    node.ignore("training_mode");
  }

  void infer(Inference& op) const override {
    expect_an_axis(op, X);
    Dims dims = op.input(X).dims;
    if (known_different(dims.back(), depth())) {
      invalid_argument(
          "'{}' has shape {}, but the weights take {} features. Check the shapes that are fed to the model.",
          op.input_name(X), dims, depth());
    }
    expect_enough(op, Codes, ceil_div(element_count(stored_), 2));
    expect_enough(op, Scales, ceil_div(element_count(stored_), block_size_));
    dims.back() = stored_[transposed_ ? 0 : 1];
    op.set_output(0, op.input(X).type, dims);
  }

  void execute(Execution& op) const override {
    const CodebookMatrix matrix{.columns = stored_[0],
                                .depth = stored_[1],
                                .block_size = block_size_,
                                .codebook = codebook_,
                                .codes = op.input(Codes).data<uint8_t>(),
                                .scales = op.input(Scales).data<float>()};
    const Tensor& x = op.input(X);
    const Tensor& y = op.output();
    const int64_t rows = x.size() / depth();
    if (transposed_) return matrix.multiply(rows, x.data<float>(), nullptr, y.mutable_data<float>(), op.threads());
    // Only training uses the matrix this way round, in which the codes of one result lie far apart.
    const Scratch<float> weights(round_up(element_count(stored_), 2));
    matrix.decode(0, weights.span());
    compute::matmul(x.reshaped({rows, depth()}), Tensor(ElementType::Float32, stored_, weights.data()),
                    y.reshaped({rows, stored_[1]}), op.threads());
  }

  int64_t multiply_adds(const Execution& op) const override { return op.output().size() * depth(); }

 private:
  int64_t depth() const { return stored_[transposed_ ? 1 : 0]; }

  void expect_enough(const Inference& op, Input input, int64_t count) const {
    if (!known_less(op.input(input).size(), count)) return;
    invalid_argument("'{}' has shape {}, but weights {} in blocks of {} need {} elements. Quantize the model again.",
                     op.input_name(input), op.input(input).dims, stored_, block_size_, count);
  }

  Shape stored_;
  int64_t block_size_;
  const Codebook* codebook_;
  bool transposed_;
};

}  // namespace

void add_matmul_bnb4_operators(Registry& registry) {
  registry
      .add(kMicrosoftDomain, "MatMulBnb4", since(1), {kFloat32 | kHalfFloats, TypeSet(ElementType::UInt8), like(0)},
           make<MatMulBnb4>)
      .is(SumsProducts);
}

}  // namespace ortolan::impl::cpu
