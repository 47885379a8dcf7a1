#include <algorithm>
#include <array>
#include <cmath>

#include "api/helpers.h"

namespace ortolan::testing {
namespace {

using enum ElementType;
using enum ErrorCode;
using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

constexpr float kUntouched = -77;
constexpr std::array<float, 6> kData{0, 1, 2, 3, 4, 5};

/// [[0, 3], [1, 4], [2, 5]]
Value transposed() { return Value::view(kData.data(), {3, 2}, {1, 3}); }

Value vector_of(const Integers& items) {
  Value vector = Value::allocate(Int64, {std::ssize(items)});
  std::ranges::copy(items, vector.elements<int64_t>().begin());
  return vector;
}

Operator binary(const char* type, std::vector<Attribute> attributes = {}) {
  return Operator({.type = type, .inputs = {"a", "b"}, .attributes = std::move(attributes)});
}

Operator cast_to(ElementType type) {
  return Operator({.type = "Cast", .inputs = {"x"}, .attributes = {{"to", static_cast<int64_t>(type)}}});
}

/// The result in a caller's buffer, after checking that nothing beside it was written.
template <class T = float>
std::vector<T> run_into(const Operator& op, List<Value> inputs, const Integers& shape) {
  constexpr T kFence = 99;
  const int64_t size = Value::allocate(Bool, shape).size();
  std::vector<T> buffer(size + 2, kFence);
  op.run_into(inputs, {Value::view(buffer.data() + 1, shape)});
  EXPECT_EQ(buffer.front(), kFence);
  EXPECT_EQ(buffer.back(), kFence);
  return {buffer.begin() + 1, buffer.end() - 1};
}

::testing::AssertionResult fails_cleanly(const Operator& op, List<Value> inputs, const Integers& shape,
                                         const char* text, ErrorCode code = InvalidArgument) {
  Floats buffer(64, kUntouched);
  const ::testing::AssertionResult failed =
      fails(code, text, [&] { op.run_into(inputs, {Value::view(buffer.data(), shape)}); });
  return buffer == Floats(64, kUntouched) ? failed : ::testing::AssertionFailure() << "the output was written";
}

TEST(ApiOperator, Gather) {
  const std::array<int32_t, 4> indices{-1, 9, 0, 9};
  const Value stepped = Value::view(indices.data(), {2}, {2});
  EXPECT_EQ(run_into(binary("Gather"), {transposed(), stepped}, {2, 2}), (Floats{2, 5, 0, 3}));
  EXPECT_EQ(run_into(binary("Gather", {{"axis", -1}}), {transposed(), Value::view(indices.data(), {})}, {3}),
            (Floats{3, 4, 5}));
  EXPECT_EQ(run_into(binary("Gather"), {transposed(), vector_of({})}, {0, 2}), Floats{});

  EXPECT_TRUE(fails_cleanly(binary("Gather"), {transposed(), vector_of({0, 1, 3})}, {3, 2}, "index 3"));
  EXPECT_TRUE(fails_cleanly(binary("Gather"), {transposed(), stepped}, {4}, "the result is float[2, 2]"));
  EXPECT_TRUE(fails_cleanly(binary("Gather"), {vector_of({1, 2}), stepped}, {2}, "the result is int64[2]"));
  EXPECT_TRUE(fails_cleanly(binary("Gather"), {Value::view(kData.data(), {}), stepped}, {2}, "axis"));
}

TEST(ApiOperator, Expand) {
  const Value column = Value::view(kData.data() + 4, {3, 1}, {-2, 1});
  EXPECT_EQ(run_into(binary("Expand"), {column, vector_of({2, 1, 2})}, {2, 3, 2}),
            (Floats{4, 4, 2, 2, 0, 0, 4, 4, 2, 2, 0, 0}));
  EXPECT_TRUE(fails_cleanly(binary("Expand"), {transposed(), vector_of({3, 5})}, {3, 5}, "[3, 2]"));
  EXPECT_TRUE(fails_cleanly(binary("Expand"), {column, vector_of({INT64_MAX / 2, 3, 4})}, {3, 4}, ""));
}

TEST(ApiOperator, Add) {
  const Value reversed = Value::view(kData.data() + 2, {2}, {-1});
  EXPECT_EQ(run_into(binary("Add"), {transposed(), reversed}, {3, 2}), (Floats{2, 4, 3, 5, 4, 6}));
  EXPECT_EQ(run_into<int64_t>(binary("Add"), {vector_of({1, 2}), vector_of({10})}, {2}), (Integers{11, 12}));
  EXPECT_TRUE(fails_cleanly(binary("Add"), {transposed(), Value::view(kData.data(), {3})}, {3, 2}, "[3]"));
  EXPECT_TRUE(fails_cleanly(binary("Add"), {reversed, vector_of({1, 2})}, {2}, "float and int64", InvalidGraph));
}

TEST(ApiOperator, Cast) {
  const std::array<float, 8> numbers{300, 0, -5, 0, NAN, 0, 7.9F, 0};
  const Value stepped = Value::view(numbers.data(), {4}, {2});
  EXPECT_EQ(run_into<uint8_t>(cast_to(UInt8), {stepped}, {4}), (std::vector<uint8_t>{255, 0, 0, 7}));
  EXPECT_EQ(run_into<int64_t>(binary("CastLike"), {transposed(), vector_of({})}, {3, 2}), (Integers{0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(fails_cleanly(cast_to(Int32), {stepped}, {4}, "the result is int32[4]"));
  EXPECT_TRUE(fails(InvalidGraph, "'to'", [] { Operator({.type = "Cast", .inputs = {"x"}}); }));

  const std::array<std::string, 2> words{"1.5", "many"};
  EXPECT_TRUE(fails_cleanly(cast_to(Float32), {Value::view(words.data(), {2})}, {2}, "many"));
}

TEST(ApiOperator, Reshape) {
  EXPECT_EQ(run_into(binary("Reshape"), {transposed(), vector_of({2, -1})}, {2, 3}), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(run_into(binary("Reshape"), {transposed(), vector_of({0, 1, 2})}, {3, 1, 2}), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(fails_cleanly(binary("Reshape"), {transposed(), vector_of({4, 2})}, {4, 2}, "[4, 2]"));
  EXPECT_TRUE(fails_cleanly(binary("Reshape"), {vector_of({1, 2}), vector_of({2})}, {2}, "int64[2]"));
}

TEST(ApiOperator, AnOutputMayBeStrided) {
  Floats buffer(6, kUntouched);
  const Value pair = Value::view(kData.data() + 1, {2});
  binary("Add").run_into({pair, pair}, {Value::view(buffer.data() + 4, {2}, {-3})});
  EXPECT_EQ(buffer, (Floats{kUntouched, 4, kUntouched, kUntouched, 2, kUntouched}));
  EXPECT_TRUE(fails(InvalidArgument, "coincide",
                    [&] { binary("Add").run_into({pair, pair}, {Value::view(buffer.data(), {2}, {0})}); }));
}

TEST(ApiOperator, AnOutputMayOverlapAnInput) {
  Floats buffer{1, 2, 3};
  const Value view = Value::view(buffer.data(), {3});
  binary("Gather").run_into({view, vector_of({2, 0, 1})}, {view});
  EXPECT_EQ(buffer, (Floats{3, 1, 2}));
}

TEST(ApiOperator, ABadSecondOutputSparesTheFirst) {
  const Operator split({.type = "Split", .inputs = {"x", ""}, .attributes = {{"num_outputs", 2}}, .output_count = 2});
  Floats buffer(6, kUntouched);
  const Value input = Value::view(kData.data(), {6});
  const auto run = [&](int64_t second_size) {
    split.run_into({input, Value()}, {Value::view(buffer.data() + 3, {3}), Value::view(buffer.data(), {second_size})});
  };
  EXPECT_TRUE(fails(InvalidArgument, "output 1", [&] { run(2); }));
  EXPECT_EQ(buffer, Floats(6, kUntouched));
  run(3);
  EXPECT_EQ(buffer, (Floats{3, 4, 5, 0, 1, 2}));
}

TEST(ApiOperator, RunGivesNewTensors) {
  const Value input = vector_of({1, 2});
  const std::vector<Value> results = Operator({.type = "Identity", .inputs = {"x"}}).run({input});
  EXPECT_EQ(elements_of<int64_t>(results[0]), (Integers{1, 2}));
  EXPECT_NE(results[0].data(), input.data());

  const Operator fill({.type = "ConstantOfShape", .inputs = {"shape"}, .attributes = {{"value", vector_of({7})}}});
  EXPECT_EQ(elements_of<int64_t>(fill.run({input})[0]), (Integers{7, 7}));
}

TEST(ApiOperator, AnEmptyInputNeedsNoAddress) {
  const Operator product({.type = "MatMul", .inputs = {"a", "b"}});
  const Operator sum({.type = "ReduceSum", .inputs = {"x"}});
  const Value row = Value::view(Float16, nullptr, {1, 0});
  for (const Value& result : {product.run({row, Value::view(Float16, nullptr, {0, 1})})[0], sum.run({row})[0]}) {
    EXPECT_EQ(result.type(), Float16);
    EXPECT_EQ(*static_cast<const uint16_t*>(result.data()), 0);
  }
}

TEST(ApiOperator, MisuseIsAnError) {
  EXPECT_TRUE(fails(InvalidGraph, "Gathr", [] { binary("Gathr"); }));
  EXPECT_TRUE(fails(InvalidGraph, "input 1 is missing", [] { Operator({.type = "Gather", .inputs = {"data"}}); }));
  EXPECT_THROW(binary("Gather", {{"axes", 1}}), Error);
  EXPECT_TRUE(fails(InvalidArgument, "1 inputs", [] { binary("Gather").run({transposed()}); }));
  EXPECT_THROW(binary("Gather").run({transposed(), Value()}), Error);
  EXPECT_TRUE(fails(InvalidArgument, "0 outputs", [] { binary("Add").run_into({transposed(), transposed()}, {}); }));
}

TEST(ApiOperator, ListsWhatItSupports) {
  const std::vector<OperatorSupport> all = supported_operators();
  const auto gather = std::ranges::find(all, "Gather", &OperatorSupport::name);
  ASSERT_NE(gather, all.end());
  EXPECT_EQ(gather->inputs[1].types, (std::vector{Int32, Int64}));
  EXPECT_EQ(std::ranges::count(all, "ortolan", &OperatorSupport::domain), 0);
}

}  // namespace
}  // namespace ortolan::testing
