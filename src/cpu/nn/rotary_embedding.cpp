#include "base/check_cancelled.h"
#include "cpu/nn/heads.h"
#include "cpu/nn/rotary_tables.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum class Dialect : uint8_t { Standard, Microsoft };

/// com.microsoft's form takes the positions before the tables, may give only the first position, and may leave the
/// number of heads to the tables' width.
class RotaryEmbedding final : public Kernel {
 public:
  RotaryEmbedding(NodeInfo& node, Dialect dialect)
      : Kernel({.strided = {0}, .computes_in_float32 = true}),
        dialect_(dialect),
        cos_(dialect == Dialect::Standard ? 1 : 2),
        positions_(dialect == Dialect::Standard ? 3 : 1),
        heads_(optional_head_count(node, "num_heads")),
        turned_(node.integer("rotary_embedding_dim", 0)),
        interleaved_(node.flag("interleaved")) {
    if (turned_ < 0)
      invalid_graph("attribute 'rotary_embedding_dim' is {}. Give a size, or 0 for the whole head.", turned_);
    if (dialect == Dialect::Microsoft) {
      // Neither changes ONNX Runtime's result: the tables hold any scale, and the positions any packing.
      node.ignore("scale");
      node.ignore("is_packed_batching");
    }
  }

  void infer(Inference& op) const override {
    const Fact& x = op.input(0);
    op.set_output(0, x.type, x.dims);
    const std::optional<int64_t> heads = head_count(x.dims, op.input(cos_).dims);
    if (!heads) return;
    const HeadDims dims = head_dims(op, 0, *heads);
    check_rotary_tables(op, cos_, op.has_input(positions_) ? 2 : 3, turned_ != 0 ? Dim(turned_) : dims.size, dims.size);
    if (!op.has_input(positions_)) {
      check_tokens(op, cos_, op.input(cos_).dims.slice(0, 2), dims);
    } else if (gives_first_position(op.input(positions_).rank())) {
      const Dim first = op.integer(positions_);
      if (first.is_constant()) check_rotary_rows(op, cos_, positions_, first.value(), dims.length);
    } else {
      op.expect_rank(positions_, 2, "[batch, sequence]");
      check_tokens(op, positions_, op.input(positions_).dims, dims);
      check_rotary_positions(op, cos_, positions_);
    }
  }

  void execute(Execution& op) const override {
    const int64_t heads = head_count(Dims(op.input(0).shape()), Dims(op.input(cos_).shape())).value_or(0);
    const Tensor x = by_heads(op.input(0), heads);
    const Scratch<int64_t> rows(x.dim(0) * x.dim(2));
    for_each_cancellably(rows.size(), 16,
                         [&](int64_t token) { rows[token] = table_row(op, token / x.dim(2), token % x.dim(2)); });
    const compute::Rotation rotation =
        rotation_of(op, cos_, rows.span(), turned_ != 0 ? turned_ : x.dim(3), interleaved_);
    compute::rotate(x, rotation, by_heads(op.output(), heads), op.threads());
  }

 private:
  bool gives_first_position(int rank) const { return dialect_ == Dialect::Microsoft && rank < 2; }

  /// 0 where the input's shape is left to tell it, and nothing if it is not known yet.
  std::optional<int64_t> head_count(const Dims& x, const Dims& table) const {
    if (x.size() != 3) return 0;
    if (heads_ != 0 || turned_ != 0 || dialect_ == Dialect::Standard || table.empty() || table.back().is(0))
      return heads_;
    const Dim heads = floor_div(x.back(), table.back() * 2);
    return heads.is_constant() ? std::optional(heads.value()) : std::nullopt;
  }

  static void check_tokens(const Inference& op, size_t index, const Dims& found, const HeadDims& x) {
    if (may_broadcast_to(found, {x.batch, x.length})) return;
    invalid_argument("input '{}' has shape {}, which does not suit '{}'. Make it begin with [{}, {}].",
                     op.input_name(index), op.input(index).dims, op.input_name(0), x.batch, x.length);
  }

  int64_t table_row(const Execution& op, int64_t b, int64_t position) const {
    const Tensor* ids = op.optional_input(positions_);
    if (ids != nullptr && gives_first_position(ids->rank())) return *ids->data<int64_t>() + position;
    const Tensor& tokens = ids != nullptr ? *ids : op.input(cos_);
    const int64_t token = (tokens.dim(0) > 1 ? b * tokens.dim(1) : 0) + (tokens.dim(1) > 1 ? position : 0);
    return ids != nullptr ? ids->data<int64_t>()[token] : token;
  }

  Dialect dialect_;
  size_t cos_;
  size_t positions_;
  int64_t heads_;
  int64_t turned_;
  bool interleaved_;
};

}  // namespace

void add_rotary_embedding_operators(Registry& registry) {
  constexpr TypeSet kTypes = kFloat32 | kHalfFloats;
  registry
      .add("RotaryEmbedding", since(23), {kTypes, like(0), like(0), optional(kInt64)},
           make<RotaryEmbedding, Dialect::Standard>)
      .is(KeepsFinite);
  registry.add(kMicrosoftDomain, "RotaryEmbedding", since(1), {kTypes, kInt64, like(0), like(0)},
               make<RotaryEmbedding, Dialect::Microsoft>);
}

}  // namespace ortolan::impl::cpu
