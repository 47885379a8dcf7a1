#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <type_traits>

#include "compute/copy/copy.h"
#include "cpu/reduce/lines.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

/// Orders elements of every type alike: the better comes first, and among equals the earlier.
struct Candidate {
  uint64_t rank;
  int64_t position;

  bool operator<(const Candidate& other) const {
    return rank != other.rank ? rank < other.rank : position < other.position;
  }
};

/// Grows with `x`. The zeros are equal, and NaN is above infinity.
template <class T>
uint64_t order_of(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63U;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(x) + 0.0);
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return std::is_signed_v<T> ? static_cast<uint64_t>(x) ^ kSign : static_cast<uint64_t>(x);
  }
}

/// Moves the best `k` to the front, the worst of them last.
void keep_best(std::span<Candidate> candidates, int64_t k) {
  arrange_cancellably(std::ssize(candidates), std::less(), 8, [&](const auto& less) {
    std::nth_element(candidates.begin(), candidates.begin() + k - 1, candidates.end(), less);
  });
}

template <class T>
struct Line {
  const T* elements;
  int64_t length;
  bool largest;

  Candidate operator[](int64_t position) const {
    return {largest ? ~order_of(elements[position]) : order_of(elements[position]), position};
  }

  /// The first position from `begin` on whose element may beat `bar`, or `length`: a vector scan.
  int64_t next_challenger(int64_t begin, Candidate bar) const {
    const T value = elements[bar.position];
    // Negated, so that a NaN on either side is let in for its rank to decide.
    return largest ? find_first(elements, begin, length, [value](T x) { return !(x <= value); })
                   : find_first(elements, begin, length, [value](T x) { return !(x >= value); });
  }
};

/// Up to this many are kept in order all along.
constexpr int64_t kFew = 16;
/// In no more than this, a mispredicted branch costs more than ranking every element.
constexpr int64_t kShortLine = 48;

/// Leaves the best `k` elements at `best`, in order, and overwrites one more.
template <class T>
void select_few(const Line<T>& line, int64_t k, Candidate* best) {
  const auto insert = [best](Candidate candidate, int64_t place) {
    for (; place > 0 && candidate.rank < best[place - 1].rank; --place) best[place] = best[place - 1];
    best[place] = candidate;
  };
  if (line.length <= kShortLine && k == 1) {
    Candidate first = line[0];
    for (int64_t i = 1; i < line.length; ++i) {
      const uint64_t rank = line[i].rank;
      first.position = rank < first.rank ? i : first.position;
      first.rank = std::min(rank, first.rank);
    }
    *best = first;
    return;
  }
  for (int64_t i = 0; i < k; ++i) insert(line[i], i);
  Progress progress;
  for (int64_t i = k; (i = line.next_challenger(i, best[k - 1])) < line.length; ++i) {
    progress.add(k);
    insert(line[i], k);
  }
}

/// Leaves the best `k` elements at the front of `scratch`, in order. Whenever `scratch` fills up it is cut down to `k`,
/// and from then on only what beats the worst of those is let in.
template <class T>
void select_many(const Line<T>& line, int64_t k, std::span<Candidate> scratch) {
  int64_t next = std::ssize(scratch);
  for_each_cancellably(next, 4, [&](int64_t i) { scratch[i] = line[i]; });
  keep_best(scratch, k);
  for (Progress progress; next < line.length; progress.add(16 * k)) {
    int64_t count = k;
    while (count < std::ssize(scratch) && (next = line.next_challenger(next, scratch[k - 1])) < line.length) {
      scratch[count++] = line[next++];
    }
    keep_best(scratch.first(count), k);
  }
  sort_cancellably(scratch.begin(), scratch.begin() + k);
}

