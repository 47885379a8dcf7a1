#include "compute/convert/convert.h"

#include <vector>

#include "compute/convert/number.h"
#include "compute/convert/vector.h"
#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

constexpr int64_t kCodes = 65536;

bool same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

/// Every sign and exponent of float32, with mantissas at and around the ties of the 16-bit formats.
std::vector<float> awkward_floats() {
  std::vector<float> numbers;
  for (uint32_t high = 0; high < 512; ++high) {
    for (int bit = 12; bit <= 23; ++bit) {
      for (const uint32_t tie : {1U << bit, 3U << bit, ~0U << bit}) {
        for (const uint32_t near : {tie - 1, tie, tie + 1})
          numbers.push_back(std::bit_cast<float>(high << 23 | (near & 0x7fffff)));
      }
    }
  }
  numbers.push_back(1);  // Not a whole number of vectors.
  return numbers;
}

TEST(Convert, WidensEveryHalfFloat) {
  const Guarded<uint16_t> codes(kCodes + 3);
  for (int64_t i = 0; i < kCodes; ++i) codes[i + 3] = static_cast<uint16_t>(i);
  const Guarded<float> wide(kCodes + 3);
  for (const ElementType type : kHalfFloats.members()) {
    testing::for_each_target([&] {
      (type == ElementType::Float16 ? widen_float16 : widen_bfloat16)(codes.data(), wide.data(), kCodes + 3);
      for (int64_t i = 0; i < kCodes + 3; ++i)
        ASSERT_TRUE(same(wide[i], float_format(type).decode(codes[i]))) << codes[i];
    });
  }
}

TEST(Convert, NarrowsAsTheFormatDescribes) {
  const std::vector<float> numbers = awkward_floats();
  const Guarded<uint16_t> codes(std::ssize(numbers));
  for (const ElementType type : kHalfFloats.members()) {
    const FloatFormat format = float_format(type);
    testing::for_each_target([&] {
      (type == ElementType::Float16 ? narrow_to_float16 : narrow_to_bfloat16)(numbers.data(), codes.data(),
                                                                              std::ssize(numbers));
      for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        ASSERT_TRUE(same(format.decode(codes[i]), format.decode(format.encode(numbers[i], false)))) << numbers[i];
      }
    });
  }
}

TEST(Convert, TruncatesAndSaturates) {
  const std::vector<float> numbers = awkward_floats();
  const Guarded<int32_t> integers(std::ssize(numbers));
  const Guarded<uint8_t> bytes(std::ssize(numbers));
  testing::for_each_target([&] {
    ASSERT_TRUE(try_common_conversion(ElementType::Float32, numbers.data(), ElementType::UInt8, bytes.data(),
                                      std::ssize(numbers)));
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      ASSERT_EQ(bytes[i], convert_number<uint8_t>(numbers[i])) << numbers[i];
    truncate_to_int32(numbers.data(), integers.data(), std::ssize(numbers), INT32_MIN, INT32_MAX);
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      ASSERT_EQ(integers[i], convert_number<int32_t>(numbers[i])) << numbers[i];
  });
}

TEST(Convert, TruncatesAndSaturatesDoubles) {
  const std::vector<float> floats = awkward_floats();
  std::vector<double> numbers(floats.begin(), floats.end());
  numbers.insert(numbers.end(), {2147483646.9, 2147483647.5, -2147483648.5, -2147483649.0, 255.999999999, 1e300});
  const auto expect_as_scalars = [&]<class T>(T /*type*/) {
    const Guarded<T> results(std::ssize(numbers));
    ASSERT_TRUE(try_common_conversion(ElementType::Float64, numbers.data(), kElementType<T>, results.data(),
                                      std::ssize(numbers)));
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
      ASSERT_EQ(results[i], convert_number<T>(numbers[i])) << numbers[i];
  };
  testing::for_each_target([&] {
    expect_as_scalars(uint8_t{});
    expect_as_scalars(int32_t{});
    expect_as_scalars(int64_t{});
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
