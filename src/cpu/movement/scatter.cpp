#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>

#include "compute/copy/copy.h"
#include "cpu/movement/indices.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

enum class Reduction : uint8_t { None, Add, Multiply, Max, Min, Mean };

constexpr TypeSet kOrdered = kNumbers | kBool | kString;

/// Rows of updates, each with its offset in the output.
struct Updates {
  std::span<const int64_t> offsets;
  const Tensor& rows;
  const Tensor& output;
  const Threads& threads;
};

/// Threads share out the columns, so that each element meets its updates in their order.
template <class T, class Combine>
void apply(const Updates& updates, Combine combine) {
  constexpr int64_t kBlock = 512;
  const int64_t row = updates.rows.size() / std::ssize(updates.offsets);
  const int64_t cost = kBlock * std::ssize(updates.offsets);
  parallel_for(updates.threads, ceil_div(row, kBlock), cost, [&](int64_t begin, int64_t end) {
    for_ranges_cancellably(std::ssize(updates.offsets), std::min(row, (end - begin) * kBlock) + 8,
                           [&](int64_t first, int64_t last) {
                             const int64_t stride = row;
                             const int64_t count = std::min(end * kBlock, row) - begin * kBlock;
                             const T* from = updates.rows.data<T>() + first * row + begin * kBlock;
                             T* to = updates.output.mutable_data<T>() + begin * kBlock;
                             ElementWriter<T> writer(updates.output);
                             for (const int64_t offset : updates.offsets.subspan(first, last - first)) {
                               if (count == 1) {
                                 writer.set(to[offset], combine(to[offset], *from));
                               } else {
                                 for (int64_t i = 0; i < count; ++i)
                                   writer.set(to[offset + i], combine(to[offset + i], from[i]));
                               }
                               from += stride;
                             }
                           });
  });
}

template <class T>
void apply_arithmetic(const Updates& updates, Reduction reduction) {
  // Integers wrap.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (reduction == Reduction::Add) {
    apply<T>(updates,
             [](const T& a, const T& b) { return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b)); });
  } else if constexpr (!std::is_same_v<T, std::string>) {
    apply<T>(updates, [](T a, T b) { return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b)); });
  }
}

template <class T>
bool is_nan(const T& item) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(item);
  return false;
}

/// Writes the numbers of the updates by rising offset, and in their own order where offsets are equal.
void order_by_offset(std::span<const int64_t> offsets, std::span<int64_t> order) {
  std::iota(order.begin(), order.end(), 0);
  sort_cancellably(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return std::pair(offsets[a], a) < std::pair(offsets[b], b); });
}

/// The mean of each element and all its updates. That of integers is exact, and rounded down.
template <class T>
void apply_mean(const Updates& updates) {
  using Sum =
      std::conditional_t<std::is_integral_v<T>, __int128_t, std::conditional_t<sizeof(T) == 4, double, long double>>;
  const Scratch<int64_t> order(std::ssize(updates.offsets));
  const int64_t row = updates.rows.size() / order.size();
  order_by_offset(updates.offsets, order.span());
  Progress progress;
  for (int64_t first = 0, last = 0; first < order.size(); first = last) {
    const int64_t offset = updates.offsets[order[first]];
    while (last < order.size() && updates.offsets[order[last]] == offset) ++last;
    const auto count = static_cast<Sum>(last - first + 1);
    T* to = updates.output.mutable_data<T>() + offset;
    for (int64_t column = 0; column < row; ++column) {
      progress.add(8 * (last - first));
      auto sum = static_cast<Sum>(+to[column]);
      for (int64_t i = first; i < last; ++i) sum += updates.rows.data<T>()[order[i] * row + column];
      if (std::is_integral_v<T> && sum < 0) sum -= count - 1;
      to[column] = static_cast<T>(sum / count);
    }
  }
}

