// Gathers of rows from a constant float32 table that is held only in a packed form.

#include <algorithm>
#include <cstring>

#include "compute/convert/convert.h"
#include "compute/matrix/float/pack.h"
#include "cpu/linear/weights.h"
#include "cpu/movement/indices.h"
#include "memory/scratch.h"
#include "ops/layers.h"
#include "ops/operators.h"
#include "provider/registry.h"
#include "weights/packer.h"

namespace ortolan::impl::cpu {
namespace {

/// Keeps float32 elements in their order, after their type: in 16 bits if that loses nothing.
class NarrowPacker final : public Packer {
 public:
  explicit NarrowPacker(int64_t count) : count_(count) {}

  std::string format() const override { return "narrowed"; }

  Buffer pack(const PackInput& input) const override {
    for (const ElementType type : {ElementType::BFloat16, ElementType::Float16}) {
      if (Buffer packed = pack_as(type, input); packed.size() > 0) return packed;
    }
    return pack_as(ElementType::Float32, input);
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
  Buffer pack_as(ElementType type, const PackInput& input) const {
    constexpr int64_t kPiece = int64_t{1} << 19;
    Buffer packed(kAlignment + (count_ * element_size(type)), input.allocator);
    *packed.as<ElementType>() = type;
    for (int64_t first = 0; first < count_; first += kPiece) {
      const Tensor to = elements(packed, first, std::min(kPiece, count_ - first));
      const auto* from = reinterpret_cast<const float*>(input.stored) + first;
      if (type == ElementType::Float32) {
        std::memcpy(to.mutable_data(), from, to.byte_size());
      } else if (!compute::narrow_exactly(from, to.size(), type, to.mutable_data<uint16_t>())) {
        return {};
      }
      input.evict(first * sizeof(float), to.size() * sizeof(float));
    }
    return packed;
  }

  int64_t count_;
};

class PackedGather : public Kernel {
 public:
  PackedGather() : Kernel({.looks_up = true}) {}

  void infer(Inference& op) const final {
    check_indices(op, 0);
    op.set_output(0, ElementType::Float32, op.input(1).dims + Dims{op.input(0).dim(1)});
  }

  void execute(Execution& op) const final {
    const Tensor& table = op.input(0);
    const int64_t width = table.dim(1);
    const Scratch<int64_t> rows(op.input(1).size());
    resolve_indices(op.input(1), table.dim(0), rows.span());
    parallel_for(op.threads(), rows.size(), row_cost(width), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        read_row(rows[i], op.output().strided({width}, {1}, i * width));
      }
    });
  }

 private:
  /// It needs `prepare`.
  virtual void read_row(int64_t index, const Tensor& to) const = 0;
  virtual int64_t row_cost(int64_t width) const = 0;
};

class NarrowGather final : public PackedGather {
  void prepare(Preparation& op) override {
    packed_ = op.pack(0, std::make_shared<NarrowPacker>(op.constant(0)->size()));
  }

  void read_row(int64_t index, const Tensor& to) const override {
    compute::convert(NarrowPacker::elements(*packed_, index * to.size(), to.size()), to, single_thread());
  }
  int64_t row_cost(int64_t width) const override { return width + 256; }

  std::shared_ptr<const Buffer> packed_;
};

/// In a Linear's panels, the table's rows are columns.
class PanelGather final : public PackedGather {
 public:
  explicit PanelGather(NodeInfo& node) : weights_(true, node.integer(ops::kIntegerBits, 0)) {}

 private:
  void prepare(Preparation& op) override { weights_.prepare(op, 0, 2); }

  void read_row(int64_t index, const Tensor& to) const override { weights_.read_column(index, to); }
  int64_t row_cost(int64_t width) const override { return compute::kPanelColumns * width; }

  Weights weights_;
};

}  // namespace

void add_packed_gather_operators(Registry& registry) {
  registry.add(ops::kNarrowGather, {kFloat32, kIndices}, make<NarrowGather>);
  registry.add(ops::kPanelGather, {kFloat32, kIndices}, make<PanelGather>);
}

}  // namespace ortolan::impl::cpu
