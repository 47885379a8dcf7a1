// One kernel serves every form of attention, and a sample's shape alone picks its path. Many queries lie across the
// vector lanes, and the keys pass in tiles; masked keys are left out where the norms of queries and keys prove that
// they have no weight. Decoding reads keys and values in place, in segments, and copies a past into the present as it
// reads it. A row whose result is not finite is computed again by the formula, in float64.

#include "compute/attention/attention.h"

#include <algorithm>
#include <utility>

#include "compute/attention/integers.h"
#include "compute/attention/kernels.h"
#include "compute/attention/stored_keys.h"
#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/tasks.h"
#include "compute/tuning.h"

namespace ortolan::impl::compute {
namespace {

/// A task's queries and sums stay in the L2 cache, and each tile of keys that it copies serves all its blocks.
constexpr int64_t kL2BytesPerBlock = 32 << 10;
constexpr int64_t kAmortisingBlocks = 4;

/// The time of some rows against some keys, in multiply-adds of a large product. Reading the keys costs about as much
/// as four more rows, and moving the rows in and out as sixteen more keys.
int64_t cost_of(const AttentionLayout& layout, int64_t rows, int64_t keys) {
  return 2 * (rows + 4) * (keys + 16) * (layout.depth() + layout.value_depth() + 16);
}

/// Into how many tasks the blocks of one head of keys are divided.
int64_t parts_for(int64_t blocks, int64_t key_heads, int64_t width) {
  const int64_t fewest = ceil_div(blocks, tuning().l2_bytes / kL2BytesPerBlock);
  if (width == 1) return fewest;
  const int64_t needed = std::min(blocks, ceil_div(4 * width, key_heads));
  const int64_t welcome = std::min(blocks / kAmortisingBlocks, ceil_div(16 * width, key_heads));
  return std::max({fewest, needed, welcome});
}

void attend_many(AttentionLayout& layout, const Threads& threads) {
  layout.find_narrow_ranges(threads);
  const RoundedTiles rounded(layout, threads);
  const int64_t block_rows = attention_block_rows();
  const int64_t most_rows = layout.queries().longest() * layout.group();
  const int64_t parts = parts_for(ceil_div(most_rows, block_rows), layout.key_head_count(), threads.width());
  const int64_t cost = cost_of(layout, most_rows / parts, layout.keys().longest());
  const int64_t count = layout.key_head_count() * parts;
  const auto task = [&](int64_t index) -> TileTask {
    if (index == count) return {};
    const KeyHead head = layout.key_head(index / parts);
    const int64_t rows = layout.row_count(head);
    const auto start = [&](int64_t part) {
      return std::min(rows, ceil_div(rows, block_rows) * part / parts * block_rows);
    };
    return {head, start(index % parts), start((index % parts) + 1), rounded.of(head)};
  };
  run_tasks(threads, count, count * cost,
            [&](int64_t index) { attend_in_tiles(layout, task(index), task(index + 1)); });
}

/// The slots that some query may see, or that have to be copied. A cache is often much longer.
AttentionWindow::Keys needed_keys(const AttentionLayout& layout) {
  const Attention& attention = layout.attention();
  if (layout.keys().is_packed()) return {0, layout.keys().longest()};
  const int64_t length = layout.keys().length();
  AttentionWindow::Keys needed{length, 0};
  for (int64_t b = 0; b < layout.queries().batch(); ++b) {
    needed.first = std::min(needed.first, attention.window.visible(b, 0, length).first);
    needed.end = std::max(needed.end, attention.window.visible(b, layout.queries().length() - 1, length).end);
    if (attention.past.k != nullptr) needed = {0, std::max(needed.end, attention.past.counts[b])};
  }
  return needed;
}

/// Many queries read each key many times, so the keys are brought into place, and widened, beforehand.
void gather_keys_and_attend_many(AttentionLayout& layout, const Threads& threads) {
  copy_past(layout.attention(), threads);
  if (layout.attention().k.type() == ElementType::Float32) return attend_many(layout, threads);
  Attention wide = layout.attention();
  const int64_t count = needed_keys(layout).end;
  const Scratch<float> buffer(element_count({layout.key_head_count(), count, layout.depth() + layout.value_depth()}));
  float* next = buffer.data();
  for (Tensor* rows : {&wide.k, &wide.v}) {
    const Tensor narrow = rows->sliced(2, 0, count);
    *rows = Tensor(ElementType::Float32, narrow.shape(), std::exchange(next, next + narrow.size()));
    convert(narrow, *rows, threads);
  }
  AttentionLayout wide_layout(wide);
  attend_many(wide_layout, threads);
}

/// To prove that a masked key has no weight would cost as much here as to attend to it.
void attend_few(AttentionLayout& layout, const Threads& threads) {
  layout.find_whole_ranges(threads);
  const int64_t most_rows = layout.queries().longest() * layout.group();
  const AttentionWindow::Keys needed = needed_keys(layout);
  const int64_t skipped = needed.first / kSegmentKeys;
  const int64_t segments = ceil_div(needed.end, kSegmentKeys) - skipped;
  const int64_t stride = most_rows * share_size(layout);
  const Scratch<float> shares(element_count({layout.key_head_count(), segments, stride}));
  const int64_t cost = cost_of(layout, most_rows, std::min(kSegmentKeys, layout.keys().longest()));
  const int64_t tasks = layout.key_head_count() * segments;
  run_tasks(threads, tasks, tasks * cost, [&](int64_t task) {
    attend_to_stored_segment(layout, layout.key_head(task / segments), skipped + (task % segments),
                             &shares[task * stride]);
  });
  run_tasks(threads, layout.key_head_count(), 8 * shares.size(), [&](int64_t index) {
    const KeyHead head = layout.key_head(index);
    for (int64_t row = 0; row < layout.row_count(head); ++row) {
      const float* own = shares.data() + (index * segments * stride) + (row * share_size(layout));
      merge_shares(layout, layout.query(head, row), own, segments, stride);
    }
  });
}

void attend_with_unit_strides(const Attention& attention, const Threads& threads) {
  AttentionLayout layout(attention);
  // By the padded length, which a sequence has whatever else is in the batch.
  const int64_t length = layout.queries().length();
  const bool fills_a_vector = 3 * length * layout.group() >= attention_block_rows();
  const bool has_few_keys = layout.keys().length() <= 2 * kSegmentKeys;
  if (length > 1 && (fills_a_vector || has_few_keys)) return gather_keys_and_attend_many(layout, threads);
  attend_few(layout, threads);
}

/// The elements to copy before the kernels can read a tensor.
int64_t awkward_size(const Tensor& rows) { return rows.stride(3) == 1 || rows.dim(3) == 1 ? 0 : rows.size(); }

}  // namespace

void attend(const Attention& attention, const Threads& threads) {
  if (attention.output.size() == 0) return copy_past(attention, threads);
  const int64_t awkward = awkward_size(attention.q) + awkward_size(attention.k) + awkward_size(attention.v);
  if (awkward == 0) return attend_with_unit_strides(attention, threads);

  const Scratch<float> copies(awkward);
  float* next = copies.data();
  Attention readable = attention;
  for (Tensor* rows : {&readable.q, &readable.k, &readable.v}) {
    if (awkward_size(*rows) == 0) continue;
    const Tensor contiguous(ElementType::Float32, rows->shape(), next);
    copy(*rows, contiguous, threads);
    next += contiguous.size();
    *rows = contiguous;
  }
  attend_with_unit_strides(readable, threads);
}

}  // namespace ortolan::impl::compute
