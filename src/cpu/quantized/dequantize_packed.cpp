// Operators that read weights in the block formats of GGUF.

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "cpu/quantized/gguf.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/half.h"

namespace ortolan::impl::cpu {
namespace {

const gguf::Format& format_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const gguf::Format& format : gguf::formats()) {
    if (format.name == name) return format;
    names.push_back(format.name);
  }
  invalid_graph("format is '{}'. It must be one of: {}.", name, join(names));
}

/// Numbers that are not quantized, as a format with one in each block.
template <class Stored, float (*Widen)(Stored)>
constexpr gguf::Format plain_format(std::string_view name) {
  return {name, 1, sizeof(Stored), [](const uint8_t* block, float* elements) {
            Stored bits = 0;
            std::memcpy(&bits, block, sizeof(bits));
            *elements = Widen(bits);
          }};
}

float float_of_bits(uint32_t bits) { return std::bit_cast<float>(bits); }

/// By GGML's number for it, among those that ONNX Runtime has adopted.
gguf::Format format_numbered(int64_t number) {
  switch (number) {
    case 0: return plain_format<uint32_t, float_of_bits>("float32");
    case 1: return plain_format<uint16_t, float16_to_float>("float16");
    case 2: return format_named("gguf:q4_0");
    case 6: return format_named("gguf:q5_0");
    case 8: return format_named("gguf:q8_0");
    case 13: return format_named("gguf:q5_k");
    case 14: return format_named("gguf:q6_k");
    case 16: return format_named("gguf:iq2_xxs");
    case 17: return format_named("gguf:iq2_xs");
    case 18: return format_named("gguf:iq3_xxs");
    case 20: return format_named("gguf:iq4_nl");
    case 22: return format_named("gguf:iq2_s");
    case 23: return format_named("gguf:iq4_xs");
    case 30: return plain_format<uint16_t, bfloat16_to_float>("bfloat16");
    case 42: return format_named("gguf:q2_0");
    default:
      invalid_graph("packed_type is {}. Give one of: 0, 1, 2, 6, 8, 13, 14, 16, 17, 18, 20, 22, 23, 30, 42.", number);
  }
}

ElementType read_output_type(NodeInfo& node, ElementType fallback) {
  const ElementType type = node.element_type("output_dtype", fallback);
  if (!kFloats.contains(type)) invalid_graph("output_dtype is {}. It must be one of: {}.", type, kFloats);
  return type;
}

/// The work in one element, as `parallel_for` counts.
constexpr int64_t kDecodingCost = 16;

/// Decodes `count` blocks into the contiguous `to`, from its element `first` on.
void decode(const gguf::Format& format, const uint8_t* blocks, int64_t count, const Tensor& to, int64_t first) {
  constexpr int64_t kElementsAtOnce = 2048;
  const int64_t at_once = kElementsAtOnce / format.elements;
  const Scratch<float> decoded(kElementsAtOnce);
  for_each_cancellably(ceil_div(count, at_once), kDecodingCost * kElementsAtOnce, [&](int64_t part) {
    const int64_t done = part * at_once;
    const int64_t now = std::min(at_once, count - done);
    for (int64_t i = 0; i < now; ++i) format.decode(blocks + (done + i) * format.bytes, &decoded[i * format.elements]);
    const Shape shape{now * format.elements};
    compute::convert(Tensor(ElementType::Float32, shape, decoded.data()),
                     to.strided(shape, {1}, first + done * format.elements), single_thread());
  });
}

class DequantizePacked final : public Kernel {
 public:
  explicit DequantizePacked(NodeInfo& node)
      : format_(format_named(node.text("format"))),
        shape_(node.integers("shape")),
        type_(read_output_type(node, ElementType::Float32)) {
    if (shape_.empty() || std::ranges::min(shape_) < 0 || shape_.back() % format_.elements != 0) {
      invalid_graph("shape is {}. Give sizes that are not negative, the last a multiple of {}, the block size of {}.",
                    shape_, format_.elements, format_.name);
    }
  }

  void infer(Inference& op) const override {
    op.expect_dims(0, {checked_multiply(element_count(shape_) / format_.elements, format_.bytes)});
    op.set_output(0, type_, Dims(shape_));
  }

  void execute(Execution& op) const override {
    const int64_t size = format_.elements;
    parallel_for(op.threads(), op.output().size() / size, kDecodingCost * size, [&](int64_t begin, int64_t end) {
      decode(format_, op.input(0).data<uint8_t>() + begin * format_.bytes, end - begin, op.output(), begin * size);
    });
  }

 private:
  gguf::Format format_;
  Shape shape_;
  ElementType type_;
};

class GatherPacked final : public Kernel {
 public:
  explicit GatherPacked(NodeInfo& node)
      : Kernel({.looks_up = true}),
        format_(format_numbered(node.integer("packed_type"))),
        width_(read_at_least(node, "K", 1)),
        type_(read_output_type(node, ElementType::BFloat16)) {
    if (width_ % format_.elements != 0) {
      invalid_graph("K is {}. Give a multiple of {}, the block size of {}.", width_, format_.elements, format_.name);
    }
  }

  void infer(Inference& op) const override {
    op.expect_rank(Table, 2, "[rows, bytes]");
    const Dim rows = op.input(Table).dim(0);
    op.expect_dims(Table, {rows, checked_multiply(width_ / format_.elements, format_.bytes)});
    if (rows.is(0) && known_less(0, op.input(Indices).size())) {
      invalid_argument("'{}' has no rows to look up. Give it at least one.", op.input_name(Table));
    }
    op.set_output(0, type_, op.input(Indices).dims + Dims{width_});
  }

  void execute(Execution& op) const override {
    const Tensor& table = op.input(Table);
    parallel_for(op.threads(), op.input(Indices).size(), kDecodingCost * width_, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = op.input(Indices).integer_at(i);
        const int64_t row = index >= 0 && index < table.dim(0) ? index : 0;  // As the operator's definition has it.
        decode(format_, table.data<uint8_t>() + row * table.dim(1), width_ / format_.elements, op.output(), i * width_);
      }
    });
  }

 private:
  enum Input : uint8_t { Table, Indices };

  gguf::Format format_;
  int64_t width_;
  ElementType type_;
};

}  // namespace

void add_dequantize_packed_operators(Registry& registry) {
  constexpr TypeSet kPacked = ElementType::UInt8;
  registry.add("DequantizePacked", since(29), {kPacked}, make<DequantizePacked>);
  registry.add(kMicrosoftDomain, "GatherPacked", since(1), {kPacked, kIndices}, make<GatherPacked>);
}

}  // namespace ortolan::impl::cpu
