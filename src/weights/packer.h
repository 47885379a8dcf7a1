#pragma once

#include <string>

#include "memory/buffer.h"

namespace ortolan::impl {

class MappedFile;
struct ByteRange;

/// What a packer is given: the stored bytes (`weights/encoding.h`), and the allocator for its result.
struct PackInput {
  /// A plain pointer converts, for a form that serves one call and is not shared.
  PackInput(const std::byte* bytes, Allocator for_result = Allocator::General, const MappedFile* source = nullptr)
      : stored(bytes), allocator(for_result), file(source) {}

  /// Tells that some stored bytes have been read. If they lie in a file they leave the process's memory, so that a
  /// large weight is never there twice.
  void evict(int64_t offset, int64_t size) const;

  const std::byte* stored;
  Allocator allocator;
  /// Null unless `stored` lies in a mapped file.
  const MappedFile* file;
};

/// Turns a constant into the form that a kernel reads.
class Packer {
 public:
  virtual ~Packer() = default;

  /// Names the packed form completely: packers with the same name give the same bytes for the same constant.
  virtual std::string format() const = 0;
  /// The result holds no pointers, and no bytes of chance, such as the padding of a copied struct: sessions share what
  /// is equal. It comes from `input.allocator`, which gives zeros for every form that is shared.
  virtual Buffer pack(const PackInput& input) const = 0;
  /// Whether `unpack` works, so that the packed form can be the only copy.
  virtual bool is_reversible() const { return false; }
  /// Whether `unpack` gives only nearly what was stored. Any other form is then asked first.
  virtual bool is_lossy() const { return false; }
  virtual void unpack(const Buffer& /*packed*/, std::byte* /*stored*/) const {}
};

/// Packs in one pass over `stored`, which then leaves the process's memory if it lies in a file.
Buffer pack_stored(const Packer& packer, const ByteRange& stored, Allocator allocator);

}  // namespace ortolan::impl
