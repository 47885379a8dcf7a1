#include "compute/reduce/reduce.h"

#include <algorithm>
#include <cmath>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

double fold_plainly(Fold fold, const Tensor& line) {
  double total = fold == Fold::Product ? 1 : 0;
  for (int64_t i = 0; i < line.size(); ++i) {
    const double x = line.number_at(i);
    if (std::isnan(x)) return x;
    switch (fold) {
      case Fold::Sum: total += x; break;
      case Fold::AbsSum: total += std::abs(x); break;
      case Fold::SquareSum: total += x * x; break;
      case Fold::Product: total *= x; break;
      case Fold::Min: total = i == 0 ? x : std::min(total, x); break;
      case Fold::Max: total = i == 0 ? x : std::max(total, x); break;
    }
  }
  return total;
}

template <class T>
void check_middle_axis(Fold fold, int64_t length, int64_t inner) {
  const testing::Guarded<T> numbers(2 * length * inner, 1, -1.5, 1.5);
  numbers[length * inner / 2] = NAN;
  const Tensor x(kElementType<T>, {2, length, inner}, numbers.data());
  const Tensor result = Tensor::allocate(accumulator_type(fold, x.type()), {2, 1, inner});
  reduce(fold, x, result, single_thread());
  for (int64_t i = 0; i < result.size(); ++i) {
    const double expected = fold_plainly(fold, x.selected(2, i % inner).selected(0, i / inner));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(result.number_at(i)));
    } else {
      ASSERT_NEAR(result.number_at(i), expected, 1e-11 * std::max(std::abs(expected), 1.0));
    }
  }
}

TEST(Reduce, FoldsRowsAndColumnsOfAwkwardSizes) {
  const std::initializer_list<std::pair<int64_t, int64_t>> sizes{
      {1, 1}, {5, 1}, {7, 1}, {9, 1}, {17, 1}, {83, 1}, {8195, 1}, {1, 5}, {7, 3}, {6, 19}, {259, 9}, {3, 1031}};
  testing::for_each_target([&] {
    for (const Fold fold : {Fold::Sum, Fold::AbsSum, Fold::SquareSum, Fold::Product, Fold::Min, Fold::Max}) {
      for (const auto& [length, inner] : sizes) {
        SCOPED_TRACE(::testing::Message() << "fold " << static_cast<int>(fold) << " of " << length << " x " << inner);
        check_middle_axis<float>(fold, length, inner);
        check_middle_axis<double>(fold, length, inner);
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
