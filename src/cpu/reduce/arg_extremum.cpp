#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "compute/reduce/reduce.h"
#include "compute/vectorized.h"
#include "cpu/reduce/lines.h"
#include "memory/scratch.h"
#include "ops/softmax_axes.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::Fold;

enum class Tie : uint8_t { First, Last };

/// If a line holds NaN then that is its extremum, as in NumPy.
template <class T>
bool is_match(T element, T extremum) {
  return (int{element == extremum} | int{std::isnan(element)}) != 0;
}

template <class T>
int64_t locate_in_row(const T* row, int64_t length, T extremum, Tie tie) {
  if (tie == Tie::First) return find_first(row, 0, length, [=](T element) { return is_match(element, extremum); });
  int64_t position = length - 1;
  while (!is_match(row[position], extremum)) --position;
  return position;
}

// In a row of up to this many, the branch that ends a search costs more than reading on.
constexpr int64_t kShortRow = 128;

template <class T>
void locate_in_short_rows(const T* x, int32_t length, const T* extrema, int64_t count, Tie tie, int64_t* positions) {
  // With these, the preferred match has the largest number.
  const int32_t flip = tie == Tie::First ? -1 : 0;
  const int32_t raise = tie == Tie::First ? length : 0;
  compute::with_short_length(length, [=](auto known) {
    compute::vectorized([=] {
      const auto size = static_cast<int32_t>(known);
      ORTOLAN_INDEPENDENT
      for (int64_t line = 0; line < count; ++line) {
        const T* const row = x + line * size;
        const T extremum = extrema[line];
        int32_t best = 0;
#pragma GCC unroll 4
        for (int32_t i = 0; i < size; ++i)
          best = std::max(best, ((i ^ flip) + raise) & -int32_t{is_match(row[i], extremum)});
        positions[line] = (best - raise) ^ flip;
      }
    });
  });
}

/// Visits the preferred match last.
template <class T>
void locate_in_columns(const T* x, const Lines& lines, int64_t width, const T* extrema, Tie tie, int64_t* positions) {
  for_ranges_cancellably(lines.length, width, [&](int64_t begin, int64_t end) {
    compute::vectorized([=] {
      for (int64_t step = begin; step < end; ++step) {
        const int64_t position = tie == Tie::Last ? step : lines.length - 1 - step;
        const T* row = x + (position * lines.inner);
        ORTOLAN_INDEPENDENT
        for (int64_t j = 0; j < width; ++j)
          positions[j] ^= (positions[j] ^ position) & -int64_t{is_match(row[j], extrema[j])};
      }
    });
  });
}

/// Fewer adjacent elements than this fill vectors badly.
constexpr int64_t kFewElements = 16;

/// Whether the lines are faster as the rows of a transposed copy.
bool are_narrow_columns(const Lines& lines) {
  // Threads would share the cache lines of long columns' positions, which makes up for wider ones.
  const int64_t widest = lines.length > kShortRow ? 2 * kFewElements : kFewElements;
  return lines.inner > 1 && lines.inner < widest && lines.length >= kFewElements;
}

/// Whether they are faster as the columns of one. Rows of up to four elements have unrolled loops.
bool are_tiny_lines(const Lines& lines) {
  return std::max(lines.inner, lines.length) < kFewElements && lines.outer > kFewElements &&
         (lines.inner > 1 || lines.length > 4);
}

