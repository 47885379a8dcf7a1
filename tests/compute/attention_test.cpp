#include "compute/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "compute/attention/mask.h"
#include "parallel/thread_pool.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

using MaskRule = float (*)(int64_t b, int64_t head, int64_t query, int64_t key);
using LiveRule = bool (*)(int64_t b, int64_t position);

/// The first sequence is masked everywhere, and the second on the left.
float finite_padding(int64_t b, int64_t, int64_t, int64_t key) { return b == 0 || key < 135 ? -10000 : 0; }

struct Case {
  int64_t batch = 2, heads = 2, kv_heads = 2, queries = 29, keys = 37, depth = 8, value_depth = 8;
  MaskRule mask = nullptr;
  /// A 1 for each axis along which the mask is broadcast.
  Shape mask_shape = {0, 0, 0, 0};
  bool bool_mask = false;
  AttentionWindow window;
  float softcap = 0;
  bool sinks = false;
  bool zero_masked_rows = false;
  LiveRule query_live = nullptr;
  LiveRule key_live = nullptr;
  bool transposed_keys = false;
};

/// Rows as [batch, sequence, heads, size] in memory, perhaps packed.
struct Rows {
  Rows(int64_t batch, int64_t heads, int64_t length, int64_t size, LiveRule rule, unsigned seed)
      : live(Tensor::allocate(ElementType::Bool, {batch, length})) {
    int64_t count = 0;
    for (int64_t i = 0; i < batch * length; ++i) {
      const bool is_live = live.mutable_data<bool>()[i] = rule == nullptr || rule(i / length, i % length);
      row_of.push_back(is_live ? count++ : -1);
    }
    memory.emplace(count * heads * size, seed);
    const Shape shape = rule != nullptr ? Shape{1, count, heads, size} : Shape{batch, length, heads, size};
    tensor = Tensor(ElementType::Float32, shape, memory->data()).permuted({0, 2, 1, 3});
  }

  /// Null for an absent row.
  const float* at(int64_t b, int64_t head, int64_t position) const {
    const int64_t row = row_of[(b * live.dim(1)) + position];
    return row < 0 ? nullptr : memory->data() + (((row * tensor.dim(1)) + head) * tensor.dim(3));
  }

  Tensor live;
  std::vector<int64_t> row_of;
  std::optional<Guarded<float>> memory;
  Tensor tensor;
};

class Check {
 public:
  explicit Check(const Case& c)
      : c_(c),
        q_(c.batch, c.heads, c.queries, c.depth, c.query_live, 1),
        k_(c.batch, c.kv_heads, c.keys, c.depth, c.key_live, 2),
        v_(c.batch, c.kv_heads, c.keys, c.value_depth, c.key_live, 3),
        output_(c.batch, c.heads, c.queries, c.value_depth, c.query_live, 4),
        sinks_(c.heads, 5) {
    Shape shape{c.batch, c.heads, c.queries, c.keys};
    for (int axis = 0; axis < 4; ++axis) shape[axis] = c.mask_shape[axis] == 1 ? 1 : shape[axis];
    const Guarded<float> numbers(element_count(shape));
    const Guarded<bool> flags(element_count(shape));
    for (int64_t i = 0; c.mask != nullptr && i < element_count(shape); ++i) {
      const Shape at = unravel(i, shape);
      numbers[i] = c.mask(at[0], at[1], at[2], at[3]);
      flags[i] = numbers[i] == 0;
    }
    const Tensor mask = c.bool_mask ? Tensor(ElementType::Bool, shape, flags.data())
                                    : Tensor(ElementType::Float32, shape, numbers.data());
    const Attention attention{.q = q_.tensor,
                              .k = c.transposed_keys ? transposed_in_memory(k_.tensor) : k_.tensor,
                              .v = v_.tensor,
                              .output = output_.tensor,
                              .scale = kScale,
                              .softcap = c.softcap,
                              .mask = c.mask != nullptr ? &mask : nullptr,
                              .window = c.window,
                              .sinks = c.sinks ? sinks_.data() : nullptr,
                              .zero_masked_rows = c.zero_masked_rows,
                              .query_live = c.query_live != nullptr ? &q_.live : nullptr,
                              .key_live = c.key_live != nullptr ? &k_.live : nullptr};
    const std::vector<double> expected = reference();
    testing::for_each_target([&] { compare(attention, expected); });
  }

 private:
  static constexpr float kScale = 0.7F;

  static Tensor transposed_in_memory(const Tensor& rows) {
    const Tensor source = rows.permuted({0, 1, 3, 2});
    const Tensor result = Tensor::allocate(ElementType::Float32, source.shape());
    for (int64_t i = 0; i < result.size(); ++i)
      result.mutable_data<float>()[i] = static_cast<float>(source.number_at(i));
    return result.permuted({0, 1, 3, 2});
  }

