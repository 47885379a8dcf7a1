#include "weights/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/format.h"

namespace ortolan::impl {

Digest digest_of(const ByteRange& range) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  range.read([&](std::string_view piece) { XXH3_128bits_update(&state, piece.data(), piece.size()); });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

std::string to_string(const Digest& digest) { return format("{:016x}{:016x}", digest.high, digest.low); }

uint64_t sampled_hash(std::string_view bytes, uint64_t seed) {
  constexpr size_t kSamples = 6;
  constexpr size_t kSampleSize = 240;  // The longest that XXH3 takes without deriving a table from the seed.
  uint64_t hash = seed + bytes.size();
  if (bytes.size() <= kSampleSize) return XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  const size_t step = (bytes.size() - kSampleSize) / (kSamples - 1);
  for (size_t i = 0; i < kSamples; ++i) hash = XXH3_64bits_withSeed(bytes.data() + i * step, kSampleSize, hash);
  return hash;
}

}  // namespace ortolan::impl
