#include "symbolic/dim.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "symbolic/symbol_table.h"

namespace ortolan::impl {
namespace {

class DimTest : public testing::Test {
 protected:
  SymbolTable table;
  Dim past = table.add_input("past");
  Dim seq = table.add_input("seq");
  Dim total = table.add_input("total");
};

TEST_F(DimTest, SpellingsOfOneSizeAreEqual) {
  EXPECT_TRUE(known_equal((past + seq) * 2 - past, seq + seq + past));
  EXPECT_TRUE(known_equal(floor_div((past + seq) * total * 64, (past + seq) * 16), total * 4));
  EXPECT_TRUE(known_equal(floor_div(seq + 2 - 3, 2) + 1, ceil_div(seq, 2)));
  EXPECT_TRUE(known_equal(min(seq, INT64_MAX), seq));
  EXPECT_EQ(to_string(past * seq * 3 - total + 1), "3*past*seq - total + 1");
}

TEST_F(DimTest, WhatIsNotKnownIsNeitherEqualNorDifferent) {
  for (const Dim other : {past, Dim(), Dim::unknown(), floor_div(seq, 2) * 2}) {
    EXPECT_FALSE(known_equal(seq, other) || known_different(seq, other)) << to_string(other);
  }
  EXPECT_FALSE(known_equal(Dim::unknown(), Dim::unknown()));
  EXPECT_TRUE(known_different(seq, -1));
  EXPECT_FALSE(assume_equal(seq, past));
  EXPECT_FALSE((seq * INT64_MAX * 2).is_known());
}

TEST_F(DimTest, AnAssumptionBecomesAGuard) {
  table.allow_assumptions(std::nullopt);
  EXPECT_TRUE(assume_equal(past + seq, total));
  EXPECT_TRUE(assume_at_most(seq, 512));
  EXPECT_FALSE(assume_equal(seq, table.opaque(this, 0)));
  EXPECT_TRUE(known_equal(total - seq, past));
  EXPECT_TRUE(table.guards_hold(std::vector<int64_t>{0, 512, 512}));
  EXPECT_FALSE(table.guards_hold(std::vector<int64_t>{0, 513, 513}));
  EXPECT_FALSE(table.guards_hold(std::vector<int64_t>{1, 2, 4}));
}

TEST_F(DimTest, AWitnessAllowsOnlyWhatHoldsForIt) {
  table.allow_assumptions(std::vector<int64_t>{1, 5, 5});
  EXPECT_FALSE(broadcast(past, seq)->is_known());
  EXPECT_TRUE(known_equal(*broadcast(total, seq), seq));
}

TEST_F(DimTest, RandomExpressionsAgreeWithIntegers) {
  std::mt19937 random(1);
  const auto combine = [](unsigned choice, Dim a, Dim b, int64_t divisor) {
    const Dims results{a + b, a - b, a * min(max(b, -3), 3), floor_div(a, divisor), min(a, b), max(a, b)};
    return results[choice % results.size()];
  };
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<int64_t> sizes{trial % 7, trial % 5, trial};
    std::vector<Dim> symbolic{past, seq, total, 1, -3};
    std::vector<Dim> concrete{sizes[0], sizes[1], sizes[2], 1, -3};
    for (int step = 0; step < 8; ++step) {
      const size_t a = random() % symbolic.size();
      const size_t b = random() % symbolic.size();
      const unsigned choice = random();
      EXPECT_TRUE(!known_less(symbolic[a], symbolic[b]) || known_less(concrete[a], concrete[b]));
      symbolic.push_back(combine(choice, symbolic[a], symbolic[b], 1 + step));
      concrete.push_back(combine(choice, concrete[a], concrete[b], 1 + step));
      if (symbolic.back().is_known()) {
        ASSERT_EQ(symbolic.back().evaluate(sizes), concrete.back().value());
      }
    }
  }
}

}  // namespace
}  // namespace ortolan::impl
