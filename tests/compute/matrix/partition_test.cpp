#include "compute/matrix/partition.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace ortolan::impl::compute {
namespace {

TEST(Partition, CoversEachOutputOnceOnWholeTiles) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int trial = 0; trial < 300; ++trial) {
    Rows rows{.count = up_to(200), .channels = up_to(3000)};
    rows.first = trial % 3 == 0 ? up_to(rows.count) - 1 : 0;
    std::vector<Product> products(up_to(kMostProducts));
    for (Product& product : products) product.columns = up_to(200) - 1;
    products[0].earlier_reads = trial % 5 == 0 ? 1 : 0;
    const Blocking blocking{up_to(12), 16 * up_to(4), 12 * up_to(9), 64 * up_to(4), up_to(24), trial % 2 == 0};
    const Partition partition(rows, products, blocking, static_cast<int>(up_to(16)));

    std::vector<std::vector<int>> visits(products.size(), std::vector<int>(rows.count * 200));
    for (int64_t task = 0; task < partition.tasks(); ++task) {
      const auto [product, part, columns] = partition.region(task);
      ASSERT_GT(part.size(), 0);
      ASSERT_EQ((part.begin - rows.first) % blocking.row_unit, 0);
      ASSERT_EQ(columns.begin % blocking.column_unit, 0);
      for (int64_t row = part.begin; row < part.end; ++row) {
        for (int64_t column = columns.begin; column < columns.end; ++column)
          ++visits[product - products.data()][row * 200 + column];
      }
    }
    for (size_t p = 0; p < products.size(); ++p) {
      for (int64_t i = 0; i < rows.count * 200; ++i)
        ASSERT_EQ(visits[p][i], i / 200 >= rows.first && i % 200 < products[p].columns ? 1 : 0) << "trial " << trial;
    }
  }
}

TEST(Partition, GivesEveryThreadWorkWhetherTheOutputIsWideOrNarrow) {
  const Blocking blocking{.row_unit = 6, .column_unit = 16, .most_rows = 108, .most_columns = 128};
  for (const auto& [count, columns] : {std::pair<int64_t, int64_t>{1, 4096}, {128, 768}, {200, 16}}) {
    const Product product{.columns = columns};
    EXPECT_GE(Partition({.count = count, .channels = 4096}, {&product, 1}, blocking, 16).tasks(), 16);
  }
  const Product tiny{.columns = 64};
  EXPECT_EQ(Partition({.count = 4, .channels = 64}, {&tiny, 1}, blocking, 16).tasks(), 1);
}

}  // namespace
}  // namespace ortolan::impl::compute
