#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "cpu/cpu_provider.h"
#include "ir/graph.h"
#include "provider/compile_options.h"
#include "support/guarded.h"

namespace ortolan::impl::cpu {
namespace {

/// Offers the past as the memory of the present.
class InPlaceHost final : public Host {
 public:
  explicit InPlaceHost(std::span<const Value> inputs) : Host(single_thread()), inputs_(inputs) {}
  Tensor allocate(size_t output, ElementType type, const Shape& shape) override {
    return output == 0 ? Host::allocate(output, type, shape) : inputs_[output + 2].tensor();
  }

 private:
  std::span<const Value> inputs_;
};

std::array<Value, 3> run(std::span<const Value> inputs, Host& host) {
  ir::Graph graph;
  std::vector<ir::Value*> edges;
  std::vector<const Value*> arguments;
  for (const Value& input : inputs) {
    edges.push_back(graph.add_input("x"));
    arguments.push_back(&input);
  }
  const ir::Operator op{"GroupQueryAttention",
                        {{"num_heads", int64_t{2}}, {"kv_num_heads", int64_t{1}}},
                        std::string(kMicrosoftDomain),
                        1};
  const ir::Node& node = graph.add_node(op, edges, {graph.add_value("y"), graph.add_value("k"), graph.add_value("v")});
  std::array<Value, 3> outputs;
  provider().create(node, {})->run(arguments, std::array{outputs.data(), &outputs[1], &outputs[2]}, host);
  return outputs;
}

TEST(GroupQueryAttention, AppendsInPlaceToAPastThatIsAlsoThePresent) {
  constexpr int64_t kSize = 8;
  constexpr int64_t kCapacity = 9;
  constexpr int32_t kTotal = 6;
  const testing::Guarded<float> token(2 * kSize, 1);
  const testing::Guarded<float> keys(kCapacity * kSize, 2);
  const testing::Guarded<float> values(kCapacity * kSize, 3);
  const auto view = [](const Shape& shape, const float* data) { return Tensor(ElementType::Float32, shape, data); };
  const Value inputs[] = {view({1, 1, 2 * kSize}, token.data()),
                          view({1, 1, kSize}, token.data()),
                          view({1, 1, kSize}, &token[kSize]),
                          view({1, 1, kCapacity, kSize}, keys.data()),
                          view({1, 1, kCapacity, kSize}, values.data()),
                          Tensor::scalar(kTotal - 1),
                          Tensor::scalar(kTotal)};
  const float unused_row = keys[kTotal * kSize];
  Host copying(single_thread());
  InPlaceHost in_place(inputs);
  const std::array<Value, 3> expected = run(inputs, copying);
  const std::array<Value, 3> got = run(inputs, in_place);

  EXPECT_TRUE(std::ranges::equal(got[0].tensor().span<float>(), expected[0].tensor().span<float>()));
  EXPECT_TRUE(std::equal(keys.data(), &keys[kTotal * kSize], expected[1].tensor().data<float>()));
  EXPECT_TRUE(std::equal(values.data(), &values[kTotal * kSize], expected[2].tensor().data<float>()));
  EXPECT_EQ(keys[kTotal * kSize], unused_row);
}

}  // namespace
}  // namespace ortolan::impl::cpu
