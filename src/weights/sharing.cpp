#include "weights/sharing.h"

#include "weights/digest.h"
#include "weights/intern.h"

namespace ortolan::impl {

Shared<Tensor> share_plain(const ByteRange& contents, FunctionRef<Tensor()> make) {
  bool is_ours = false;
  const auto equals = [&](const Tensor& other) {
    const std::string_view theirs = bytes_of(other);
    is_ours = theirs.data() == contents.bytes.data();
    bool equal = theirs.size() == contents.bytes.size();
    contents.read([&](std::string_view piece) {
      equal = equal && piece == theirs.substr(piece.data() - contents.bytes.data(), piece.size());
    });
    return equal;
  };
  Shared<Tensor> shared{intern<Tensor>(sampled_hash(contents.bytes), equals, [&] {
    is_ours = true;
    return std::make_shared<const Tensor>(make());
  })};
  if (!is_ours) shared.charge.raise_to(contents.bytes.size());
  return shared;
}

Shared<Buffer> share_packed(const Packer& packer, const ByteRange& stored) {
  std::shared_ptr<const Buffer> ours;
  const auto pack_once = [&](Allocator allocator) {
    if (!ours) ours = std::make_shared<const Buffer>(pack_stored(packer, stored, allocator));
    return ours;
  };
  // A form that is packed to be compared is nearly always dropped, and would leave a hole among the weights.
  const auto equals = [&](const Buffer& other) { return bytes_of(*pack_once(Allocator::Zeroed)) == bytes_of(other); };
  Shared<Buffer> shared{intern<Buffer>(sampled_hash(stored.bytes, sampled_hash(packer.format())), equals,
                                       [&] { return pack_once(Allocator::Weights); })};
  if (shared.form == ours) return shared;
  ours.reset();
  shared.charge.raise_to(shared.form->size());
  return shared;
}

}  // namespace ortolan::impl
