#include "cpu/ml/predictor.h"

#include <algorithm>

#include "compute/convert/convert.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

// Rows that go through all of a model's stages together, while they are in the cache.
constexpr int64_t kBlockRows = 192;

/// Rows `first` onwards of a contiguous tensor, without a share in its ownership.
Tensor rows_of(const Tensor& table, int64_t first, int64_t count) {
  const int64_t width = table.dim(-1);
  return {table.type(), {count, width}, table.data() + first * width * element_size(table.type())};
}

}  // namespace

void Predictor::infer(Inference& op) const {
  const Fact& table = op.input(0);
  if (table.rank() != 1) op.expect_rank(0, 2, "[rows, features]");
  const Dim width = table.dim(-1);
  const int64_t needed = signature_.feature_count;
  if (signature_.takes_wider_rows ? known_less(width, needed) : known_different(width, needed)) {
    invalid_argument(
        "input '{}' has shape {}, but the model reads {} features a row. Give the columns it was fitted on.",
        op.input_name(0), table.dims, needed);
  }
  const Dim rows = table.rank() == 1 ? 1 : table.dim(0);
  if (signature_.labels) op.set_output(0, signature_.labels->type(), {rows});
  op.set_output(signature_.labels ? 1 : 0, signature_.keeps_type ? table.type : ElementType::Float32,
                {rows, signature_.score_count});
}

void Predictor::execute(Execution& op) const {
  const int64_t rows = op.input(0).rank() == 1 ? 1 : op.input(0).dim(0);
  parallel_for(op.threads(), rows, signature_.row_cost, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin; first < end; first += kBlockRows) {
      if (first > begin) check_cancelled();
      run_block(op, first, std::min(kBlockRows, end - first));
    }
  });
}

void Predictor::run_block(const Execution& op, int64_t first, int64_t count) const {
  const Tensor& table = op.input(0);
  const bool converts =
      table.type() != ElementType::Float32 && !(table.type() == ElementType::Float64 && signature_.takes_float64);
  const Tensor* scores = op.optional_output(signature_.labels ? 1 : 0);
  const Scratch<float> converted(converts ? count * table.dim(-1) : 0);
  const Scratch<float> unwanted(scores == nullptr ? count * signature_.score_count : 0);
  const Scratch<int64_t> classes(count);
  const Block block{
      converts ? Tensor(ElementType::Float32, {count, table.dim(-1)}, converted.data()) : rows_of(table, first, count),
      scores != nullptr ? rows_of(*scores, first, count)
                        : Tensor(ElementType::Float32, {count, signature_.score_count}, unwanted.data()),
      classes.data(), &op.threads()};
  if (converts) compute::convert(rows_of(table, first, count), block.rows, single_thread());

  predict(block);
  if (scores != nullptr) apply(signature_.transform, block.scores);
  if (!signature_.labels || !op.has_output(0)) return;
  const Tensor& labels = *signature_.labels;
  dispatch<kInt64 | kString>(labels.type(), [&]<class T>() {
    T* chosen = op.output(0).mutable_data<T>() + first;
    ElementWriter<T> writer(op.output(0));
    for (int64_t row = 0; row < count; ++row) writer.set(chosen[row], labels.data<T>()[classes[row]]);
  });
}

void Predictor::choose_highest(const Block& block) {
  const int64_t width = block.scores.dim(1);
  const auto* scores = block.scores.data<float>();
  for (int64_t row = 0; row < block.scores.dim(0); ++row, scores += width) {
    int64_t best = 0;
    float highest = scores[0];
    for (int64_t i = 1; i < width; ++i) {
      best += (i - best) & -static_cast<int64_t>(scores[i] > highest);  // A branch would be mispredicted.
      highest = std::max(highest, scores[i]);
    }
    block.classes[row] = best;
  }
}

Tensor read_labels(NodeInfo& node, std::string_view integers_name) {
  Tensor labels = read_one_list(node, {integers_name, "classlabels_strings"});
  if (labels.size() == 0) invalid_graph("it has no class labels. Give at least one.");
  return labels;
}

}  // namespace ortolan::impl::cpu
