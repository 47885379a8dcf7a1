#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/reduce/running_sum.h"
#include "compute/vectorized.h"
#include "cpu/reduce/lines.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kWideIntegers = kIndices | ElementType::UInt32 | ElementType::UInt64;

struct Sum {
  static constexpr TypeSet kTypes = kNativeFloats | kWideIntegers;
  static constexpr double kEmpty = 0;
  static constexpr int64_t kCost = 4;
  static auto combine(auto total, auto x) { return total + x; }
};

struct Product {
  static constexpr TypeSet kTypes = kNativeFloats | kWideIntegers;
  static constexpr double kEmpty = 1;
  static constexpr int64_t kCost = 4;
  static auto combine(auto total, auto x) { return total * x; }
};

struct LogSumExp {
  static constexpr TypeSet kTypes = kNativeFloats;
  static constexpr double kEmpty = -std::numeric_limits<double>::infinity();
  static constexpr int64_t kCost = 128;
  static double combine(double total, double x) {
    if (total == x && std::isinf(x)) return x;
    return std::max(total, x) + std::log1p(std::exp(-std::abs(total - x)));
  }
};

/// Some adjacent lines, each from the element that comes first in the scan.
template <class T>
struct Block {
  const T* from;
  T* to;
  int64_t length;
  int64_t step;
  int64_t width;
};

constexpr int64_t kWidestBlock = 512;

/// Floats accumulate in float64, and integers wrap around.
template <class T>
using TotalOf = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class Rule, class T>
void scan(Block<T> block, bool exclusive) {
  using Total = TotalOf<T>;
  constexpr auto kEmpty = static_cast<Total>(Rule::kEmpty);
  if (exclusive) {
    std::fill_n(block.to, block.width, static_cast<T>(kEmpty));
    if (--block.length == 0) return;
    block.to += block.step;
  }
  if (block.width == 1) {
    Total total = kEmpty;
    for_each_cancellably(block.length, Rule::kCost, [&](int64_t i) {
      total = Rule::combine(total, static_cast<Total>(block.from[i * block.step]));
      block.to[i * block.step] = static_cast<T>(total);
    });
    return;
  }
  alignas(kAlignment) std::array<Total, kWidestBlock> totals;
  std::fill_n(totals.begin(), block.width, kEmpty);
  if constexpr (std::is_same_v<Rule, Sum> && std::is_same_v<T, float>) {
    for_ranges_cancellably(block.length, kWidestBlock, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * block.step;
      compute::advance_running_sums(block.from + first, totals.data(), block.to + first, block.width, end - begin,
                                    block.step);
    });
  } else {
    for_ranges_cancellably(block.length, kWidestBlock, [&](int64_t begin, int64_t end) {
      compute::vectorized([=, total = totals.data()] {
        for (int64_t i = begin; i < end; ++i) {
          for (int64_t j = 0; j < block.width; ++j) {
            total[j] = Rule::combine(total[j], static_cast<Total>(block.from[i * block.step + j]));
            block.to[i * block.step + j] = static_cast<T>(total[j]);
          }
        }
      });
    });
  }
}

/// `scan` for the `width` short rows that follow one another, each along a `step` of 1 or -1.
template <class Rule, class T>
void scan_rows(Block<T> rows, bool exclusive) {
  using Total = TotalOf<T>;
  for (int64_t row = 0; row < rows.width; ++row, rows.from += rows.length, rows.to += rows.length) {
    auto total = static_cast<Total>(Rule::kEmpty);
    for (int64_t i = 0; i != rows.length * rows.step; i += rows.step) {
      const Total before = std::exchange(total, Rule::combine(total, static_cast<Total>(rows.from[i])));
      rows.to[i] = static_cast<T>(exclusive ? before : total);
    }
  }
}

template <class Rule>
class Cumulative final : public Kernel {
 public:
  explicit Cumulative(NodeInfo& node) : Kernel({.computes_in_float32 = true}) {
    if (node.has_input(1)) {
      exclusive_ = node.flag("exclusive");
      reverse_ = node.flag("reverse");
    } else {
      axis_ = node.integer("axis", 0);
    }
  }

  void infer(Inference& op) const override {
    const Dim axis = op.has_input(1) ? op.integer(1) : axis_;
    if (axis.is_constant()) normalize_axis(axis.value(), op.input(0).rank());
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& x = op.input(0);
    const Lines lines(x.shape(), normalize_axis(op.has_input(1) ? op.input(1).integer_at(0) : axis_, x.rank()));
    const int64_t step = reverse_ ? -lines.inner : lines.inner;
    // Threads get whole groups of adjacent lines, or else they would write to the same cache lines.
    const int64_t group = std::min<int64_t>(lines.inner, 128);
    dispatch<Rule::kTypes>(x.type(), [&]<class T>() {
      const auto block_at = [&](int64_t line, int64_t width) {
        const int64_t first = lines.start(line) + (reverse_ ? (lines.length - 1) * lines.inner : 0);
        return Block<T>{x.data<T>() + first, op.output().mutable_data<T>() + first, lines.length, step, width};
      };
      if (lines.inner == 1 && lines.length <= kWidestBlock) {
        return parallel_for(op.threads(), lines.count(), lines.length * Rule::kCost, [&](int64_t begin, int64_t end) {
          scan_rows<Rule, T>(block_at(begin, end - begin), exclusive_);
        });
      }
      const auto scan_block = [&](int64_t line, int64_t width) { scan<Rule, T>(block_at(line, width), exclusive_); };
      parallel_for(op.threads(), ceil_div(lines.count(), group), group * lines.length * Rule::kCost,
                   [&](int64_t begin, int64_t end) {
                     lines.for_each_block(begin * group, std::min(end * group, lines.count()), kWidestBlock,
                                          scan_block);
                   });
    });
  }

 private:
  int64_t axis_ = 0;
  bool exclusive_ = false;
  bool reverse_ = false;
};

}  // namespace

void add_cumulative_operators(Registry& registry) {
  registry.add("CumSum", since(11), {kFloats | kWideIntegers, kIndices}, make<Cumulative<Sum>>);
  registry.add("CumProd", since(26), {kFloats | kWideIntegers, kIndices}, make<Cumulative<Product>>);
  registry.add("LogCumSumExp", since(29), {kFloats}, make<Cumulative<LogSumExp>>);
}

}  // namespace ortolan::impl::cpu
