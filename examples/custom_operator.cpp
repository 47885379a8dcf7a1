// Runs a model that uses com.example's operator Shrink, which moves each number towards zero by its attribute `by`.
// `python custom_operator.py MODEL.onnx` saves such a model.
//
//     ortolan_custom_example MODEL.onnx

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

#include "ortolan/ortolan.h"

namespace {

using ortolan::List;
using ortolan::Node;
using ortolan::Type;
using ortolan::Value;

std::vector<Value> shrink(const Node& node, List<Value> inputs) {
  const auto* const given = node.attribute<float>("by");
  const float by = given != nullptr ? *given : 1;
  const Value result = Value::allocate(ortolan::ElementType::Float32, inputs[0].shape());
  std::ranges::transform(inputs[0].elements<const float>(), result.elements<float>().begin(),
                         [&](float x) { return x - std::clamp(x, -by, by); });
  return {result};
}

std::vector<Type> like_input(const Node& /*node*/, List<Type> inputs) { return {inputs[0]}; }

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: ortolan_custom_example MODEL.onnx\n", stderr);
    return 2;
  }
  const std::array<float, 3> x{-2, 0.25, 3};
  try {
    ortolan::SessionOptions options;
    options.custom_operators.push_back(
        {.domain = "com.example", .name = "Shrink", .compute = shrink, .infer = like_input, .pure = true});
    const auto session = ortolan::Session::from_file(argv[1], options);
    const std::vector<Value> outputs = session.run({{"x", Value::view(x.data(), {3})}});
    for (const float number : outputs[0].elements<float>()) std::printf("%g\n", number);
  } catch (const ortolan::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
