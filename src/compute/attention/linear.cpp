// The columns of a state do not affect each other. So a strip of them is taken through all the tokens while it stays in
// the L1 cache, and what a token writes to the strip and reads from it stays in registers.

#include "compute/attention/linear.h"

#include <algorithm>
#include <cmath>

#include "base/check_cancelled.h"
#include "compute/simd.h"
#include "memory/scratch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "compute/attention/linear.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/attention/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

constexpr int kStripVectors = 4;
constexpr int64_t kStripColumns = kStripVectors * kLanes;

/// Some columns of a state.
template <class Float>
struct Strip {
  Float* first;
  int64_t row_stride;

  Float* row(int64_t index) const { return first + (index * row_stride); }
};

/// For each row of the state, the share that it keeps, and that times its element of the key.
void find_shares(const LinearAttention& head, int64_t token, float* kept, float* retrieving) {
  const float* const decay = head.decays[token];
  const Floats same = hn::Set(kTag, head.decays && !head.decays_by_key ? std::exp(*decay) : 1);
  for_each_vector(kTag, 0, head.key_size, [&](auto at) HWY_ATTR {
    const Floats share = head.decays_by_key ? exp(at.load(decay)) : same;
    at.store(share, kept);
    at.store(hn::Mul(share, at.load(head.keys[token])), retrieving);
  });
}

/// One token's work on a strip that starts at `column`. `at` loads and stores each of its vectors.
template <int Vectors, class At>
HWY_INLINE void advance_strip(const LinearAttention& head, int64_t token, int64_t column, At at, const float* kept,
                              const float* retrieving, Strip<const float> from, Strip<float> to) {
  using Row = Tile<1, Vectors>;
  const int64_t rows = head.key_size;
  const auto weighted_sum = [&](const float* weights, Strip<const float> strip, Row& sums) HWY_ATTR {
    sums.clear();
    for (int64_t i = 0; i < rows; ++i) {
      sums.multiply_add([&](int64_t) HWY_ATTR { return weights[i]; },
                        [&](int64_t v) HWY_ATTR { return at.load(strip.row(i) + (v * kLanes)); });
    }
  };
  const auto show = [&](int64_t reader, Row& sums) HWY_ATTR {
    float* const output = head.outputs[token] + (reader * head.value_size) + column;
    sums.for_each([&](Floats& sum, int64_t, int64_t j)
                      HWY_ATTR { at.store(hn::Mul(sum, hn::Set(kTag, head.scale)), output + j); });
  };

  Row written;
  written.clear();
  if (head.rates) weighted_sum(retrieving, from, written);
  const Floats rate = hn::Set(kTag, head.rates ? *head.rates[token] : 1);
  written.for_each([&](Floats& each, int64_t, int64_t j) HWY_ATTR {
    each = hn::Mul(rate, hn::Sub(at.load(head.values[token] + column + j), each));
    if (head.written) at.store(each, head.written[token] + column + j);
  });

  // The first query reads each row as it is written.
  const float* const keys = head.keys[token];
  const float* const queries = head.queries[token];
  Row read;
  read.clear();
  for (int64_t i = 0; i < rows; ++i) {
    const Floats share = hn::Set(kTag, kept[i]);
    const Floats key = hn::Set(kTag, keys[i]);
    const Floats query = hn::Set(kTag, queries[i]);
    read.for_each([&](Floats& sum, int64_t, int64_t j) HWY_ATTR {
      const Floats state = hn::MulAdd(key, written.sums[0][j / kLanes], hn::Mul(share, at.load(from.row(i) + j)));
      at.store(state, to.row(i) + j);
      sum = hn::MulAdd(query, state, sum);
    });
  }
  for (int64_t reader = 0; head.outputs && reader < head.readers; ++reader) {
    if (reader > 0) weighted_sum(queries + (reader * rows), {to.first, to.row_stride}, read);
    show(reader, read);
  }
}

/// Between tokens the strip is contiguous: rows as far apart as the state's would crowd a few sets of the cache.
template <int Vectors, class At>
void advance_columns(const LinearAttention& head, int64_t column, At at, const float* past, float* present) {
  const Scratch<float> kept(head.key_size);
  const Scratch<float> retrieving(head.key_size);
  const Scratch<float> between(head.tokens > 1 ? checked_multiply(head.key_size, Vectors * kLanes) : 0);
  Strip<const float> from{past + column, head.value_size};
  Progress progress;
  for (int64_t token = 0; token < head.tokens; ++token) {
    progress.add((head.key_size + 1) * (head.readers + 1) * Vectors * kLanes);
    const Strip<float> to = token + 1 < head.tokens ? Strip<float>{between.data(), Vectors * kLanes}
                                                    : Strip<float>{present + column, head.value_size};
    find_shares(head, token, kept.data(), retrieving.data());
    advance_strip<Vectors>(head, token, column, at, kept.data(), retrieving.data(), from, to);
    from = {to.first, to.row_stride};
  }
}

}  // namespace

void advance(const LinearAttention& head, const float* past, float* present) {
  for (int64_t column = 0; column < head.value_size;) {
    check_cancelled();
    if (const int64_t rest = head.value_size - column; rest >= kStripColumns) {
      advance_columns<kStripVectors>(head, column, WholeVector<FloatTag>{0}, past, present);
      column += kStripColumns;
    } else {
      advance_columns<1>(head, column, PartialVector<FloatTag>{0, std::min(rest, kLanes)}, past, present);
      column += kLanes;
    }
  }
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

LinearAttention LinearAttention::sliced(int64_t first, int64_t count) const {
  LinearAttention part = *this;
  part.tokens = count;
  for (auto* rows : {&part.keys, &part.values, &part.decays, &part.rates, &part.queries}) rows->first = (*rows)[first];
  for (auto* rows : {&part.outputs, &part.written}) rows->first = (*rows)[first];
  return part;
}

void advance(const LinearAttention& head, const float* past, float* present) {
  const int64_t size = head.key_size * head.value_size;
  if (past == nullptr) {
    std::fill_n(present, size, 0.0F);
    past = present;
  }
  if (head.tokens > 0 && size > 0) {
    ORTOLAN_SIMD(advance)(head, past, present);
  } else if (head.tokens > 0 && head.outputs) {
    for (int64_t token = 0; token < head.tokens; ++token)
      std::fill_n(head.outputs[token], head.readers * head.value_size, 0.0F);
  } else if (past != present) {
    std::copy_n(past, size, present);
  }
}

}  // namespace ortolan::impl::compute
#endif
