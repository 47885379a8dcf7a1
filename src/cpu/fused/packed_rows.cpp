// The operators around the part of a transformer that runs without its padded rows.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "compute/attention/mask.h"
#include "memory/scratch.h"
#include "ops/operators.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class VisibleKeys final : public Kernel, ops::VisibleKeys {
 public:
  explicit VisibleKeys(NodeInfo& node)
      : Kernel({.strided = {Mask}}), ops::VisibleKeys(ops::read<ops::VisibleKeys>(node)) {}

  void infer(Inference& op) const override {
    const Dims dims = op.integers(Sizes)->dims();
    const Dims& mask = op.input(Mask).dims;
    if (mask.size() > 4 || (mask.size() == 4 && !may_broadcast_to({mask[0]}, {dims[0]})) ||
        (!mask.empty() && !may_broadcast_to({mask.back()}, {dims[1]}))) {
      invalid_argument("the attention mask {} does not suit {} sequences of {} keys. Give the mask the tokens' shape.",
                       mask, dims[0], dims[1]);
    }
    op.set_output(0, ElementType::Bool, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& visible = op.output();
    const int64_t keys = visible.dim(1);
    Shape shape = Shape::filled(4 - op.input(Mask).rank(), 1) + op.input(Mask).shape();
    shape[0] = visible.dim(0);
    shape[3] = keys;
    const Tensor mask = op.input(Mask).broadcast_to(shape);
    const int64_t heads = mask.stride(1) == 0 ? 1 : shape[1];
    const int64_t queries = mask.stride(2) == 0 ? 1 : shape[2];
    parallel_for(op.threads(), shape[0], 4 * heads * queries * keys, [&](int64_t begin, int64_t end) {
      const Scratch<float> row(keys);
      for (int64_t sample = begin; sample < end; ++sample) {
        const std::span<bool> marks = visible.mutable_span<bool>().subspan(sample * keys, keys);
        std::ranges::fill(marks, mask.size() == 0);
        const auto hides_any = [&] { return std::ranges::find(marks, false) != marks.end(); };
        float headroom = kInfinity;
        for (int64_t i = 0; i < heads * queries && hides_any(); ++i) {
          read_row(mask, sample * mask.stride(0) + i / queries * mask.stride(1) + i % queries * mask.stride(2),
                   row.span());
          headroom = std::min(headroom, mark_visible(row.span(), marks));
        }
        if (hides_any() && !(score_bound(op, sample) <= headroom)) std::ranges::fill(marks, true);
      }
    });
  }

 private:
  static void read_row(const Tensor& mask, int64_t offset, std::span<float> row) {
    for (float& term : row) {
      if (mask.type() == ElementType::Bool) {
        term = mask.data<bool>()[offset] ? 0 : -kInfinity;
      } else {
        term = mask.data<float>()[offset];
      }
      offset += mask.stride(3);
    }
  }

  /// Returns the headroom. A row that is masked throughout keeps all its keys.
  static float mark_visible(std::span<const float> row, std::span<bool> marks) {
    const compute::MaskGap gap = compute::find_gap(row.data(), std::ssize(row));
    const bool hides_all = std::ranges::all_of(row, [&](float term) { return gap.hides(term); });
    for (size_t key = 0; key < row.size(); ++key) marks[key] |= hides_all || !gap.hides(row[key]);
    return gap.headroom;
  }

  double score_bound(const Execution& op, int64_t sample) const {
    float norm = 1;
    for (size_t i = FirstMeasured; i < op.input_count(); ++i) {
      const Tensor& value = op.input(i);
      if (value.size() == 0) continue;
      const int64_t size = value.size() / value.dim(0);
      const float* rows = value.data<float>() + (value.dim(0) > 1 ? sample * size : 0);
      norm = std::max(norm, compute::largest_norm(rows, size / value.dim(-1), value.dim(-1), value.dim(-1)));
    }
    double bound = norm < kInfinity ? 0 : norm;
    for (size_t degree = 0; degree < bounds.size(); ++degree)
      bound = std::max(bound, bounds[degree] * std::pow(norm, degree));
    return bound;
  }
};

/// Without padding it is a view.
class PackRows final : public Kernel {
 public:
  PackRows() : Kernel({.views = true}) {}

  void infer(Inference& op) const override {
    op.set_output(0, op.input(0).type, {1, op.input(1).dim(0), op.input(0).dim(2)});
  }

  std::optional<Tensor> view(const Execution& op, size_t /*output*/, const Shape& shape) const override {
    return element_count(shape) == op.input(0).size() ? op.input(0).try_reshaped(shape) : std::nullopt;
  }

  void execute(Execution& op) const override {
    const Tensor& packed = op.output();
    const int64_t bytes = packed.dim(2) * element_size(packed.type());
    const auto* positions = op.input(1).data<int64_t>();
    parallel_for(op.threads(), packed.dim(1), packed.dim(2), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::memcpy(packed.mutable_data() + row * bytes, op.input(0).data() + positions[row] * bytes, bytes);
      }
    });
  }
};

class UnpackRows final : public Kernel {
 public:
  void infer(Inference& op) const override {
    op.set_output(0, op.input(0).type, op.input(1).dims + Dims{op.input(0).dim(2)});
  }

  void execute(Execution& op) const override {
    const Tensor& whole = op.output();
    const int64_t bytes = whole.dim(2) * element_size(whole.type());
    const std::span<const bool> live = op.input(1).span<bool>();
    parallel_for(op.threads(), std::ssize(live), whole.dim(2), [&](int64_t begin, int64_t end) {
      const std::byte* next = op.input(0).data() + std::ranges::count(live.first(begin), true) * bytes;
      for (int64_t row = begin; row < end; ++row) {
        if (live[row]) {
          std::memcpy(whole.mutable_data() + row * bytes, std::exchange(next, next + bytes), bytes);
        } else {
          std::memset(whole.mutable_data() + row * bytes, 0, bytes);
        }
      }
    });
  }
};

}  // namespace

void add_packed_rows_operators(Registry& registry) {
  registry.add(ops::VisibleKeys::kName, {kFloat32 | kBool, kInt64, repeated(kFloat32)}, make<VisibleKeys>);
  registry.add(ops::kPackRows, {kAllTypes - kString, kInt64}, make<PackRows>);
  registry.add(ops::kUnpackRows, {kAllTypes - kString, kBool}, make<UnpackRows>);
}

}  // namespace ortolan::impl::cpu
