#include "cpu/quantized/int8_weights.h"

#include "base/format.h"
#include "compute/target.h"
#include "weights/packer.h"

namespace ortolan::impl::cpu {
namespace {

class Int8Packer final : public Packer {
 public:
  explicit Int8Packer(const compute::StoredInt8Matrix& matrix) : matrix_(matrix) {}

  std::string format() const override {
    return impl::format("int8 panels for {}, {}: {} x {} x {} x {} x {}{}", compute::current_target(),
                        compute::fastest_method(matrix_.depth()).name, matrix_.count, matrix_.groups, matrix_.taps,
                        matrix_.channels, matrix_.columns, matrix_.transposed ? ", transposed" : "");
  }
  Buffer pack(const std::byte* stored) const override { return pack_int8_matrix(matrix_, stored); }
  bool is_reversible() const override { return true; }
  void unpack(const Buffer& packed, std::byte* stored) const override { unpack_int8_matrix(matrix_, packed, stored); }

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

std::shared_ptr<const Buffer> Int8Weights::packed(const compute::StoredInt8Matrix& matrix,
                                                  const std::byte* stored) const {
  return packed_ ? packed_ : std::make_shared<const Buffer>(pack_int8_matrix(matrix, stored));
}

void Int8Weights::multiply(const compute::Int8Product& product, const std::byte* stored, const Threads& threads) const {
  if (packed_) return compute::multiply(product, *packed_, threads);
  compute::multiply(product, pack_int8_matrix(product.matrix, stored), threads);
}

}  // namespace ortolan::impl::cpu