void scatter(const Updates& updates, Reduction reduction) {
  const ElementType type = updates.output.type();
  if (reduction == Reduction::None) {
    return dispatch_by_size(type, [&]<class T>() { apply<T>(updates, [](const T&, const T& b) { return b; }); });
  }
  if (reduction == Reduction::Mean) return dispatch<kNativeNumbers>(type, [&]<class T>() { apply_mean<T>(updates); });
  if (type == ElementType::Complex64) return apply_arithmetic<std::complex<float>>(updates, reduction);
  if (type == ElementType::Complex128) return apply_arithmetic<std::complex<double>>(updates, reduction);
  dispatch<kOrdered - kHalfFloats>(type, [&]<class T>() {
    if (reduction == Reduction::Add || reduction == Reduction::Multiply) return apply_arithmetic<T>(updates, reduction);
    if (reduction == Reduction::Max)
      return apply<T>(updates, [](const T& a, const T& b) { return is_nan(b) ? b : T{std::max(a, b)}; });
    apply<T>(updates, [](const T& a, const T& b) { return is_nan(b) ? b : T{std::min(a, b)}; });
  });
}

/// Fills the output with input 0, unless it has taken over that input's memory. Gives the updates, apart from it.
Tensor start_from_data(const Execution& op, const Tensor& updates) {
  if (op.input(0).data() != op.output().data()) compute::copy(op.input(0), op.output(), op.threads());
  return updates.data() == op.output().data() ? compute::clone(updates, op.threads()) : updates;
}

class ScatterKernel : public Kernel {
 protected:
  ScatterKernel(NodeInfo& node, InputSet strided)
      : ScatterKernel(node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}, Reduction::None),
                      strided) {}

  void describe_output(Inference& op) const {
    const ElementType type = op.input(0).type;
    TypeSet allowed = kOrdered;
    if (reduction_ == Reduction::Add) allowed = kOrdered | kComplex;
    if (reduction_ == Reduction::Multiply) allowed = (kOrdered | kComplex) - kString;
    if (reduction_ == Reduction::Mean) allowed = kNumbers;
    if (reduction_ != Reduction::None && !allowed.contains(type)) {
      invalid_graph("its reduction is not defined for elements of type {}. Cast them to one of: {}.", type, allowed);
    }
    op.set_output(0, type, op.input(0).dims);
  }

  void write(const Execution& op, std::span<const int64_t> offsets) const {
    const Tensor updates = start_from_data(op, op.input(2));
    if (updates.size() > 0) scatter({offsets, updates, op.output(), op.threads()}, reduction_);
  }

 private:
  ScatterKernel(Reduction reduction, InputSet strided)
      : Kernel({.strided = strided,
                .overwrites = {0},
                .moves = reduction == Reduction::None ? InputSet{0, 2} : InputSet(),
                .computes_in_float32 = reduction != Reduction::None}),
        reduction_(reduction) {}

  Reduction reduction_;
};

class ScatterElements final : public ScatterKernel {
 public:
  explicit ScatterElements(NodeInfo& node) : ScatterKernel(node, {0, 1}), axis_(node.integer("axis", 0)) {}

  void infer(Inference& op) const override {
    check_element_indices(op, normalize_axis(axis_, op.input(0).rank()));
    op.expect_dims(2, op.input(1).dims);
    describe_output(op);
  }

  void execute(Execution& op) const override {
    const Tensor& output = op.output();
    const int axis = normalize_axis(axis_, output.rank());
    Tensor indices = op.input(1);
    // Graph networks expand one index over a whole row, which then moves as one.
    for (int inner = output.rank() - 1; inner > axis && indices.size() > 0; --inner) {
      if (indices.dim(inner) != output.dim(inner) || (indices.dim(inner) > 1 && indices.stride(inner) != 0)) break;
      indices = indices.sliced(inner, 0, 1);
    }
    if (!indices.is_contiguous()) indices = compute::clone(indices, op.threads());
    const Scratch<int64_t> offsets(indices.size());
    resolve_indices(indices, output.dim(axis), offsets.span());
    const Tensor origins = element_origins(output, indices, axis);
    const StridedLoop loop(indices.shape(), {&origins, &indices});
    loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
      const int64_t stride = output.stride(axis);
      const int64_t step = loop.stride(0);
      int64_t origin = at[0];
      for (int64_t& offset : offsets.span().subspan(at[1], count)) {
        offset = offset * stride + origin;
        origin += step;
      }
    });
    write(op, offsets.span());
  }

 private:
  int64_t axis_;
};

