#include <array>

#include "api/helpers.h"

namespace ortolan::testing {
namespace {

using enum ElementType;
using enum ErrorCode;

TEST(ApiValue, AViewBorrowsAndAnAllocationOwns) {
  const std::array<float, 6> data{};
  const Value view = Value::view(data.data(), {3, 2}, {1, 3});
  EXPECT_EQ(view.data(), data.data());
  EXPECT_EQ(view.type(), Float32);
  EXPECT_FALSE(view.is_contiguous());
  EXPECT_EQ(view.owner(), nullptr);

  Value strings = Value::allocate(String, {2});
  const Value copy = strings;
  strings.elements<std::string>()[1] = "shared";
  strings = {};
  EXPECT_TRUE(strings.is_none());
  EXPECT_EQ(elements_of<std::string>(copy), (std::vector<std::string>{"", "shared"}));
}

TEST(ApiValue, AnOwnerLivesAsLongAsItsViews) {
  auto number = std::make_shared<int32_t>(7);
  const std::weak_ptr<int32_t> watcher = number;
  Value view = Value::view(Int32, number.get(), {}, {}, number);
  number.reset();
  EXPECT_EQ(view.elements<int32_t>()[0], 7);
  view = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(ApiValue, SequencesAndMapsHoldTensors) {
  const Value map = Value::map(Value::allocate(Int64, {2}), Value::allocate(Float32, {2}));
  Value value = Value::sequence(Float32, {map, map});
  EXPECT_EQ(value.items().size(), 2U);
  value = value.items()[1];
  EXPECT_EQ(value.keys().data(), map.keys().data());
  EXPECT_EQ(value.values().type(), Float32);
}

TEST(ApiValue, MisuseIsAnError) {
  const std::array<int64_t, 4> data{};
  const Value vector = Value::view(data.data(), {4});
  const char* const bytes = static_cast<const char*>(vector.data());
  EXPECT_TRUE(fails(InvalidArgument, "-1", [&] { Value::view(data.data(), {-1}); }));
  EXPECT_TRUE(fails(InvalidArgument, "1 strides", [&] { Value::view(data.data(), {2, 2}, {1}); }));
  EXPECT_TRUE(fails(InvalidArgument, "null pointer", [&] { Value::view(Int64, nullptr, {1}); }));
  EXPECT_TRUE(fails(InvalidArgument, "aligned", [&] { Value::view(Int64, bytes + 1, {1}); }));
  EXPECT_TRUE(fails(InvalidArgument, "not an element type", [&] { Value::allocate(Undefined, {1}); }));
  EXPECT_TRUE(fails(InvalidArgument, "int64 is read as float", [&] { vector.elements<float>(); }));
  EXPECT_TRUE(fails(InvalidArgument, "contiguous", [&] { Value::view(data.data(), {2}, {2}).elements<int64_t>(); }));
  EXPECT_TRUE(fails(InvalidArgument, "used as a sequence", [&] { vector.items(); }));
  EXPECT_TRUE(fails(InvalidArgument, "item 0", [&] { Value::sequence(Float32, {vector}); }));
  EXPECT_TRUE(fails(InvalidArgument, "one length", [&] { Value::map(vector, Value::allocate(Float32, {3})); }));
  EXPECT_THROW(Value::view(data.data(), {INT64_MAX, 2}), Error);
  EXPECT_THROW(Value::view(data.data(), {2}, {INT64_MAX / 2}), Error);
}

}  // namespace
}  // namespace ortolan::testing
