#include <algorithm>

#include "compute/convert/convert.h"
#include "cpu/quantized/gguf.h"
#include "memory/scratch.h"
#include "provider/registry.h"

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

class DequantizePacked final : public Kernel {
 public:
  explicit DequantizePacked(NodeInfo& node)
      : format_(format_named(node.text("format"))),
        shape_(node.integers("shape")),
        type_(node.element_type("output_dtype", ElementType::Float32)) {
    if (!kFloats.contains(type_)) invalid_graph("output_dtype is {}. It must be one of: {}.", type_, kFloats);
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
    parallel_for(op.threads(), op.output().size() / size, 16 * size, [&](int64_t begin, int64_t end) {
      constexpr int64_t kBlocksAtOnce = 16;
      const Scratch<float> decoded(kBlocksAtOnce * size);
      for (int64_t first = begin; first < end; first += kBlocksAtOnce) {
        const int64_t count = std::min(kBlocksAtOnce, end - first);
        for (int64_t i = 0; i < count; ++i) {
          format_.decode(op.input(0).data<uint8_t>() + (first + i) * format_.bytes, &decoded[i * size]);
        }
        compute::convert(Tensor(ElementType::Float32, {count * size}, decoded.data()),
                         Tensor(type_, {count * size}, op.output().data() + first * size * element_size(type_)),
                         single_thread());
      }
    });
  }

 private:
  gguf::Format format_;
  Shape shape_;
  ElementType type_;
};

}  // namespace

void add_dequantize_packed_operators(Registry& registry) {
  registry.add("DequantizePacked", since(29), {TypeSet(ElementType::UInt8)}, make<DequantizePacked>);
}

}  // namespace ortolan::impl::cpu
