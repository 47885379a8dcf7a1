#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/movement/take.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr uint64_t kSignBit = uint64_t{1} << 63;

/// As in NumPy, the two zeros are equal, and all NaNs are equal and come last.
uint64_t float_key(double number) {
  if (std::isnan(number)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(number == 0 ? 0.0 : number);
  return (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
}

void rank_strings(std::span<const std::string> strings, uint64_t* keys) {
  const Scratch<int64_t> order(std::ssize(strings));
  std::iota(order.begin(), order.end(), 0);
  int64_t longest = 0;
  for (const std::string& text : strings) longest = std::max<int64_t>(longest, std::ssize(text));
  sort_cancellably(order.begin(), order.end(), [&](int64_t a, int64_t b) { return strings[a] < strings[b]; }, longest);
  uint64_t rank = 0;
  for_each_cancellably(order.size(), longest + 32, [&](int64_t i) {
    if (i > 0 && strings[order[i]] != strings[order[i - 1]]) ++rank;
    keys[order[i]] = rank;
  });
}

/// Unsigned integers that order as the contiguous `data` does: one for each element, or two if it is complex.
Tensor sort_keys(const Tensor& data, const Threads& threads) {
  if (kComplex.contains(data.type())) {
    const ElementType part = data.type() == ElementType::Complex64 ? ElementType::Float32 : ElementType::Float64;
    return sort_keys(Tensor(part, {data.size(), 2}, data.data()), threads);
  }
  Tensor keys = Tensor::allocate(ElementType::UInt64, data.shape());
  if (data.type() == ElementType::String) {
    rank_strings(data.span<std::string>(), keys.mutable_data<uint64_t>());
  } else if (kFloats.contains(data.type())) {
    compute::convert(data, Tensor(ElementType::Float64, data.shape(), keys.data()), threads);
    for (uint64_t& key : keys.mutable_span<uint64_t>()) key = float_key(std::bit_cast<double>(key));
  } else {
    compute::convert(data, keys, threads);
    const uint64_t flip = kSignedIntegers.contains(data.type()) ? kSignBit : 0;
    for (uint64_t& key : keys.mutable_span<uint64_t>()) key ^= flip;
  }
  return keys;
}

/// For each of the equal rows that `keys` is cut into, writes the number of its group in sorted order. Gives the number
/// of groups.
int64_t group_rows(const Tensor& keys, std::span<int64_t> groups) {
  struct Row {
    uint64_t first_key;
    int64_t index;
  };
  if (groups.empty()) return 0;
  const int64_t width = keys.size() / std::ssize(groups);
  const auto* all = keys.data<uint64_t>();
  const auto less = [&](const Row& a, const Row& b) {
    if (width <= 1 || a.first_key != b.first_key) return a.first_key < b.first_key;
    return std::lexicographical_compare(all + a.index * width, all + (a.index + 1) * width, all + b.index * width,
                                        all + (b.index + 1) * width);
  };
  const Scratch<Row> rows(std::ssize(groups));
  for_each_cancellably(rows.size(), 4, [&](int64_t i) { rows[i] = {width > 0 ? all[i * width] : 0, i}; });
  sort_cancellably(rows.begin(), rows.end(), less, width);
  int64_t group = 0;
  for_each_cancellably(rows.size(), width + 16, [&](int64_t i) {
    if (i > 0 && less(rows[i - 1], rows[i])) ++group;
    groups[rows[i].index] = group;
  });
  return group + 1;
}

void renumber_by_first_appearance(std::span<int64_t> groups, int64_t group_count) {
  const Scratch<int64_t> numbers(group_count);
  std::ranges::fill(numbers, -1);
  int64_t next = 0;
  for_each_cancellably(std::ssize(groups), 16, [&](int64_t i) {
    if (numbers[groups[i]] < 0) numbers[groups[i]] = next++;
    groups[i] = numbers[groups[i]];
  });
}

class Unique final : public Kernel {
 public:
  explicit Unique(NodeInfo& node) : sorted_(node.flag("sorted", true)) {
    if (node.has("axis")) axis_ = node.integer("axis");
  }

  void infer(Inference& op) const override {
    Dims dims = axis_ ? op.input(0).dims : Dims{op.input(0).size()};
    Dim& size = dims[normalize_axis(axis_.value_or(0), dims.size())];
    op.set_output(kInverse, ElementType::Int64, {size});
    size = Dim::unknown();
    op.set_output(0, op.input(0).type, dims);
    op.set_output(kFirsts, ElementType::Int64, {size});
    op.set_output(kCounts, ElementType::Int64, {size});
  }

  void execute(Execution& op) const override {
    const Tensor data = axis_ ? op.input(0) : op.input(0).reshaped({op.input(0).size()});
    const int axis = normalize_axis(axis_.value_or(0), data.rank());
    const Scratch<int64_t> groups(data.dim(axis));
    const int64_t count = group_rows(sort_keys(with_axis_first(data, axis, op.threads()), op.threads()), groups.span());
    if (!sorted_) renumber_by_first_appearance(groups.span(), count);

    const Scratch<int64_t> firsts(count);
    const Scratch<int64_t> counts(count);
    std::ranges::fill(counts, 0);
    for_each_cancellably(groups.size(), 16, [&](int64_t i) {
      if (counts[groups[i]]++ == 0) firsts[groups[i]] = i;
    });

    Shape shape = data.shape();
    shape[axis] = count;
    if (op.has_output(0)) take(data, axis, firsts.span(), op.allocate_output(0, data.type(), shape), op.threads());
    if (op.has_output(kInverse)) std::ranges::copy(groups, op.output(kInverse).mutable_data<int64_t>());
    op.set_output(kFirsts, Tensor(ElementType::Int64, {count}, firsts.data()));
    op.set_output(kCounts, Tensor(ElementType::Int64, {count}, counts.data()));
  }

 private:
  static constexpr size_t kFirsts = 1;
  static constexpr size_t kInverse = 2;
  static constexpr size_t kCounts = 3;

  static Tensor with_axis_first(const Tensor& data, int axis, const Threads& threads) {
    if (axis == 0) return data;
    Axes order{axis};
    for (int other = 0; other < data.rank(); ++other) {
      if (other != axis) order.push_back(other);
    }
    return compute::clone(data.permuted(order), threads);
  }

  bool sorted_;
  std::optional<int64_t> axis_;
};

}  // namespace

void add_unique_operators(Registry& registry) {
  registry.add("Unique", since(11), {kNumbers | kBool | kString | kComplex}, make<Unique>, 4).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
