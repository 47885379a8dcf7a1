#include <array>
#include <chrono>
#include <string>
#include <thread>

#include "api/helpers.h"
#include "api/models.h"

namespace ortolan::testing {
namespace {

using enum ErrorCode;
using Floats = std::vector<float>;

Session gather_session() { return Session::from_bytes(gather_model(), {.threads = 1}); }

constexpr std::array<float, 3> kData{10, 20, 30};
constexpr std::array<int64_t, 2> kAt{2, 0};
Value data() { return Value::view(kData.data(), {3}); }
Value at() { return Value::view(kAt.data(), {2}); }

TEST(ApiSession, DescribesTheModel) {
  const Session session = gather_session();
  const Port& input = session.inputs()[session.input_position("at")];
  EXPECT_EQ(input.type.name, "tensor(int64)");
  EXPECT_EQ(input.type.shape->at(0).name, "k");
  EXPECT_EQ(session.metadata().graph_name, "tiny");
  EXPECT_TRUE(session.warnings().empty());
  EXPECT_NE(session.explain().find("Gather"), std::string::npos);
}

TEST(ApiSession, RunsByNameAndByPosition) {
  const Session session = gather_session();
  EXPECT_EQ(elements_of<float>(session.run({{"at", at()}, {"data", data()}})[0]), (Floats{30, 10}));
  EXPECT_EQ(session.run({{"at", at()}, {"data", data()}}, {"y", "y"}).size(), 2U);

  std::array<Value, 1> results;
  session.run_by_position({Value::view(kData.data() + 2, {3}, {-1}), at()}, {0}, results);
  EXPECT_EQ(elements_of<float>(results[0]), (Floats{10, 30}));
}

TEST(ApiSession, WritesToDestinations) {
  const Session session = gather_session();
  Floats memory(3);
  std::array<Value, 2> destinations{Value::view(memory.data() + 2, {2}, {-2}), Value()};
  const std::vector<Value> results =
      session.run({{"at", at()}, {"data", data()}}, {"y", "y"}, {.destinations = destinations});
  EXPECT_EQ(memory, (Floats{10, 0, 30}));
  EXPECT_EQ(results[0].data(), memory.data() + 2);
  EXPECT_EQ(elements_of<float>(results[1]), (Floats{30, 10}));

  memory = {1, 2, 3};
  session.run_by_position({Value::view(memory.data(), {3}), at()}, {0, 0}, destinations,
                          {.destinations = destinations});
  EXPECT_EQ(memory, (Floats{1, 2, 3}));
  session.run_by_position({data(), at()}, {0, 0}, destinations, {.destinations = destinations});
  EXPECT_EQ(memory, (Floats{10, 2, 30}));
}

TEST(ApiSession, RefusesUnfitDestinations) {
  const Session session = gather_session();
  Floats memory(3);
  const auto refuses = [&](std::string_view text, List<Value> destinations) {
    return fails(InvalidArgument, text,
                 [&] { session.run({{"at", at()}, {"data", data()}}, {}, {.destinations = destinations}); });
  };
  EXPECT_TRUE(refuses("2 destinations", {Value(), Value()}));
  EXPECT_TRUE(refuses("a sequence", {Value::sequence(ElementType::Float32, {})}));
  EXPECT_TRUE(refuses("coincide", {Value::view(memory.data(), {2}, {0})}));
  EXPECT_TRUE(refuses("float[3]", {Value::view(memory.data(), {3})}));
  EXPECT_TRUE(refuses("int32[2]", {Value::view(ElementType::Int32, memory.data(), {2})}));
  EXPECT_EQ(memory, Floats(3));
}

TEST(ApiSession, ProfilesAndCancels) {
  const Session session = gather_session();
  std::atomic<bool> cancelled = false;
  std::vector<ProfileEvent> events;
  const auto run = [&] {
    session.run({{"at", at()}, {"data", data()}}, {}, {.cancelled = &cancelled, .profile = &events});
  };
  run();
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events[0].nodes, std::vector<std::string>{"pick"});
  cancelled = true;
  EXPECT_TRUE(fails(Cancelled, "", run));
}

TEST(ApiSession, AsksTheCallingThreadWhetherToStop) {
  const std::string floats = vector_type(ElementType::Float32, "n");
  const auto dawdle = [](const Node&, List<Value> inputs) {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    return std::vector{inputs[0]};
  };
  const Session session =
      Session::from_bytes(model(node("Dawdle", "x", "t") + node("Neg", "t", "y") + input("x", floats) + output("y")),
                          {.custom_operators = {{.name = "Dawdle", .compute = dawdle}}});
  std::thread::id asked_on;
  const auto should_stop = [&] {
    asked_on = std::this_thread::get_id();
    return true;
  };
  EXPECT_TRUE(fails(Cancelled, "should_stop", [&] { session.run({{"x", data()}}, {}, {.should_stop = should_stop}); }));
  EXPECT_EQ(asked_on, std::this_thread::get_id());
}

TEST(ApiSession, MisuseIsAnError) {
  const Session session = gather_session();
  std::array<Value, 1> results;
  EXPECT_TRUE(fails(NoSuchFile, "absent.onnx", [] { Session::from_file("absent.onnx"); }));
  EXPECT_TRUE(fails(InvalidArgument, "'data', 'at'", [&] { session.run({{"date", data()}}); }));
  EXPECT_TRUE(fails(InvalidArgument, "twice", [&] { session.run({{"at", at()}, {"at", at()}}); }));
  EXPECT_TRUE(fails(InvalidArgument, "'at' has type", [&] { session.run({{"at", data()}, {"data", data()}}); }));
  EXPECT_TRUE(fails(InvalidArgument, "1 feeds", [&] { session.run_by_position({data()}, {0}, results); }));
  EXPECT_TRUE(fails(InvalidArgument, "output 1", [&] { session.run_by_position({data(), at()}, {1}, results); }));
  EXPECT_TRUE(fails(InvalidArgument, "room for 1", [&] { session.run_by_position({data(), at()}, {0, 0}, results); }));
}

}  // namespace
}  // namespace ortolan::testing
