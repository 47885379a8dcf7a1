#include <algorithm>
#include <array>
#include <numeric>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "cpu/microsoft/block_attributes.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "weights/encoding.h"
#include "weights/packer.h"

namespace ortolan::impl::cpu {
namespace {

enum Input : uint8_t { Data, Indices, Scales, ZeroPoints };

constexpr TypeSet kCodedFloats = kFloat8s | ElementType::Float4E2M1;

/// Keeps two 4-bit elements in a byte, as the file does.
class AsStored final : public Packer {
 public:
  explicit AsStored(int64_t bytes) : bytes_(bytes) {}

  std::string format() const override { return "as stored"; }
  Buffer pack(const PackInput& input) const override {
    Buffer copy(bytes_, input.allocator);
    std::copy_n(input.stored, bytes_, copy.data());
    return copy;
  }
  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override { std::copy_n(packed.data(), bytes_, stored); }

 private:
  int64_t bytes_;
};

/// Codes of 2, 4 or 8 bits in a stream of bytes.
struct Codes {
  const uint8_t* bytes;
  int bits;

  unsigned operator[](int64_t index) const {
    const auto bit = static_cast<uint64_t>(index * bits);
    return bytes[bit / 8] >> (bit % 8) & ((1U << bits) - 1);
  }
};

/// The number that each code of a type stands for.
std::array<float, 256> numbers_of(ElementType type) {
  std::array<uint8_t, 256> codes{};
  std::iota(codes.begin(), codes.end(), uint8_t{0});
  std::array<float, 256> numbers{};
  const Shape shape{int64_t{1} << element_bits(type)};
  compute::convert(Tensor(type, shape, codes.data()), Tensor(ElementType::Float32, shape, numbers.data()),
                   single_thread());
  return numbers;
}

class GatherBlockQuantized final : public Kernel {
 public:
  explicit GatherBlockQuantized(NodeInfo& node)
      : Kernel({.looks_up = true}),
        gather_axis_(node.integer("gather_axis", 0)),
        quantize_axis_(node.integer("quantize_axis", 1)),
        block_size_(node.integer("block_size", 128)),
        bits_(read_bits(node)) {
    if (block_size_ != 0) checked_block_size(block_size_);
  }

  void infer(Inference& op) const override {
    const ElementType type = op.input(Data).type;
    const Dims dims = logical_dims(type, op.input(Data).dims);
    const int axis = normalize_axis(gather_axis_, dims.size());
    const int quantized = normalize_axis(quantize_axis_, dims.size());
    Dims blocks = dims;
    blocks[quantized] = block_size_ == 0 ? Dim(1) : ceil_div(dims[quantized], block_size_);
    for (int i = 0; kCodedFloats.contains(type) && i < std::min(dims.size(), op.input(Scales).rank()); ++i) {
      if (!known_different(op.input(Scales).dim(i), 1)) blocks[i] = op.input(Scales).dim(i);
    }
    op.expect_dims(Scales, blocks);
    if (op.has_input(ZeroPoints)) {
      if (kCodedFloats.contains(type)) invalid_graph("it has zero points, which {} data cannot. Remove them.", type);
      blocks.back() = ceil_div(blocks.back(), per_element(type));
      op.expect_dims(ZeroPoints, blocks);
    }
    op.set_output(0, op.input(Scales).type, dims.slice(0, axis) + op.input(Indices).dims + dims.slice(axis + 1));
  }

  void prepare(Preparation& op) override {
    const Constant* data = op.constant(Data);
    if (data == nullptr || data->size() == 0 || element_bits(data->type()) != 4) return;
    nibbles_ = op.pack(Data, std::make_shared<AsStored>(stored_size(data->type(), data->size())));
  }

