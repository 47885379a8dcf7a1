#include "weights/packer.h"

#include "files/mapped_file.h"

namespace ortolan::impl {

void PackInput::evict(int64_t offset, int64_t size) const {
  if (file != nullptr) file->evict({reinterpret_cast<const char*>(stored) + offset, static_cast<size_t>(size)});
}

Buffer pack_stored(const Packer& packer, const ByteRange& stored, Allocator allocator) {
  Buffer packed = packer.pack({reinterpret_cast<const std::byte*>(stored.bytes.data()), allocator, stored.file});
  stored.evict();
  return packed;
}

}  // namespace ortolan::impl
