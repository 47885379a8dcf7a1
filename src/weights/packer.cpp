#include "weights/packer.h"

#include "files/mapped_file.h"
#include "memory/lasting_memory.h"

namespace ortolan::impl {

Buffer pack_stored(const Packer& packer, const ByteRange& stored, Allocator allocator) {
  using Life = WeightAllocations::Life;
  const WeightAllocations weights(allocator == Allocator::Weights ? Life::Lasting : Life::Passing);
  const SinglePass pass(stored);
  Buffer packed = packer.pack(reinterpret_cast<const std::byte*>(stored.bytes.data()));
  stored.evict();
  return packed;
}

}  // namespace ortolan::impl
