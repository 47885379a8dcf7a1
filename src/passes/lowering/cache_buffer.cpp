#include "passes/lowering/cache_buffer.h"

#include <utility>
#include <vector>

namespace ortolan::impl::passes {
namespace {

ir::Value* joined(const Lowering& op, std::vector<ir::Value*> sizes) {
  return op.add("Concat", std::move(sizes), {{"axis", int64_t{0}}});
}

ir::Value* as_size(const Lowering& op, ir::Value* integer) {
  return op.add("Reshape", {op.cast(integer, ElementType::Int64), op.list({1})});
}

/// The start of axis 2. Unlike Slice, Split fails on a count that the axis does not have.
ir::Value* first_positions(const Lowering& op, ir::Value* x, ir::Value* count) {
  ir::Value* parts = joined(op, {count, op.add("Sub", {op.size(x, 2), count})});
  return op.add_node("Split", {x, parts}, {{"axis", int64_t{2}}}, 2).output();
}

/// Numbers the rows of `past`, follows the sources through those numbers, and then moves whole rows.
ir::Value* follow_sources(const Lowering& op, ir::Value* past, ir::Value* sources) {
  const auto reshaped = [&](ir::Value* x, ir::Value* shape) {
    return op.add("Reshape", {x, shape}, {{"allowzero", int64_t{1}}});
  };
  ir::Value* rows = op.add("Flatten", {past}, {{"axis", int64_t{3}}});
  ir::Value* shape = joined(op, {op.size(sources, 0), op.size(sources, 1), op.size(past, 1), op.size(past, 2)});
  ir::Value* numbers = reshaped(op.positions(op.size(rows, 0)), shape);
  ir::Value* beams = op.add("Expand", {op.add("Unsqueeze", {sources, op.list({2})}), shape});
  ir::Value* chosen = op.add("GatherElements", {numbers, beams}, {{"axis", int64_t{1}}});
  return reshaped(op.add("Gather", {rows, chosen}), op.add("Shape", {past}));
}

}  // namespace

ir::Value* CacheBuffer::past(const Lowering& op) const {
  ir::Value* count = as_size(op, length);
  ir::Value* filled = first_positions(op, buffer, count);
  return sources != nullptr ? follow_sources(op, filled, first_positions(op, sources, count)) : filled;
}

ir::Value* CacheBuffer::present(const Lowering& op, ir::Value* rows) const {
  ir::Value* starts = op.add("Expand", {as_size(op, length), op.size(buffer, 0)});
  return op.add("TensorScatter", {buffer, rows, starts}, {{"axis", int64_t{2}}});
}

}  // namespace ortolan::impl::passes
