#include "compute/convert/convert.h"

#include <array>

#include "compute/convert/number.h"
#include "compute/convert/text.h"
#include "compute/convert/vector.h"
#include "compute/copy/copy.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

// Every number is first widened, exactly, to one of five carrier types, and then narrowed to its target. That takes a
// loop for each source and five for each target, in place of one for each pair.

namespace ortolan::impl::compute {
namespace {

constexpr TypeSet kCarriers = kNativeFloats | kIndices | ElementType::UInt64;
constexpr TypeSet kSmallFloats = kNarrowFloats | ElementType::Float8E8M0;
constexpr TypeSet kSignedBits = TypeSet(ElementType::Int4) | ElementType::Int2;
constexpr TypeSet kSmallIntegers = (kIntegers | kBool) - kCarriers - ElementType::UInt32;

/// The elements that are carried at a time, few enough to stay in the first cache.
constexpr int64_t kBlock = 512;
template <class T>
using Block = std::array<T, kBlock>;

ElementType carrier_of(ElementType type) {
  if (kCarriers.contains(type)) return type;
  if (type == ElementType::UInt32) return ElementType::Int64;
  return kSmallFloats.contains(type) ? ElementType::Float32 : ElementType::Int32;
}

template <class From, class To, class Change>
void map(const From* __restrict from, To* __restrict to, int64_t count, Change change) {
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) to[i] = change(from[i]);
}

template <class From, class To>
void convert_numbers(const From* from, To* to, int64_t count) {
  map(from, to, count, [](From number) { return convert_number<To>(number); });
}

void widen(ElementType type, const void* from, float* to, int64_t count) {
  if (type == ElementType::Float16) return widen_float16(static_cast<const uint16_t*>(from), to, count);
  if (type == ElementType::BFloat16) return widen_bfloat16(static_cast<const uint16_t*>(from), to, count);
  map(static_cast<const uint8_t*>(from), to, count,
      [table = decoding_table(type)](uint8_t code) { return table[code]; });
}

void widen(ElementType type, const void* from, int32_t* to, int64_t count) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  if (type == ElementType::Bool) return map(bytes, to, count, [](uint8_t code) { return std::min<uint8_t>(code, 1); });
  if (kSubByteIntegers.contains(type)) {
    const bool is_signed = kSignedBits.contains(type);
    const int bits = element_bits(type);
    return map(bytes, to, count, [=](uint8_t code) { return decode_integer(code, bits, is_signed); });
  }
  dispatch<kSmallIntegers - kBool>(type, [&]<class T>() { convert_numbers(static_cast<const T*>(from), to, count); });
}

/// Writes elements of a type that is no carrier as those of its carrier.
void widen_to_carrier(ElementType type, const void* from, void* to, int64_t count) {
  switch (carrier_of(type)) {
    case ElementType::Float32: return widen(type, from, static_cast<float*>(to), count);
    case ElementType::Int32: return widen(type, from, static_cast<int32_t*>(to), count);
    default: return convert_numbers(static_cast<const uint32_t*>(from), static_cast<int64_t*>(to), count);
  }
}

/// Rounds toward zero, and sets the last bit if anything was lost. Rounding the result to a narrower format then gives
/// what rounding the number itself would.
template <class T>
float round_to_odd(T number) {
  if constexpr (std::is_same_v<T, double>) {
    const auto nearest = static_cast<float>(number);
    if (nearest == number || std::isnan(number)) return nearest;
    return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(number) ? 1 : 0)) |
                                1);
  } else {
    // An integer with more than 53 bits first has its low bits gathered into one, so that it fits float64.
    constexpr T kLowBits = 0x7ff;
    const bool fits = std::abs(static_cast<double>(number)) < 0x1p53 || (number & kLowBits) == 0;
    return round_to_odd(static_cast<double>(fits ? number : (number & ~kLowBits) | (kLowBits + 1)));
  }
}

template <class T>
void round_all_to_odd(const T* from, float* to, int64_t count) {
  if constexpr (std::is_signed_v<T> && std::is_integral_v<T>) {
    // Most integers are float32 numbers as they stand.
    constexpr std::make_unsigned_t<T> kExact = 1 << 24;
    std::make_unsigned_t<T> spread = 0;
    for (int64_t i = 0; i < count; ++i) spread |= from[i] + kExact;
    if (spread < 2 * kExact)
      return map(from, to, count, [](T n) { return static_cast<float>(static_cast<int32_t>(n)); });
  }
  map(from, to, count, [](T number) { return round_to_odd(number); });
}

void narrow_floats(const float* from, ElementType type, void* to, int64_t count, const ConvertOptions& options) {
  if (type == ElementType::Float16) return narrow_to_float16(from, static_cast<uint16_t*>(to), count);
  if (type == ElementType::BFloat16) return narrow_to_bfloat16(from, static_cast<uint16_t*>(to), count);
  auto* bytes = static_cast<uint8_t*>(to);
  if (type == ElementType::Float8E8M0) {
    map(from, bytes, count,
        [&](float number) { return encode_scale(number, options.scale_rounding, options.saturate); });
  } else {
    map(from, bytes, count, [format = float_format(type), saturate = options.saturate](float number) {
      return static_cast<uint8_t>(format.encode(number, saturate));
    });
  }
}