class ScatterND final : public ScatterKernel {
 public:
  explicit ScatterND(NodeInfo& node) : ScatterKernel(node, {0}) {}

  void infer(Inference& op) const override {
    if (const std::optional<Dims> slices = check_tuple_indices(op, 0)) op.expect_dims(2, *slices);
    describe_output(op);
  }

  void execute(Execution& op) const override {
    const Scratch<int64_t> offsets(tuple_count(op.input(1)));
    tuple_offsets(op.output(), op.input(1), 0, offsets.span());
    write(op, offsets.span());
  }
};

class TensorScatter final : public Kernel {
 public:
  explicit TensorScatter(NodeInfo& node)
      : Kernel({.strided = {0}, .overwrites = {0}, .continues = {{.output = 0, .input = 0}}}),
        axis_(node.integer("axis", -2)),
        mode_(node.choice("mode", {"linear", "circular"}, Mode::Linear)) {}

  void infer(Inference& op) const override {
    const Fact& cache = op.input(0);
    const int axis = normalize_axis(axis_, cache.rank());
    if (axis == 0) invalid_argument("axis {} of shape {} is the batch. Name the sequence's axis.", axis_, cache.dims);
    op.expect_rank(1, cache.rank(), "the cache, but for the length of the sequence");
    Dims update = cache.dims;
    update[axis] = op.input(1).dims[axis];
    op.expect_dims(1, update);
    check_fit(0, update[axis], cache.dims[axis]);
    if (op.has_input(2)) op.expect_dims(2, {cache.dims[0]});
    if (const Tensor* starts = op.contents(2); starts != nullptr && mode_ == Mode::Linear) {
      for (int64_t i = 0; i < starts->size(); ++i) check_fit(starts->integer_at(i), update[axis], cache.dims[axis]);
    }
    op.set_output(0, cache.type, cache.dims);
  }

  void execute(Execution& op) const override {
    const Tensor update = start_from_data(op, op.input(1));
    const int axis = normalize_axis(axis_, update.rank());
    const int64_t capacity = op.output().dim(axis);
    const int64_t length = update.dim(axis);
    Progress progress;
    for (int64_t batch = 0; batch < update.dim(0); ++batch) {
      progress.add(update.stride(0) + 2 * compute::kCopyCallCost);
      const int64_t index = op.has_input(2) ? op.input(2).data<int64_t>()[batch] % capacity : 0;
      const int64_t start = resolve_index(index, capacity);
      const int64_t head = std::min(length, capacity - start);
      const Tensor from = update.sliced(0, batch, 1);
      const Tensor to = op.output().sliced(0, batch, 1);
      compute::copy(from.sliced(axis, 0, head), to.sliced(axis, start, head), op.threads());
      compute::copy(from.sliced(axis, head, length - head), to.sliced(axis, 0, length - head), op.threads());
    }
  }

 private:
  enum class Mode : uint8_t { Linear, Circular };

  static void check_fit(int64_t start, Dim length, Dim capacity) {
    if (start >= 0 && !known_less(capacity - length, start)) return;
    invalid_argument(
        "an update of length {} at position {} does not fit a cache of length {}. Give a longer cache or an earlier "
        "position.",
        length, start, capacity);
  }

  int64_t axis_;
  Mode mode_;
};

}  // namespace

void add_scatter_operators(Registry& registry) {
  registry.add("Scatter", since(9), {kAllTypes, kIndices, like(0)}, make<ScatterElements>).is(Selects);
  registry.add("ScatterElements", since(11), {kAllTypes, kIndices, like(0)}, make<ScatterElements>).is(Selects);
  registry.add("ScatterND", since(11), {kAllTypes, kIndices, like(0)}, make<ScatterND>).is(Selects);
  registry.add("TensorScatter", since(24), {kAllTypes, like(0), optional(kInt64)}, make<TensorScatter>);
}

}  // namespace ortolan::impl::cpu