  void execute(Execution& op) const override {
    const Table table = table_of(op);
    const int axis = normalize_axis(gather_axis_, table.shape.size());
    const int64_t length = table.shape[axis];
    const int64_t size = element_count(table.shape.slice(axis + 1));
    const Tensor& indices = op.input(Indices);
    const Tensor& y = op.output();
    parallel_for(op.threads(), y.size() / size, 16 * size, [&](int64_t begin, int64_t end) {
      const Scratch<float> slice(size);
      for (int64_t i = begin; i < end; ++i) {
        const int64_t index = indices.integer_at(i % indices.size());
        if (index < -length || index >= length) {
          std::ranges::fill(slice, 0.0F);  // As the operator's definition has it.
        } else {
          table.dequantize(((i / indices.size() * length) + (index < 0 ? index + length : index)) * size, slice.span());
        }
        compute::convert(Tensor(ElementType::Float32, {size}, slice.data()), y.strided({size}, {1}, i * size),
                         single_thread());
      }
    });
  }

 private:
  struct Table {
    Shape shape;
    int quantized_axis;
    int64_t block_size;
    std::array<float, 256> numbers;
    Codes codes;
    const Tensor* scales;
    /// Its bytes are null if all zero points are `usual_zero`.
    Codes zero_codes;
    Strides zero_strides;
    float usual_zero;

    /// Fills `to` with consecutive elements, from number `first` on.
    void dequantize(int64_t first, std::span<float> to) const {
      const int last = shape.size() - 1;
      Progress progress;
      for (int64_t done = 0; done < std::ssize(to);) {
        Shape at = unravel(first + done, shape);
        const int64_t in_block =
            quantized_axis == last ? std::min(block_size - (at[last] % block_size), shape[last] - at[last]) : 1;
        progress.add(in_block + 64);
        at[quantized_axis] /= block_size;
        int64_t scale_at = 0;
        int64_t zero_at = 0;
        for (int i = 0; i <= last; ++i) {
          scale_at += scales->dim(i) == 1 ? 0 : at[i] * scales->stride(i);
          zero_at += at[i] * zero_strides[i];
        }
        const auto scale = static_cast<float>(scales->number_at(scale_at));
        const float zero = zero_codes.bytes != nullptr ? numbers[zero_codes[zero_at]] : usual_zero;
        for (const int64_t end = std::min<int64_t>(done + in_block, std::ssize(to)); done < end; ++done) {
          to[done] = (numbers[codes[first + done]] - zero) * scale;
        }
      }
    }
  };

  /// How many codes one element holds, along the last axis.
  int per_element(ElementType type) const { return type == ElementType::UInt8 ? 8 / bits_ : 1; }

  Dims logical_dims(ElementType type, Dims dims) const {
    if (!dims.empty()) dims.back() = dims.back() * per_element(type);
    return dims;
  }

  Table table_of(const Execution& op) const {
    const Tensor& data = op.input(Data);
    const int bits = 8 / per_element(data.type());
    Shape shape = data.shape();
    shape.back() *= per_element(data.type());
    Shape zero_shape = op.input(Scales).shape();
    zero_shape.back() = round_up(zero_shape.back(), per_element(data.type()));
    const int quantized = normalize_axis(quantize_axis_, shape.size());
    return {.shape = shape,
            .quantized_axis = quantized,
            .block_size = block_size_ != 0 ? block_size_ : shape[quantized],
            .numbers = numbers_of(data.type()),
            .codes = nibbles_ ? Codes{nibbles_->as<uint8_t>(), 4} : Codes{data.data<uint8_t>(), bits},
            .scales = &op.input(Scales),
            .zero_codes = {op.has_input(ZeroPoints) ? op.input(ZeroPoints).data<uint8_t>() : nullptr, bits},
            .zero_strides = contiguous_strides(zero_shape),
            .usual_zero = data.type() == ElementType::UInt8 ? static_cast<float>(1 << (bits - 1)) : 0};
  }

  int64_t gather_axis_;
  int64_t quantize_axis_;
  int64_t block_size_;
  int bits_;
  std::shared_ptr<const Buffer> nibbles_;
};

}  // namespace

void add_gather_block_quantized_operators(Registry& registry) {
  constexpr TypeSet kCodes = kCodedFloats | ElementType::Int4 | ElementType::UInt4 | ElementType::UInt8;
  registry.add(kMicrosoftDomain, "GatherBlockQuantized", since(1),
               {kCodes, kIndices, kFloat32 | kHalfFloats, optional(like(0))}, make<GatherBlockQuantized>);
}

}  // namespace ortolan::impl::cpu