  void compare(const Attention& attention, const std::vector<double>& expected) const {
    const std::span<float> got = output_.memory->span();
    std::ranges::fill(got, 777.0F);
    attend(attention, single_thread());
    // A score beside a mask of -10000 keeps only three decimals, and may round either way.
    const double tolerance = c_.mask == finite_padding ? 1e-3 : 3e-6;
    for (size_t i = 0; i < got.size(); ++i) {
      ASSERT_TRUE(std::isnan(expected[i]) ? std::isnan(got[i]) : std::abs(got[i] - expected[i]) <= tolerance)
          << "element " << i << " is " << got[i] << ", not " << expected[i];
    }
    const std::vector<float> alone(got.begin(), got.end());
    std::ranges::fill(got, 777.0F);
    attend(attention, PoolThreads(3));
    EXPECT_EQ(std::memcmp(alone.data(), got.data(), got.size_bytes()), 0);
  }

  double score(int64_t b, int64_t head, int64_t i, int64_t j) const {
    const AttentionWindow& window = c_.window;
    const int64_t centre = i + (window.offsets.empty() ? window.offset : window.offsets[b]);
    const float* k = k_.at(b, head / (c_.heads / c_.kv_heads), j);
    if (k == nullptr || (!window.key_counts.empty() && j >= window.key_counts[b])) return -kInfinity;
    if ((window.left >= 0 && j < centre - window.left) || (window.right >= 0 && j > centre + window.right))
      return -kInfinity;
    const float* q = q_.at(b, head, i);
    double dot = 0;
    for (int64_t d = 0; d < c_.depth; ++d) dot += double{kScale} * q[d] * k[d];
    if (c_.softcap != 0) dot = c_.softcap * std::tanh(dot / c_.softcap);
    const float bias = c_.mask != nullptr ? c_.mask(b, head, i, j) : 0;
    return c_.bool_mask && bias != 0 ? -kInfinity : static_cast<float>(dot) + bias;
  }

  void append_row(int64_t b, int64_t head, int64_t i, std::vector<double>& rows) const {
    std::vector<double> scores{c_.sinks ? sinks_[head] : -kInfinity};
    for (int64_t j = 0; j < c_.keys; ++j) scores.push_back(score(b, head, i, j));
    const double peak = std::ranges::max(scores);
    double total = 0;
    for (double& weight : scores) total += weight = std::exp(weight - peak);
    const bool is_zero = peak == -kInfinity && (c_.zero_masked_rows || c_.keys == 0);
    rows.resize(rows.size() + c_.value_depth);
    double* sums = rows.data() + rows.size() - c_.value_depth;
    for (int64_t j = 0; j < c_.keys && !is_zero; ++j) {
      const float* v = v_.at(b, head / (c_.heads / c_.kv_heads), j);
      for (int64_t d = 0; v != nullptr && d < c_.value_depth; ++d) sums[d] += scores[j + 1] / total * v[d];
    }
  }

  std::vector<double> reference() const {
    std::vector<double> rows;
    for (int64_t b = 0; b < c_.batch; ++b) {
      for (int64_t i = 0; i < c_.queries; ++i) {
        for (int64_t head = 0; head < c_.heads && q_.at(b, 0, i) != nullptr; ++head) append_row(b, head, i, rows);
      }
    }
    return rows;
  }

  Case c_;
  Rows q_, k_, v_, output_;
  Guarded<float> sinks_;
};

/// Checks both kernels, with keys in more than one tile.
void check_few_and_many(Case c) {
  c.keys = 150;
  for (const int64_t queries : {1, 3, 53}) {
    SCOPED_TRACE(queries);
    c.queries = queries;
    const Check check(c);
  }
}

TEST(Attention, AwkwardSizes) {
  for (const int64_t queries : {1, 2, 7, 9, 17, 25, 49}) {
    for (const int64_t keys : {0, 1, 3, 5, 9, 65, 129}) {
      SCOPED_TRACE(to_string(Shape{queries, keys}));
      const Check check({.batch = 1,
                         .queries = queries,
                         .keys = keys,
                         .depth = keys % 7 + 2 * queries % 19,
                         .value_depth = queries + keys % 9});
    }
  }
  check_few_and_many({.batch = 1, .heads = 1, .kv_heads = 1, .depth = 70, .value_depth = 147});
  const Check many_blocks({.batch = 1, .heads = 1, .kv_heads = 1, .queries = 800, .keys = 40});
}

