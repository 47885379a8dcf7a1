// Embeds one sentence with a BERT-like model, and prints the start of its first token's vector.
//
//     ortolan_example all-MiniLM-L6-v2.onnx

#include <array>
#include <cstdint>
#include <cstdio>
#include <vector>

#include "ortolan/ortolan.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: ortolan_example MODEL.onnx\n", stderr);
    return 2;
  }
  using ortolan::Value;
  const std::array<std::int64_t, 4> ids{101, 7592, 2088, 102};  // [CLS] hello world [SEP]
  const std::int64_t one = 1;
  const std::int64_t zero = 0;
  try {
    const auto session = ortolan::Session::from_file(argv[1]);
    // With strides of 0, one element stands for a whole tensor.
    const std::vector<Value> outputs = session.run({{"input_ids", Value::view(ids.data(), {1, 4})},
                                                    {"attention_mask", Value::view(&one, {1, 4}, {0, 0})},
                                                    {"token_type_ids", Value::view(&zero, {1, 4}, {0, 0})}});
    for (const float number : outputs[0].elements<float>().first(4)) std::printf("%.6f\n", number);
  } catch (const ortolan::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
