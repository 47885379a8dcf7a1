#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <vector>

#include "cpu/cpu_provider.h"
#include "runtime/session.h"

namespace {

std::atomic<int64_t> allocations{0};

}  // namespace

// Replaced for the whole test program, which is otherwise none the wiser.
void* operator new(std::size_t size) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (void* memory = std::malloc(size > 0 ? size : 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace ortolan::impl {
namespace {

constexpr int64_t kWidth = 32;

Tensor filled(const Shape& shape, float number) { return Tensor::of(shape, std::vector(element_count(shape), number)); }

/// Self-attention with a mask, a residual and a norm, `layers` times over; then the first row.
ir::Model make_encoder(int layers) {
  ir::Model model{.graph = std::make_unique<ir::Graph>()};
  ir::Graph& graph = *model.graph;
  const auto input = [&](const char* name, std::vector<ir::DeclaredDim> dims) {
    model.inputs.push_back({name, {ir::DeclaredType::Kind::Tensor, ElementType::Float32, std::move(dims)}});
    return graph.add_input(name);
  };
  const auto constant = [&](const Tensor& tensor) {
    return graph.add_constant({}, std::make_shared<Constant>(tensor));
  };
  const auto add = [&](ir::Operator op, const std::vector<ir::Value*>& inputs) {
    return graph.add_node(std::move(op), inputs, {graph.add_value({})}).output();
  };
  ir::Value* x = input("x", {{}, {}, {kWidth}});
  ir::Value* mask = input("mask", {{}, {1}, {}});
  const auto project = [&] { return add({"MatMul"}, {x, constant(filled({kWidth, kWidth}, 0.1F))}); };
  for (int layer = 0; layer < layers; ++layer) {
    ir::Value* keys = add({"Transpose", {{"perm", std::vector<int64_t>{0, 2, 1}}}}, {project()});
    ir::Value* weights = add({"Softmax"}, {add({"Add"}, {add({"MatMul"}, {project(), keys}), mask})});
    ir::Value* sum = add({"Add"}, {add({"Gelu"}, {add({"MatMul"}, {weights, project()})}), x});
    x = add({"LayerNormalization"}, {sum, constant(filled({kWidth}, 2))});
  }
  graph.set_outputs({add({"Gather", {{"axis", int64_t{1}}}}, {x, constant(Tensor::scalar(int64_t{0}))})});
  model.outputs.push_back({"first_row"});
  return model;
}

TEST(Session, ASteadyCallAllocatesOnlyItsOutputEvenForANewShape) {
  const runtime::Session session(make_encoder(4), {.threads = 1}, cpu::provider());
  const auto allocations_in_call = [&](int64_t length) {
    const Value x = filled({2, length, kWidth}, 0.5F);
    const Value mask = filled({2, 1, length}, 0);
    mask.tensor().mutable_data<float>()[1] = -10000;
    const std::vector<const Value*> feeds{&x, &mask};
    const int wanted = 0;
    Value result;
    const int64_t before = allocations;
    session.run(feeds, {&wanted, 1}, {&result, 1});
    return allocations - before;
  };
  EXPECT_GT(allocations_in_call(40), 1);
  EXPECT_EQ(allocations_in_call(40), 1);
  EXPECT_EQ(allocations_in_call(33), 1);
}

}  // namespace
}  // namespace ortolan::impl