TEST(Attention, GroupedHeadsSoftcapAndSinks) {
  check_few_and_many({.heads = 6, .kv_heads = 2, .softcap = 1.5F});
  check_few_and_many({.heads = 5, .kv_heads = 1, .sinks = true, .transposed_keys = true});
}

TEST(Attention, Windows) {
  const int64_t offsets[] = {-2, 97};
  const int64_t key_counts[] = {40, 131};
  check_few_and_many({.heads = 4, .window = {.right = 0, .offset = 97}});
  check_few_and_many({.window = {.left = 5, .right = 2, .offset = 126}});
  check_few_and_many({.window = {.left = 70, .right = 0, .offsets = offsets, .key_counts = key_counts}});
  check_few_and_many({.window = {.right = 0, .offsets = offsets}, .zero_masked_rows = true});
}

TEST(Attention, PaddingMasks) {
  const MaskRule right = [](int64_t b, int64_t, int64_t, int64_t key) { return key > 20 + 110 * b ? -kInfinity : 0; };
  const MaskRule holes = [](int64_t b, int64_t, int64_t, int64_t key) { return key % (b + 2) == 1 ? -3.4e38F : 0; };
  const MaskRule lowest = [](int64_t b, int64_t, int64_t, int64_t key) {
    return b == 0 || key < 9 ? std::numeric_limits<float>::lowest() : 0;
  };
  for (const MaskRule mask : {right, holes, lowest, &finite_padding}) {
    check_few_and_many({.mask = mask, .mask_shape = {0, 1, 1, 0}});
    check_few_and_many({.mask = mask, .mask_shape = {0, 1, 1, 0}, .window = {.right = 0, .offset = 4}});
    check_few_and_many({.mask = mask, .mask_shape = {0, 1, 0, 0}, .bool_mask = true});
  }
}

TEST(Attention, MasksThatVaryByQueryAndHead) {
  const MaskRule causal = [](int64_t, int64_t, int64_t i, int64_t j) { return j > 3 * i - 2 ? -kInfinity : 0; };
  const MaskRule slopes = [](int64_t, int64_t head, int64_t i, int64_t j) {
    return static_cast<float>(-std::abs(i - j) * (head + 1)) / 16;
  };
  const MaskRule by_query = [](int64_t, int64_t, int64_t i, int64_t) { return i % 2 == 0 ? -kInfinity : 1; };
  check_few_and_many({.mask = causal, .mask_shape = {1, 1, 0, 0}, .zero_masked_rows = true});
  check_few_and_many({.heads = 4, .mask = slopes, .mask_shape = {1, 0, 0, 0}, .softcap = 2});
  check_few_and_many({.mask = by_query, .mask_shape = {1, 1, 0, 1}});
  const MaskRule ends = [](int64_t, int64_t, int64_t, int64_t j) { return j > 3 && j < 290 ? -1e9F : 0; };
  const Check whole_tile_masked({.keys = 300, .mask = ends});
}

TEST(Attention, PackedRows) {
  const LiveRule padded = [](int64_t b, int64_t position) { return position < 2 + 140 * b; };
  const LiveRule holes = [](int64_t b, int64_t position) { return position % 5 != b; };
  const MaskRule bias = [](int64_t b, int64_t head, int64_t i, int64_t j) {
    return static_cast<float>((b + head + i * j) % 3);
  };
  check_few_and_many({.key_live = padded});
  check_few_and_many({.query_live = holes});
  check_few_and_many({.mask = bias, .query_live = padded, .key_live = padded});
  check_few_and_many({.heads = 4,
                      .mask = bias,
                      .window = {.left = 60, .right = 0, .offset = 90},
                      .zero_masked_rows = true,
                      .query_live = holes,
                      .key_live = holes});
  check_few_and_many({.mask = bias, .bool_mask = true, .key_live = holes});
}

TEST(Attention, AGapHidesKeysOnlyFromBoundedScores) {
  testing::for_each_target([] {
    for (const int64_t count : {2, 19, 70}) {
      const Guarded<float> row(count);
      EXPECT_FALSE(find_gap(row.data(), count).hides(-kInfinity));
      row[count - 1] = -10000;
      const MaskGap gap = find_gap(row.data(), count);
      EXPECT_TRUE(gap.hides(-10000) && !gap.hides(row[0]));
      EXPECT_TRUE(gap.headroom > 4500 && gap.headroom < 4940);
      EXPECT_NEAR(largest_norm(row.data(), 1, 0, count), 10000, 0.1);
      row[0] = NAN;
      EXPECT_FALSE(find_gap(row.data(), count).hides(-10000));
      EXPECT_EQ(largest_norm(row.data(), count, 1, 1), kInfinity);
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