/// Makes rows of `width` adjacent lines.
template <class T>
void gather_lines(const T* from, const Lines& lines, int64_t width, T* to) {
  if (width * lines.length > 4 * compute::kCopyCallCost) {
    const Shape shape{width, lines.length};
    return compute::copy({kElementType<T>, shape, {1, lines.inner}, from}, {kElementType<T>, shape, to},
                         single_thread());
  }
  for (int64_t i = 0; i < lines.length; ++i, from += lines.inner) {
    for (int64_t j = 0; j < width; ++j) to[j * lines.length + i] = from[j];
  }
}

class TopK final : public Kernel {
 public:
  explicit TopK(NodeInfo& node)
      : Kernel({.computes_in_float32 = true}),
        axis_(node.integer("axis", -1)),
        k_(node.has_input(1) ? 0 : node.integer("k")),
        largest_(node.flag("largest", true)) {
    node.ignore("sorted");
  }

  void infer(Inference& op) const override {
    const Fact& x = op.input(0);
    const int axis = normalize_axis(axis_, x.rank());
    const Dim k = op.has_input(1) ? op.integer(1) : k_;
    if (known_less(k, 0) || known_less(x.dims[axis], k)) {
      invalid_argument("k is {}, but axis {} of '{}' has {} elements. Ask for 0 to {}, or feed a longer input.", k,
                       axis, op.input_name(0), x.dims[axis], x.dims[axis]);
    }
    Dims dims = x.dims;
    dims[axis] = k;
    op.set_output(0, x.type, dims);
    op.set_output(1, ElementType::Int64, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Lines lines(x.shape(), normalize_axis(axis_, x.rank()));
    const int64_t k = op.has_input(1) ? op.input(1).integer_at(0) : k_;
    dispatch<kNativeNumbers>(x.type(), [&]<class T>() {
      T* values = op.has_output(0) ? op.output(0).mutable_data<T>() : nullptr;
      int64_t* positions = op.has_output(1) ? op.output(1).mutable_data<int64_t>() : nullptr;
      parallel_for(op.threads(), lines.count(), (2 * lines.length) + (64 * k), [&](int64_t begin, int64_t end) {
        select_lines(x.data<T>(), lines, begin, end, k, values, positions);
      });
    });
  }

 private:
  template <class T>
  void select_lines(const T* x, const Lines& lines, int64_t begin, int64_t end, int64_t k, T* values,
                    int64_t* positions) const {
    const Scratch<Candidate> scratch(k <= kFew ? k + 1 : std::min(lines.length, 2 * k));
    const auto select = [&](const T* elements, int64_t first) {
      const Line<T> line{elements, lines.length, largest_};
      k <= kFew ? select_few(line, k, scratch.data()) : select_many(line, k, scratch.span());
      const auto write = [&](int64_t i) {
        const int64_t at = first + i * lines.inner;
        if (values != nullptr) values[at] = elements[scratch[i].position];
        if (positions != nullptr) positions[at] = scratch[i].position;
      };
      k == 1 ? write(0) : for_each_cancellably(k, 16, write);
    };
    if (lines.inner == 1) {
      for (int64_t index = begin; index < end; ++index) select(x + index * lines.length, index * k);
      return;
    }
    // Adjacent lines share their cache lines, so several are gathered at a time.
    constexpr int64_t kMostGathered = int64_t{1} << 17;
    const int64_t at_once = std::clamp<int64_t>(kMostGathered / lines.length, 1, std::min<int64_t>(lines.inner, 64));
    const Scratch<T> gathered(at_once * lines.length);
    lines.for_each_block(begin, end, at_once, [&](int64_t line, int64_t width) {
      gather_lines(x + lines.start(line), lines, width, gathered.data());
      const int64_t first = lines.start(line, k);
      for (int64_t j = 0; j < width; ++j) select(&gathered[j * lines.length], first + j);
    });
  }

  int64_t axis_;
  int64_t k_;
  bool largest_;
};

}  // namespace

void add_top_k_operators(Registry& registry) {
  registry.add("TopK", opsets(1, 9), {kFloats}, make<TopK>, outputs(2)).is(Discontinuous);
  registry.add("TopK", since(10), {kNumbers, kInt64}, make<TopK>, outputs(2)).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
