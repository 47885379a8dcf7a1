#include "cpu/nn/rotary_tables.h"

#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"

namespace ortolan::impl::cpu {

void check_rotary_tables(const Inference& op, size_t cos, int rank, Dim turned, Dim head_size) {
  op.expect_rank(cos, rank, rank == 2 ? "[positions, pairs]" : "[batch, sequence, pairs], or give position ids");
  op.expect_dims(cos + 1, op.input(cos).dims);
  if (known_less(head_size, turned) || (turned.is_constant() && turned.value() % 2 != 0)) {
    invalid_argument(
        "it would turn {} elements of a head of size {}. Make that an even number, at most the head's size.", turned,
        head_size);
  }
  if (known_less(op.input(cos).dim(-1) * 2, turned)) {
    invalid_argument("table '{}' has shape {}, too narrow to turn {} elements. Give it a column for each pair.",
                     op.input_name(cos), op.input(cos).dims, turned);
  }
}

void check_rotary_rows(const Inference& op, size_t cos, size_t source, int64_t first, Dim count) {
  const Dim rows = op.input(cos).dim(0);
  if (first >= 0 && !known_less(rows - count, first)) return;
  invalid_argument(
      "'{}' asks for {} position(s) from {}, but table '{}' has {} rows. Feed a shorter sequence, or export the model "
      "for a longer one.",
      op.input_name(source), count, first, op.input_name(cos), rows);
}

void check_rotary_positions(const Inference& op, size_t cos, size_t positions, int64_t count) {
  const Tensor* ids = op.contents(positions);
  if (ids == nullptr) return;
  for_each_cancellably(std::min(count, ids->size()), 32,
                       [&](int64_t i) { check_rotary_rows(op, cos, positions, ids->integer_at(i), 1); });
}

compute::Rotation rotation_of(const Execution& op, size_t cos, std::span<const int64_t> rows, int64_t turned,
                              bool interleaved) {
  return {.cos = op.input(cos).data<float>(),
          .sin = op.input(cos + 1).data<float>(),
          .row_stride = op.input(cos).dim(-1),
          .rows = rows,
          .pairs = turned / 2,
          .interleaved = interleaved};
}

RotaryRows::RotaryRows(const Execution& op, size_t cos, std::span<int64_t> rows, bool interleaved)
    : rotation_(rotation_of(op, cos, rows, 2 * op.input(cos).dim(1), interleaved)),
      widened_(op.input(cos).type() == ElementType::Float32 ? 0 : 2 * std::ssize(rows) * rotation_.pairs) {
  if (widened_.size() == 0) return;
  const Tensor both(ElementType::Float32, {2, std::ssize(rows), rotation_.pairs}, widened_.data());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (const int table : {0, 1}) {
      compute::convert(op.input(cos + table).selected(0, rows[i]), both.selected(0, table).selected(0, i),
                       single_thread());
    }
    rows[i] = i;
  }
  rotation_.cos = widened_.data();
  rotation_.sin = widened_.data() + (widened_.size() / 2);
}

}  // namespace ortolan::impl::cpu
