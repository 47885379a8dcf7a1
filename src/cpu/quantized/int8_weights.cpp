#include "cpu/quantized/int8_weights.h"

#include "base/format.h"
#include "compute/matrix/kernel.h"
#include "compute/target.h"
#include "weights/packer.h"

namespace ortolan::impl::cpu {
namespace {

class Int8Packer final : public Packer {
 public:
  explicit Int8Packer(const compute::StoredInt8Matrix& matrix) : matrix_(matrix) {}

  std::string format() const override {
    return impl::format("int8 panels for {}, {}: {} x {} x {} x {} x {}{}", compute::current_target(),
                        kernel_for(matrix_).name, matrix_.count, matrix_.groups, matrix_.taps, matrix_.channels,
                        matrix_.columns, matrix_.transposed ? ", transposed" : "");
  }
  Buffer pack(const PackInput& input) const override { return pack_int8_matrix(matrix_, kernel_for(matrix_), input); }
  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override {
    unpack_int8_matrix(matrix_, kernel_for(matrix_), packed, stored);
  }

 private:
  compute::StoredInt8Matrix matrix_;
};

}  // namespace

void Int8Weights::prepare(Preparation& op, size_t input, const compute::StoredInt8Matrix& matrix) {
  // A type or a shape that is wrong is for the shape rule to report.
  const int64_t size = op.constant(input)->size();
  const bool is_sound = compute::kBytes.contains(matrix.type) && size > 0 && matrix.count * matrix.size() == size;
  if (is_sound) packed_ = op.pack(input, std::make_shared<Int8Packer>(matrix));
}

compute::Int8Matrix Int8Weights::matrix(const compute::StoredInt8Matrix& layout, const std::byte* stored,
                                        Buffer& packed_now) const {
  if (!packed_) packed_now = pack_int8_matrix(layout, kernel_for(layout), stored);
  return {layout, (packed_ ? *packed_ : packed_now).data()};
}

}  // namespace ortolan::impl::cpu
