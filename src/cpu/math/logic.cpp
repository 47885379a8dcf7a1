#include <algorithm>

#include "cpu/math/elementwise.h"

namespace ortolan::impl::cpu {
namespace {

// Bools are read as bytes, which the compiler vectorises.
constexpr TypeSet kBytes = ElementType::UInt8;

std::unique_ptr<Kernel> make_not(NodeInfo& node) {
  return elementwise(node, {.loops = unary_loops<kBytes>([](uint8_t x) { return x == 0; }),
                            .symbolic = [](Dim x, Dim) { return 1 - x; }});
}

std::unique_ptr<Kernel> make_and(NodeInfo& node) {
  return elementwise(node, {.loops = binary_loops<kBytes>([](uint8_t a, uint8_t b) { return std::min(a, b) != 0; }),
                            .symbolic = [](Dim a, Dim b) { return a.is(0) || b.is(0) ? 0 : min(a, b); }});
}

std::unique_ptr<Kernel> make_or(NodeInfo& node) {
  return elementwise(node, {.loops = binary_loops<kBytes>([](uint8_t a, uint8_t b) { return (a | b) != 0; }),
                            .symbolic = [](Dim a, Dim b) { return a.is(1) || b.is(1) ? 1 : max(a, b); }});
}

std::unique_ptr<Kernel> make_xor(NodeInfo& node) {
  return elementwise(node, {.loops = binary_loops<kBytes>([](uint8_t a, uint8_t b) { return (a == 0) != (b == 0); }),
                            .symbolic = [](Dim a, Dim b) { return max(a, b) - min(a, b); }});
}

template <class Function>
KernelFactory bitwise(Function /*function*/) {
  return [](NodeInfo& node) { return elementwise(node, {.loops = binary_loops<kSignless>(Function())}); };
}

std::unique_ptr<Kernel> make_bitwise_not(NodeInfo& node) {
  return elementwise(node, {.loops = unary_loops<kSignless>([](auto x) { return static_cast<decltype(x)>(~x); })});
}

/// Whether a shift leaves any bit of a `T`. A negative one does not.
template <class T>
bool is_partial(T shift) {
  return wrapping(shift) < 8 * sizeof(T);
}

std::unique_ptr<Kernel> make_bit_shift(NodeInfo& node) {
  const std::string direction = node.text("direction");
  if (direction == "LEFT") {
    const auto left = [](auto x, auto shift) { return is_partial(shift) ? wrapping(x) << shift : 0; };
    return elementwise(node, {.loops = binary_loops<kSignless>(left)});
  }
  if (direction != "RIGHT") invalid_graph("attribute 'direction' is '{}'. It must be one of: LEFT, RIGHT.", direction);
  const auto right = []<class T>(T x, T shift) {
    return static_cast<T>(is_partial(shift) ? x >> shift : -int{is_negative(x)});
  };
  return elementwise(node, {.loops = binary_loops<kIntegers>(right)});
}

}  // namespace

void add_logic_operators(Registry& registry) {
  registry.add("Not", since(1), {kBool}, make_not);
  registry.add("And", since(1), {kBool, kBool}, make_and);
  registry.add("Or", since(1), {kBool, kBool}, make_or);
  registry.add("Xor", since(1), {kBool, kBool}, make_xor);
  registry.add("BitwiseNot", since(18), {kIntegers}, make_bitwise_not);
  registry.add("BitwiseAnd", since(18), {kIntegers, like(0)}, bitwise([](auto a, auto b) { return a & b; }));
  registry.add("BitwiseOr", since(18), {kIntegers, like(0)}, bitwise([](auto a, auto b) { return a | b; }));
  registry.add("BitwiseXor", since(18), {kIntegers, like(0)}, bitwise([](auto a, auto b) { return a ^ b; }));
  registry.add("BitShift", since(11), {kIntegers, like(0)}, make_bit_shift);
}

}  // namespace ortolan::impl::cpu
