#include <array>
#include <stdexcept>

#include "api/helpers.h"
#include "api/models.h"

namespace ortolan::testing {
namespace {

using enum ErrorCode;
using Floats = std::vector<float>;
using Values = std::vector<Value>;

/// y = Neg(Mine(x, step=2))
Session session_with(const std::vector<CustomOperator>& operators) {
  const std::string step = field(5, field(1, "step") + field(3, 2) + field(20, 2));
  return Session::from_bytes(
      model(node("Mine", "x", "t", field(3, "own") + field(7, "test") + step) + node("Neg", "t", "y") +
            input("x", vector_type(ElementType::Float32, "n")) + output("t") + output("y")),
      {.custom_operators = operators});
}

constexpr std::array<float, 4> kData{1, 2, 3, 4};
Values run(const CustomOperator& op) { return session_with({op}).run({{"x", Value::view(kData.data(), {4})}}); }

Values pass_on(const Node& /*node*/, List<Value> inputs) { return {inputs[0]}; }

TEST(CustomOperator, AViewOfAnInputIsCopied) {
  const Values results = run({"test", "Mine", [](const Node& node, List<Value> inputs) -> Values {
                                EXPECT_EQ(node.attribute<float>("step"), nullptr);
                                const int64_t step = *node.attribute<int64_t>("step");
                                return {Value::view(inputs[0].elements<float>().data(), {4 / step}, {step})};
                              }});
  EXPECT_EQ(elements_of<float>(results[0]), (Floats{1, 3}));
  EXPECT_EQ(elements_of<float>(results[1]), (Floats{-1, -3}));
  EXPECT_NE(run({"test", "Mine", pass_on})[0].data(), kData.data());
}

TEST(CustomOperator, ANewResultIsNotCopied) {
  const void* made = nullptr;
  const Values results = run({"test", "Mine", [&](const Node&, List<Value> inputs) {
                                Values outputs{inputs[0].clone()};
                                made = outputs[0].data();
                                return outputs;
                              }});
  EXPECT_EQ(results[0].data(), made);
}

TEST(CustomOperator, ARulePassesDynamicSizesOn) {
  const auto same = [](const Node&, List<Type> inputs) { return std::vector{inputs[0]}; };
  EXPECT_EQ(session_with({{"test", "Mine", pass_on, same}}).outputs()[1].type.shape.value()[0].name, "n");
  const auto scalar = [](const Node&, List<Value>) { return Values{Value::view(kData.data(), {})}; };
  EXPECT_TRUE(fails(OperatorFailed, "gave float[] for output 0, but its shape rule says float[4]",
                    [&] { run({"test", "Mine", scalar, same}); }));
}

TEST(CustomOperator, AnExceptionBecomesTheCause) {
  try {
    run({"test", "Mine", [](const Node&, List<Value>) -> Values { throw std::range_error("too far"); }});
    FAIL();
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "Mine 'own': its function threw: too far");
    EXPECT_THROW(std::rethrow_exception(error.cause()), std::range_error);
  }
  // NOLINTNEXTLINE(bugprone-std-exception-baseclass)
  const auto throw_number = [](const Node&, List<Value>) -> Values { throw 7; };
  EXPECT_TRUE(fails(OperatorFailed, "other than a std::exception", [&] { run({"test", "Mine", throw_number}); }));
  EXPECT_TRUE(fails(InvalidArgument, "Mine 'own': no", [] {
    run({"test", "Mine", [](const Node&, List<Value>) -> Values { throw Error(InvalidArgument, "no"); }});
  }));
}

TEST(CustomOperator, AnInstanceServesOneNode) {
  std::vector<std::string> seen;
  const auto instantiate = [&](const ModelNode& node) -> CustomOperator {
    seen.push_back(node.name + " " + node.outputs[0].name + (node.outputs[0].is_read ? " read" : ""));
    EXPECT_EQ(node.attributes.size(), 1);
    EXPECT_TRUE(node.constants[0].is_none());
    return {.compute = pass_on};
  };
  const Values results = run({.domain = "test", .name = "Mine", .instantiate = instantiate});
  EXPECT_EQ(elements_of<float>(results[1]), (Floats{-1, -2, -3, -4}));
  EXPECT_EQ(seen, std::vector<std::string>{"own t read"});
  EXPECT_TRUE(fails(InvalidArgument, "Mine 'own': its `instantiate` gave an operator with no function", [] {
    session_with(
        {{.domain = "test", .name = "Mine", .instantiate = [](const ModelNode&) { return CustomOperator(); }}});
  }));
}

TEST(CustomOperator, IsCheckedAtLoad) {
  EXPECT_TRUE(fails(InvalidArgument, "has no function", [] { session_with({{"test", "Mine"}}); }));
  EXPECT_TRUE(fails(InvalidArgument, "has no name", [] { session_with({{"test", "", pass_on}}); }));
  EXPECT_TRUE(fails(InvalidGraph, "supply them as custom operators", [] { session_with({{"", "Mine", pass_on}}); }));
}

}  // namespace
}  // namespace ortolan::testing
