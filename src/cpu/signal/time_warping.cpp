#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "base/check_cancelled.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// The cheapest path through a matrix of costs, from corner to corner, by which Whisper aligns words with frames.
class DynamicTimeWarping final : public Kernel {
 public:
  void infer(Inference& op) const override {
    if (op.input(0).rank() == 3) {
      op.expect_dims(0, {1, Dim::unknown(), Dim::unknown()});
    } else {
      op.expect_rank(0, 2, "[rows, columns]");
    }
    op.set_output(0, ElementType::Int32, {2, Dim::unknown()});
  }

  void execute(Execution& op) const override {
    const Tensor& costs = op.input(0);
    const int64_t rows = costs.size() > 0 ? costs.dim(-2) : 0;
    const int64_t columns = costs.size() > 0 ? costs.dim(-1) : 0;
    const Scratch<Move> moves(costs.size());
    find_moves(costs.data<float>(), rows, columns, moves.data());

    const Scratch<std::pair<int32_t, int32_t>> backwards(rows + columns);
    int64_t length = 0;
    for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
      backwards[length++] = {static_cast<int32_t>(row), static_cast<int32_t>(column)};
      const Move move = moves[row * columns + column];
      if (move != Move::Right) --row;
      if (move != Move::Down) --column;
    }
    auto* path = op.allocate_output(0, ElementType::Int32, {2, length}).mutable_data<int32_t>();
    for (int64_t i = 0; i < length; ++i) std::tie(path[i], path[length + i]) = backwards[length - 1 - i];
  }

 private:
  enum class Move : uint8_t { Diagonal, Down, Right };

  /// The move that enters each cell. As in Whisper, it is to the right unless another is strictly the cheapest.
  static void find_moves(const float* costs, int64_t rows, int64_t columns, Move* moves) {
    constexpr float kUnreachable = std::numeric_limits<float>::infinity();
    const Scratch<float> totals(columns);
    std::ranges::fill(totals, kUnreachable);
    Progress progress;
    for (int64_t row = 0; row < rows; ++row) {
      float corner = row == 0 ? 0 : kUnreachable;
      float left = kUnreachable;
      for (float& total : totals) {
        progress.add(8);
        const float above = total;
        const Move move = corner < above && corner < left  ? Move::Diagonal
                          : above < corner && above < left ? Move::Down
                                                           : Move::Right;
        total = (move == Move::Diagonal ? corner : move == Move::Down ? above : left) + *costs++;
        *moves++ = move;
        corner = above;
        left = total;
      }
    }
  }
};

}  // namespace

void add_time_warping_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "DynamicTimeWarping", since(1), {kFloat32}, make<DynamicTimeWarping>);
}

}  // namespace ortolan::impl::cpu