template <class From, class To>
void narrow_natively(const From* from, To* to, int64_t count) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_same_v<From, float> && std::is_same_v<To, int32_t>) {
    truncate_to_int32(from, to, count, Limits::min(), Limits::max());
  } else if constexpr (std::is_same_v<From, float> && (kSmallIntegers - kBool).contains(kElementType<To>)) {
    Block<int32_t> integers;
    truncate_to_int32(from, integers.data(), count, Limits::min(), Limits::max());
    convert_numbers(integers.data(), to, count);
  } else {
    convert_numbers(from, to, count);
  }
}

template <class Carrier>
void narrow_to_bits(const Carrier* from, ElementType type, uint8_t* to, int64_t count) {
  map(from, to, count, [bits = element_bits(type), is_signed = kSignedBits.contains(type)](Carrier number) {
    const auto integer = convert_number<int64_t>(number);
    const auto code = static_cast<uint8_t>(integer & ((1 << bits) - 1));
    return std::is_integral_v<Carrier> || decode_integer(code, bits, is_signed) == integer ? code : uint8_t{0};
  });
}

/// Writes at most a block of a carrier's elements as those of any numeric type.
template <class Carrier>
void narrow(const Carrier* from, ElementType type, void* to, int64_t count, const ConvertOptions& options) {
  if (kSmallFloats.contains(type)) {
    if constexpr (std::is_same_v<Carrier, float>) {
      narrow_floats(from, type, to, count, options);
    } else {
      Block<float> floats;
      round_all_to_odd(from, floats.data(), count);
      narrow_floats(floats.data(), type, to, count, options);
    }
  } else if (kSubByteIntegers.contains(type)) {
    narrow_to_bits(from, type, static_cast<uint8_t*>(to), count);
  } else {
    dispatch<kNativeNumbers | kBool>(type, [&]<class T>() { narrow_natively(from, static_cast<T*>(to), count); });
  }
}

void convert_range(const Tensor& from, const Tensor& to, int64_t begin, int64_t end, const ConvertOptions& options) {
  const int64_t from_size = element_size(from.type());
  const int64_t to_size = element_size(to.type());
  const std::byte* source = from.data() + begin * from_size;
  std::byte* target = to.mutable_data() + begin * to_size;
  if (try_common_conversion(from.type(), source, to.type(), target, end - begin)) return;
  const ElementType carrier = carrier_of(from.type());
  if (carrier == to.type()) return widen_to_carrier(from.type(), source, target, end - begin);
  dispatch<kCarriers>(carrier, [&]<class Carrier>() {
    Block<Carrier> widened;
    for (int64_t i = begin; i < end; i += kBlock) {
      const int64_t count = std::min(kBlock, end - i);
      if (carrier != from.type()) widen_to_carrier(from.type(), from.data() + i * from_size, widened.data(), count);
      const Carrier* block = carrier == from.type() ? from.data<Carrier>() + i : widened.data();
      narrow(block, to.type(), to.mutable_data() + i * to_size, count, options);
    }
  });
}

void convert_from_text(const Tensor& from, const Tensor& to, const ConvertOptions& options, const Threads& threads) {
  const bool is_native = kNativeNumbers.contains(to.type());
  const Tensor numbers = Tensor::allocate(is_native ? to.type() : ElementType::Float64, from.shape());
  read_numbers(from.is_contiguous() ? from : clone(from, threads), numbers);
  convert(numbers, to, options, threads);
}

void convert_to_text(const Tensor& from, const Tensor& to, const Threads& threads) {
  const Tensor numbers = Tensor::allocate(carrier_of(from.type()), from.shape());
  convert(from, numbers, threads);
  if (to.is_contiguous()) return write_numbers(numbers, to);
  copy(converted(numbers, ElementType::String, threads), to, threads);
}

}  // namespace

void convert(const Tensor& from, const Tensor& to, const ConvertOptions& options, const Threads& threads) {
  if (from.type() == to.type()) return copy(from, to, threads);
  if (kComplex.contains(from.type()) || kComplex.contains(to.type())) {
    fail(ErrorCode::NotImplemented, "ONNX defines no cast from {} to {}. Use real types.", from.type(), to.type());
  }
  if (from.type() == ElementType::String) return convert_from_text(from, to, options, threads);
  if (to.type() == ElementType::String) return convert_to_text(from, to, threads);
  if (!from.is_contiguous()) {
    const Scratch<std::byte> memory(from.byte_size());
    const Tensor contiguous(from.type(), from.shape(), memory.data());
    copy(from, contiguous, threads);
    return convert(contiguous, to, options, threads);
  }
  if (!to.is_contiguous()) {
    const Scratch<std::byte> memory(to.byte_size());
    const Tensor contiguous(to.type(), to.shape(), memory.data());
    convert(from, contiguous, options, threads);
    return copy(contiguous, to, threads);
  }
  parallel_for(threads, to.size(), 1,
               [&](int64_t begin, int64_t end) { convert_range(from, to, begin, end, options); });
}

void convert(const Tensor& from, const Tensor& to, const Threads& threads) { convert(from, to, {}, threads); }

Tensor converted(const Tensor& tensor, ElementType type, const Threads& threads) {
  if (tensor.type() == type) return tensor;
  Tensor result = Tensor::allocate(type, tensor.shape());
  convert(tensor, result, threads);
  return result;
}

}  // namespace ortolan::impl::compute
