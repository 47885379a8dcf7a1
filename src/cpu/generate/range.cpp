#include <algorithm>
#include <cmath>

#include "compute/vectorized.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kRangeTypes = kFloats | kIndices | ElementType::Int16;

template <class T>
[[noreturn]] void fail_endless(T start, T limit, T delta) {
  invalid_argument(
      "the range from {} to {} in steps of {} is too long to count. Give finite bounds and a step that is "
      "not 0.",
      start, limit, delta);
}

/// Unsigned, because the distance between two int64 need not be one.
int64_t integer_count(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  const uint64_t distance =
      static_cast<uint64_t>(std::max(start, limit)) - static_cast<uint64_t>(std::min(start, limit));
  const uint64_t step = delta > 0 ? static_cast<uint64_t>(delta) : 0 - static_cast<uint64_t>(delta);
  const uint64_t count = (distance - 1) / step + 1;
  if (count > INT64_MAX) fail_endless(start, limit, delta);
  return static_cast<int64_t>(count);
}

Dim symbolic_count(Dim start, Dim limit, Dim delta) {
  if (delta.is(0)) fail_endless(start, limit, delta);
  if (!delta.is_constant()) return Dim::unknown();
  if (start.is_constant() && limit.is_constant()) return integer_count(start.value(), limit.value(), delta.value());
  const bool rises = delta.value() > 0;
  const Dim distance = rises ? limit - start : start - limit;
  return ceil_div(assume_at_most(0, distance) ? distance : max(distance, 0), rises ? delta : delta * -1);
}

Dim float_count(const Tensor* start, const Tensor* limit, const Tensor* delta) {
  if (start == nullptr || limit == nullptr || delta == nullptr) return Dim::unknown();
  const double count = std::ceil((limit->number_at(0) - start->number_at(0)) / delta->number_at(0));
  if (delta->number_at(0) == 0 || std::isnan(count) || count >= 0x1p63) {
    fail_endless(start->number_at(0), limit->number_at(0), delta->number_at(0));
  }
  return static_cast<int64_t>(std::max(count, 0.0));
}

class Range final : public Kernel {
 public:
  explicit Range(NodeInfo& node) : Kernel({.computes_in_float32 = true}) {
    node.ignore("stash_type");  // Each element is computed on its own in float64, so no error accumulates.
  }

  void infer(Inference& op) const override {
    const ElementType type = op.input(0).type;
    if (kFloats.contains(type)) {
      for (size_t i = 0; i < op.input_count(); ++i) op.expect_one_element(i);
      return op.set_output(0, type, {float_count(op.contents(0), op.contents(1), op.contents(2))});
    }
    const Dim start = op.integer(0);
    const Dim delta = op.integer(2);
    const Dim count = symbolic_count(start, op.integer(1), delta);
    op.set_output(0, type, {count});
    if (!op.is_compiling() || !kIndices.contains(type) || !count.is_constant() || count.value() > kMaxRank) return;
    Dims elements;
    for (int64_t i = 0; i < count.value(); ++i) elements.push_back(i == 0 ? start : elements.back() + delta);
    op.set_elements(0, elements);
  }

  void execute(Execution& op) const override {
    dispatch<kRangeTypes - kHalfFloats>(op.output().type(), [&]<class T>() {
      using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
      parallel_for(op.threads(), op.output().size(), 2, [&](int64_t begin, int64_t end) {
        const auto start = static_cast<Wide>(*op.input(0).data<T>());
        const auto delta = static_cast<Wide>(*op.input(2).data<T>());
        T* to = op.output().mutable_data<T>();
        compute::vectorized([=] {
          if constexpr (std::is_integral_v<T>) {
            Wide next = start + static_cast<Wide>(begin) * delta;
            for (int64_t i = begin; i < end; ++i, next += delta) to[i] = static_cast<T>(next);
          } else {
            for (int64_t i = begin; i < end; ++i) to[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
          }
        });
      });
    });
  }
};

}  // namespace

void add_range_operators(Registry& registry) {
  registry.add("Range", since(11), {kRangeTypes, like(0), like(0)}, make<Range>).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
