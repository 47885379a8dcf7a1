#include <algorithm>
#include <limits>

#include "base/check_cancelled.h"
#include "cpu/support/sort.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr size_t kMostPerClass = 2;
constexpr size_t kOverlapThreshold = 3;
constexpr size_t kScoreThreshold = 4;

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

/// The boxes chosen so far, a coordinate to an array so that the loop over them becomes vector code.
class ChosenBoxes {
 public:
  explicit ChosenBoxes(int64_t capacity) : capacity_(capacity), scratch_(4 * capacity) {}

  int64_t size() const { return size_; }

  void add(const Box& box) {
    float* next = scratch_.data() + size_++;
    for (const float side : {box.top, box.left, box.bottom, box.right}) *std::exchange(next, next + capacity_) = side;
  }

  bool suppress(const Box& box, float threshold) const {
    constexpr int64_t kAtOnce = 32;
    for (int64_t first = 0; first < size_; first += kAtOnce) {
      int overlaps = 0;
      for (int64_t i = first; i < std::min(size_, first + kAtOnce); ++i) {
        const Box other{scratch_[i], scratch_[capacity_ + i], scratch_[2 * capacity_ + i], scratch_[3 * capacity_ + i]};
        const float height = std::min(box.bottom, other.bottom) - std::max(box.top, other.top);
        const float width = std::min(box.right, other.right) - std::max(box.left, other.left);
        const float shared = height * width;
        const float ratio = shared / (box.area() + other.area() - shared);
        overlaps |= static_cast<int>(height > 0) & static_cast<int>(width > 0) & static_cast<int>(ratio > threshold);
      }
      if (overlaps != 0) return true;
    }
    return false;
  }

 private:
  int64_t capacity_;
  Scratch<float> scratch_;
  int64_t size_ = 0;
};

struct Candidate {
  float score;
  int64_t index;

  /// The greatest is the best; of equal scores, the earlier box.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

class NonMaxSuppression final : public Kernel {
 public:
  explicit NonMaxSuppression(NodeInfo& node) : centred_(node.flag("center_point_box")) {}

  void infer(Inference& op) const override {
    op.expect_rank(0, 3, "[batch, boxes, 4]");
    op.expect_rank(1, 3, "[batch, classes, boxes]");
    const Fact& boxes = op.input(0);
    op.expect_dims(0, {boxes.dim(0), boxes.dim(1), 4});
    op.expect_dims(1, {boxes.dim(0), op.input(1).dim(1), boxes.dim(1)});
    for (const size_t index : {kMostPerClass, kOverlapThreshold, kScoreThreshold}) {
      if (op.has_input(index) && known_less(1, op.input(index).size())) op.expect_one_element(index);
    }
    if (const Tensor* threshold = op.contents(kOverlapThreshold); threshold != nullptr && threshold->size() > 0) {
      if (const double value = threshold->number_at(0); !(value >= 0 && value <= 1)) {
        invalid_argument("the overlap threshold '{}' is {}. Give a number in 0..1.", op.input_name(kOverlapThreshold),
                         value);
      }
    }
    op.set_output(0, ElementType::Int64, {Dim::unknown(), 3});
  }

  void execute(Execution& op) const override {
    const Tensor& scores = op.input(1);
    const int64_t most = std::clamp<int64_t>(parameter<int64_t>(op, kMostPerClass).value_or(0), 0, scores.dim(2));
    const int64_t lists = most > 0 ? scores.dim(0) * scores.dim(1) : 0;
    const Scratch<int64_t> chosen(lists * most);
    const Scratch<int64_t> counts(lists);
    parallel_for(op.threads(), lists, 8 * scores.dim(2), [&](int64_t begin, int64_t end) {
      for (int64_t list = begin; list < end; ++list)
        counts[list] = choose(op, list, chosen.span().subspan(list * most, most));
    });
    int64_t total = 0;
    for (const int64_t count : counts) total += count;
    auto* next = op.allocate_output(0, ElementType::Int64, {total, 3}).mutable_data<int64_t>();
    for (int64_t list = 0; list < lists; ++list) {
      for (const int64_t box : chosen.span().subspan(list * most, counts[list])) {
        *next++ = list / scores.dim(1);
        *next++ = list % scores.dim(1);
        *next++ = box;
      }
    }
  }

 private:
  template <class T>
  static std::optional<T> parameter(const Execution& op, size_t index) {
    if (!op.has_input(index) || op.input(index).size() == 0) return std::nullopt;
    return *op.input(index).data<T>();
  }

  Box read_box(const float* at) const {
    if (centred_) return {at[1] - at[3] / 2, at[0] - at[2] / 2, at[1] + at[3] / 2, at[0] + at[2] / 2};
    return {std::min(at[0], at[2]), std::min(at[1], at[3]), std::max(at[0], at[2]), std::max(at[1], at[3])};
  }

  /// Chooses among the boxes of one sample and class, never one whose score is NaN. Returns how many.
  int64_t choose(const Execution& op, int64_t list, std::span<int64_t> indices) const {
    const int64_t count = op.input(1).dim(2);
    const float* scores = op.input(1).data<float>() + list * count;
    const float* boxes = op.input(0).data<float>() + list / op.input(1).dim(1) * count * 4;
    const std::optional<float> least = parameter<float>(op, kScoreThreshold);
    const float threshold = parameter<float>(op, kOverlapThreshold).value_or(0);
    const Scratch<Candidate> heap(count);
    Candidate* end = heap.data();
    for (int64_t i = 0; i < count; ++i) {
      if (least ? scores[i] > *least : scores[i] >= -std::numeric_limits<float>::infinity()) *end++ = {scores[i], i};
    }
    arrange_cancellably(end - heap.data(), std::less(), 8,
                        [&](const auto& less) { std::make_heap(heap.data(), end, less); });
    ChosenBoxes chosen(std::ssize(indices));
    while (end != heap.data() && chosen.size() < std::ssize(indices)) {
      if ((end - heap.data()) % 256 == 0) check_cancelled();
      std::pop_heap(heap.data(), end--);
      const Box box = read_box(boxes + 4 * end->index);
      if (chosen.suppress(box, threshold)) continue;
      indices[chosen.size()] = end->index;
      chosen.add(box);
    }
    return chosen.size();
  }

  bool centred_;
};

}  // namespace

void add_non_max_suppression_operators(Registry& registry) {
  registry
      .add("NonMaxSuppression", since(10),
           {kFloat32, kFloat32, optional(kInt64), optional(kFloat32), optional(kFloat32)}, make<NonMaxSuppression>)
      .is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