/// The position of each line's minimum or maximum. Finding its value first lets both passes run on vectors.
void locate_extrema(Fold fold, Tie tie, const Tensor& x, const Lines& lines, int64_t* positions,
                    const Threads& threads) {
  if (are_narrow_columns(lines) || are_tiny_lines(lines)) {
    // A slab at a time keeps the copy small.
    constexpr int64_t kSlabElements = int64_t{1} << 16;
    const Tensor all = x.reshaped({lines.outer, lines.length, lines.inner});
    const int64_t slab = ceil_div(kSlabElements, lines.length * lines.inner);
    const bool as_rows = are_narrow_columns(lines);
    return parallel_for(threads, ceil_div(lines.outer, slab), 4 * kSlabElements, [&](int64_t begin, int64_t end) {
      const Threads& own = slab >= lines.outer ? threads : single_thread();
      for (int64_t first = begin * slab; first < end * slab; first += slab) {
        const Tensor part = all.sliced(0, first, std::min(slab, lines.outer - first));
        const Tensor turned = compute::clone(part.permuted(as_rows ? Axes{0, 2, 1} : Axes{1, 0, 2}), own);
        locate_extrema(fold, tie, turned, Lines(turned.shape(), as_rows ? 2 : 0), positions + first * lines.inner, own);
      }
    });
  }
  const Scratch<std::byte> memory(lines.count() * element_size(x.type()));
  const Tensor extrema(x.type(), {lines.outer, 1, lines.inner}, memory.data());
  reduce(fold, Tensor(x.type(), {lines.outer, lines.length, lines.inner}, x.data()), extrema, threads);
  dispatch<kNativeNumbers>(x.type(), [&]<class T>() {
    const T* values = extrema.data<T>();
    parallel_for(threads, lines.count(), lines.length + 8, [&](int64_t begin, int64_t end) {
      if (lines.inner == 1 && lines.length <= kShortRow) {
        return locate_in_short_rows(x.data<T>() + begin * lines.length, static_cast<int32_t>(lines.length),
                                    values + begin, end - begin, tie, positions + begin);
      }
      if (lines.inner == 1) {
        for (int64_t i = begin; i < end; ++i) {
          positions[i] = locate_in_row(x.data<T>() + (i * lines.length), lines.length, values[i], tie);
        }
        return;
      }
      std::fill(positions + begin, positions + end, 0);
      lines.for_each_block(begin, end, 1024, [&](int64_t line, int64_t width) {
        locate_in_columns(x.data<T>() + lines.start(line), lines, width, values + line, tie, positions + line);
      });
    });
  });
}

class ArgExtremum final : public Kernel {
 public:
  ArgExtremum(NodeInfo& node, Fold fold)
      : Kernel({.computes_in_float32 = true}),
        fold_(fold),
        tie_(node.flag("select_last_index") ? Tie::Last : Tie::First),
        keeps_axis_(node.flag("keepdims", true)),
        axis_(node.integer("axis", 0)) {}

  void infer(Inference& op) const override {
    const Fact& x = op.input(0);
    if (x.rank() == 0) return op.set_output(0, ElementType::Int64, {});
    const int axis = normalize_axis(axis_, x.rank());
    Dims dims = x.dims;
    dims[axis] = 1;
    if (x.dims[axis].is(0) && known_less(0, product(dims))) {
      invalid_argument("input '{}' has shape {}, so axis {} has no element to choose. Feed at least one.",
                       op.input_name(0), x.dims, axis);
    }
    if (!keeps_axis_) dims.erase(axis);
    op.set_output(0, ElementType::Int64, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Lines lines = x.rank() == 0 ? Lines({1}, 0) : Lines(x.shape(), normalize_axis(axis_, x.rank()));
    locate_extrema(fold_, tie_, x, lines, op.output().mutable_data<int64_t>(), op.threads());
  }

 private:
  Fold fold_;
  Tie tie_;
  bool keeps_axis_;
  int64_t axis_;
};

class Hardmax final : public Kernel {
 public:
  explicit Hardmax(NodeInfo& node) : Kernel({.computes_in_float32 = true}), axes_(node) {}

  void infer(Inference& op) const override {
    axes_.begin(op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Lines lines(x.shape(), axes_.begin(x.rank()), axes_.end(x.rank()));
    const Scratch<int64_t> positions(lines.count());
    locate_extrema(Fold::Max, Tie::First, x, lines, positions.data(), op.threads());
    compute::fill_zero(op.output(), op.threads());
    dispatch<kNativeFloats>(x.type(), [&]<class T>() {
      for_each_cancellably(lines.count(), 8, [&](int64_t line) {
        op.output().mutable_data<T>()[lines.start(line) + (positions[line] * lines.inner)] = 1;
      });
    });
  }

 private:
  ops::SoftmaxAxes axes_;
};

}  // namespace

void add_arg_extremum_operators(Registry& registry) {
  registry.add("ArgMax", since(1), {kNumbers}, make<ArgExtremum, Fold::Max>).is(Discontinuous);
  registry.add("ArgMin", since(1), {kNumbers}, make<ArgExtremum, Fold::Min>).is(Discontinuous);
  registry.add("Hardmax", since(1), {kFloats}, make<Hardmax>).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
