#include "cpu/vision/filter_weights.h"

#include <algorithm>

#include "compute/convert/convert.h"
#include "memory/scratch.h"
#include "ops/panel_packer.h"

namespace ortolan::impl::cpu {
namespace {

class FilterPacker final : public Packer {
 public:
  FilterPacker(const Constant& weight, int64_t groups, bool transposed)
      : type_(weight.type()), size_(weight.size()), filter_(weight.shape(), groups, transposed) {}

  std::string format() const override {
    return impl::format("{}filter in {} groups", filter_.transposed ? "transposed " : "", filter_.groups);
  }

  Buffer pack(const PackInput& input) const override {
    const std::byte* stored = input.stored;
    Tensor wide;
    if (type_ != ElementType::Float32) {
      const Tensor aligned = Tensor::allocate(type_, {size_});
      std::copy_n(stored, aligned.byte_size(), aligned.mutable_data());
      wide = compute::converted(aligned, ElementType::Float32, single_thread());
      stored = wide.data();
    }
    Buffer packed(filter_.packed_size() * sizeof(float), input.allocator);
    compute::pack_filter(filter_, stored, packed.as<float>(), single_thread());
    return packed;
  }

  bool is_reversible() const override { return true; }

  void unpack(const Buffer& packed, std::byte* stored) const override {
    const Tensor wide = Tensor::allocate(ElementType::Float32, {size_});
    compute::unpack_filter(filter_, packed.as<float>(), wide.mutable_data());
    const Tensor original = compute::converted(wide, type_, single_thread());
    std::copy_n(original.data(), original.byte_size(), stored);
  }

 private:
  ElementType type_;
  int64_t size_;
  compute::Filter filter_;
};

}  // namespace

void FilterWeights::prepare(Preparation& op, int64_t groups, bool transposed, int64_t integer_bits) {
  const Constant* weight = op.constant(input_);
  if (weight == nullptr || !(kFloat32 | kHalfFloats).contains(weight->type())) return;
  // The shape rule, which refuses these, may not have run yet.
  if (weight->size() == 0 || weight->shape().size() < 3 || weight->shape()[0] % groups != 0) return;
  if (integer_bits != 0) {
    const compute::Filter filter(weight->shape(), groups, transposed);
    const compute::StoredRotatedMatrix matrix{{weight->type(), filter.depth(), filter.outputs, true}, filter.taps};
    const auto packer = std::make_shared<ops::RotatedPacker>(matrix, integer_bits);
    packed_ = op.pack(input_, packer);
    rotated_ = packer->matrix_at(*packed_);
    return;
  }
  packed_ = op.pack(input_, std::make_shared<FilterPacker>(*weight, groups, transposed));
  profile_ = profile_of({weight->shape(), groups, transposed}, packed_->as<float>(), may_transform_);
}

compute::FilterProfile FilterWeights::profile_of(const compute::Filter& filter, const float* packed,
                                                 bool may_transform) const {
  if (!may_transform && !is_dilated_) return {};
  compute::FilterProfile profile = compute::profile_filter(filter, packed);
  if (!may_transform) profile.channel_gains.clear();
  return profile;
}

void FilterWeights::use(const Execution& op, const compute::Filter& filter,
                        FunctionRef<void(const float*, const compute::FilterProfile&)> body,
                        const compute::Window* window) const {
  if (packed_) return body(rotated_ ? nullptr : packed_->as<float>(), profile_);
  const Scratch<float> packed(filter.packed_size());
  compute::pack_filter(filter, op.input(input_).data(), packed.data(), op.threads());
  const bool may_transform = may_transform_ && window != nullptr && compute::suits_winograd(filter, *window);
  body(packed.data(), profile_of(filter, packed.data(), may_transform));
}

}  // namespace ortolan::impl::cpu
