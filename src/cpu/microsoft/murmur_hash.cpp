// MurmurHash3 in its form for x86 and 32 bits, by which scikit-learn hashes features.

#include <bit>
#include <string_view>

#include "base/check_cancelled.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Up to four bytes as a little-endian word, scrambled. No bytes give 0.
uint32_t scrambled_word(std::string_view bytes) {
  uint32_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), sizeof(word));
  return std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
}

uint32_t murmur_hash(std::string_view key, uint32_t seed) {
  uint32_t hash = seed;
  std::string_view rest = key;
  for (; rest.size() >= sizeof(hash); rest.remove_prefix(sizeof(hash))) {
    hash = std::rotl(hash ^ scrambled_word(rest), 13) * 5 + 0xe6546b64U;
  }
  hash ^= scrambled_word(rest) ^ static_cast<uint32_t>(key.size());
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash ^ hash >> 16;
}

class MurmurHash3 final : public Kernel {
 public:
  explicit MurmurHash3(NodeInfo& node)
      : seed_(static_cast<uint32_t>(node.integer("seed", 0))),
        type_(node.integer("positive", 1) == 1 ? ElementType::UInt32 : ElementType::Int32) {}

  void infer(Inference& op) const override { op.set_output(0, type_, op.input(0).dims); }

  void execute(Execution& op) const override {
    const Tensor& keys = op.input(0);
    const int64_t size = element_size(keys.type());
    parallel_for(op.threads(), keys.size(), 4 * size, [&](int64_t begin, int64_t end) {
      Progress progress;
      for (int64_t i = begin; i < end; ++i) {
        const std::string_view key = keys.type() == ElementType::String
                                         ? keys.data<std::string>()[i]
                                         : std::string_view(keys.data<char>() + i * size, size);
        progress.add(std::ssize(key));
        op.output().mutable_data<uint32_t>()[i] = murmur_hash(key, seed_);
      }
    });
  }

 private:
  uint32_t seed_;
  ElementType type_;
};

}  // namespace

void add_murmur_hash_operators(Registry& registry) {
  constexpr TypeSet kKeys = kIndices | ElementType::UInt32 | ElementType::UInt64 | kNativeFloats | kString;
  registry.add(kMicrosoftDomain, "MurmurHash3", since(1), {kKeys}, make<MurmurHash3>).is(Discontinuous | DependsOnType);
}

}  // namespace ortolan::impl::cpu
