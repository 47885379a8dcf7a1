#include "compute/tuning.h"

#include <gtest/gtest.h>

#include <utility>

namespace ortolan::impl::compute {
namespace {

constexpr int64_t kKb = 1024;

/// The sizes of L1 and L2 that routines count on, in kilobytes.
std::pair<int, int> caches_for(std::vector<CoreKind> kinds) {
  const Tuning tuned = tuning_for({Vendor::Other, std::move(kinds)}, Target::Avx2);
  return {tuned.l1_bytes / kKb, tuned.l2_bytes / kKb};
}

TEST(Tuning, TakesPrivateCachesAsTheyAre) {
  EXPECT_EQ(caches_for({{{32 * kKb}, {256 * kKb}}}), std::pair(32, 256));
  EXPECT_EQ(caches_for({{{48 * kKb}, {2048 * kKb}}}), std::pair(48, 2048));
}

TEST(Tuning, FitsTheSmallestShareOfAHybrid) {
  EXPECT_EQ(caches_for({{{48 * kKb}, {2048 * kKb}}, {{32 * kKb}, {4096 * kKb, 4}}}), std::pair(32, 1024));
}

TEST(Tuning, ReplacesUnknownAndAbsurdSizes) {
  EXPECT_EQ(caches_for({CoreKind{}}), std::pair(32, 512));
  EXPECT_EQ(caches_for({{{64 * kKb}, {4096 * kKb}}}), std::pair(64, 512));
  EXPECT_EQ(caches_for({{{32 * kKb, 64}, {1024 * kKb, 64}}}), std::pair(32, 512));
  EXPECT_EQ(caches_for({{{-1}, {INT64_MAX}}}), std::pair(32, 512));
}

TEST(Tuning, WidensInMoreTilesOnAmdWithWideVectors) {
  const auto tiles = [](Vendor vendor, Target target) {
    return tuning_for({vendor, {CoreKind{}}}, target).most_widening_tiles;
  };
  EXPECT_GT(tiles(Vendor::Amd, Target::Avx2), tiles(Vendor::Other, Target::Avx2));
  EXPECT_GT(tiles(Vendor::Amd, Target::Avx512), tiles(Vendor::Other, Target::Avx512));
  EXPECT_EQ(tiles(Vendor::Amd, Target::Sse4), tiles(Vendor::Other, Target::Sse4));
}

}  // namespace
}  // namespace ortolan::impl::compute
