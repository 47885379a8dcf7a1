#include "api/seed.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <random>

#include "ir/walk.h"
#include "provider/execution_provider.h"

namespace ortolan::api {
namespace {

std::atomic<bool> has_default_seed{false};
std::atomic<int64_t> default_seed{0};

/// Their seed is a float. Dropout's is an integer.
constexpr std::array kGenerators = {"Bernoulli",        "Multinomial",   "RandomNormal",
                                    "RandomNormalLike", "RandomUniform", "RandomUniformLike"};

}  // namespace

void set_default_seed(int64_t seed) {
  default_seed = seed;
  has_default_seed = true;
}

void apply_default_seed(const impl::ir::Graph& graph, const impl::ExecutionProvider& custom) {
  if (!has_default_seed) return;
  std::mt19937_64 engine(default_seed);
  // A float holds 24 bits exactly.
  const auto next_seed = [&] { return static_cast<int64_t>(engine() >> 40); };
  for_each_node(graph, [&](impl::ir::Node& node) {
    if (find_attribute(node.op.attributes, "seed") != nullptr || custom.find(node) != nullptr) return;
    if (node.is("Dropout")) {
      node.op.attributes.emplace_back("seed", next_seed());
    } else if (std::ranges::any_of(kGenerators, [&](const char* type) { return node.is(type); })) {
      node.op.attributes.emplace_back("seed", static_cast<float>(next_seed()));
    }
  });
}

}  // namespace ortolan::api
