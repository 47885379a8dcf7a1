// com.microsoft's MRotaryEmbedding. A token has three positions, in time, height and width, and each pair of a head's
// elements turns by one of them.

#include <array>

#include "cpu/nn/heads.h"
#include "cpu/nn/rotary_tables.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { X, Positions, Cos, Sin };
enum Axis : uint8_t { Time, Height, Width, AxisCount };

class MultimodalRotaryEmbedding final : public Kernel {
 public:
  explicit MultimodalRotaryEmbedding(NodeInfo& node)
      : Kernel({.strided = {X}, .computes_in_float32 = true}),
        heads_(optional_head_count(node, "num_heads")),
        turned_(read_at_least(node, "rotary_embedding_dim", 0, 0)),
        scale_(node.number("scale", 1)),
        interleaved_(node.integer("interleaved", 0) == 1) {
    node.ignore("is_packed_batching");  // The positions hold any packing.
    const int64_t layout = node.integer("mrope_layout", 0);
    if (layout != 0 && layout != 1) {
      invalid_graph("attribute 'mrope_layout' is {}. Give 0 for three runs of pairs, or 1 if they alternate.", layout);
    }
    alternates_ = layout == 1;
    const std::span<const int64_t> sections = node.integers("mrope_section");
    expect_length("mrope_section", sections.size(), AxisCount, "time, height and width");
    for (size_t axis = 0; axis < AxisCount; ++axis) {
      expect_index("mrope_section", axis, sections[axis], INT32_MAX);
      sections_[axis] = sections[axis];
    }
  }

  void infer(Inference& op) const override {
    const HeadDims x = head_dims(op, X, op.input(X).rank() == 4 ? 0 : heads_);
    const Dim turned = turned_ != 0 ? Dim(turned_) : x.size;
    check_rotary_tables(op, Cos, 2, turned, x.size);
    if (known_different(turned, 2 * pairs())) {
      invalid_argument(
          "attribute 'mrope_section' counts {} pairs, but {} elements turn. Make it add up to half of them.", pairs(),
          turned);
    }
    op.expect_dims(Positions, {int64_t{AxisCount}, x.batch, x.length});
    check_rotary_positions(op, Cos, Positions);
    op.set_output(0, op.input(X).type, op.input(X).dims);
  }

  /// Gathers tables with a row for each token.
  void execute(Execution& op) const override {
    const int64_t tokens = op.input(Positions).size() / AxisCount;
    const int64_t* const positions = op.input(Positions).data<int64_t>();
    const compute::Rotation given = rotation_of(op, Cos, {}, 2 * pairs(), interleaved_);
    const Scratch<int64_t> rows(tokens);
    const Scratch<float> cos(tokens * given.pairs);
    const Scratch<float> sin(cos.size());
    parallel_for(op.threads(), tokens, 16 * (given.pairs + 1), [&](int64_t begin, int64_t end) {
      for (int64_t token = begin; token < end; ++token) {
        rows[token] = token;
        for (int64_t pair = 0; pair < given.pairs; ++pair) {
          const int64_t from = (positions[(axis_of(pair) * tokens) + token] * given.row_stride) + pair;
          cos[(token * given.pairs) + pair] = scale_ * given.cos[from];
          sin[(token * given.pairs) + pair] = scale_ * given.sin[from];
        }
      }
    });
    compute::rotate(by_heads(op.input(X), heads_),
                    {cos.data(), sin.data(), given.pairs, rows.span(), given.pairs, interleaved_},
                    by_heads(op.output(), heads_), op.threads());
  }

 private:
  int64_t pairs() const { return sections_[Time] + sections_[Height] + sections_[Width]; }

  int64_t axis_of(int64_t pair) const {
    if (alternates_) return pair / AxisCount < sections_[pair % AxisCount] ? pair % AxisCount : int64_t{Time};
    if (pair < sections_[Time]) return Time;
    return pair < sections_[Time] + sections_[Height] ? Height : Width;
  }

  int64_t heads_;
  int64_t turned_;
  float scale_;
  bool interleaved_;
  bool alternates_;
  /// How many pairs turn by each axis.
  std::array<int64_t, AxisCount> sections_{};
};

}  // namespace

void add_multimodal_rotary_embedding_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "MRotaryEmbedding", since(1), {kFloat32 | kHalfFloats, kInt64, like(X), like(X)},
               make<MultimodalRotaryEmbedding>);
}

}  // namespace ortolan::impl::cpu
