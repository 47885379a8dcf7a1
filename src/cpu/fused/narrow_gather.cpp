#include <algorithm>
#include <cstring>

#include "compute/convert/convert.h"
#include "compute/gemm/pack.h"
#include "cpu/movement/indices.h"
#include "memory/mapped_file.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

/// Keeps float32 elements in their order, after their type: in 16 bits if that loses nothing.
class NarrowPacker final : public Packer {
 public:
  explicit NarrowPacker(int64_t count) : count_(count) {}

  std::string format() const override { return "narrowed"; }

  Buffer pack(const std::byte* stored) const override {
    for (const ElementType type : {ElementType::BFloat16, ElementType::Float16}) {
      if (Buffer packed = pack_as(type, stored); packed.size() > 0) return packed;
    }
    return pack_as(ElementType::Float32, stored);
  }

  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override {
    compute::convert(elements(packed, 0, count_), Tensor(ElementType::Float32, {count_}, stored), single_thread());
  }

  static Tensor elements(const Buffer& packed, int64_t first, int64_t count) {
    const ElementType type = *packed.as<ElementType>();
    return {type, {count}, packed.data() + kAlignment + (first * element_size(type))};
  }

 private:
  /// Empty if `type` cannot hold every element.
  Buffer pack_as(ElementType type, const std::byte* stored) const {
    constexpr int64_t kPiece = int64_t{1} << 19;
    Buffer packed(kAlignment + (count_ * element_size(type)));
    *packed.as<ElementType>() = type;
    for (int64_t first = 0; first < count_; first += kPiece) {
      const Tensor to = elements(packed, first, std::min(kPiece, count_ - first));
      const auto* from = reinterpret_cast<const float*>(stored) + first;
      if (type == ElementType::Float32) {
        std::memcpy(to.mutable_data(), from, to.byte_size());
      } else if (!compute::narrow_exactly(from, to.size(), type, to.mutable_data<uint16_t>())) {
        return {};
      }
      SinglePass::leave(from, to.size() * sizeof(float));
    }
    return packed;
  }

  int64_t count_;
};

/// Gathers rows of a constant float32 table that is held in 16 bits. Its size is a multiple of a panel's columns.
class NarrowGather final : public Kernel {
 public:
  NarrowGather() : Kernel({.looks_up = true}) {}

  void infer(Inference& op) const override {
    check_indices(op, 0);
    op.set_output(0, ElementType::Float32, op.input(1).dims + Dims{op.input(0).dim(1)});
  }

  void prepare(Preparation& op) override {
    table_ = op.pack(0, std::make_shared<NarrowPacker>(op.constant(0)->size()));
  }

  void execute(Execution& op) const override {
    if (!table_) internal_error("a NarrowGather's table is not packed");
    const int64_t width = op.input(0).dim(1);
    const Scratch<int64_t> rows(op.input(1).size());
    resolve_indices(op.input(1), op.input(0).dim(0), rows.span());
    parallel_for(op.threads(), rows.size(), width + 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        compute::convert(NarrowPacker::elements(*table_, rows[i] * width, width),
                         Tensor(ElementType::Float32, {width}, op.output().data<float>() + (i * width)),
                         single_thread());
      }
    });
  }

 private:
  std::shared_ptr<const Buffer> table_;
};

}  // namespace

void add_narrow_gather_operators(Registry& registry) {
  registry.add(kFusedDomain, "NarrowGather", since(0), {kFloat32, kIndices}, make<NarrowGather>);
}

}  // namespace ortolan::impl::cpu
