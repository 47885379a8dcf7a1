#pragma once

#include <string>

#include "memory/buffer.h"

namespace ortolan::impl {

struct ByteRange;

/// Turns a constant's stored bytes (`weights/encoding.h`) into the form that a kernel reads.
class Packer {
 public:
  virtual ~Packer() = default;

  /// Names the packed form completely: packers with the same name give the same bytes for the same constant.
  virtual std::string format() const = 0;
  /// The result holds no pointers, and no bytes of chance, such as the padding of a copied struct: sessions share what
  /// is equal. A new `Buffer` starts as zeros here.
  virtual Buffer pack(const std::byte* stored) const = 0;
  /// Whether `unpack` works, so that the packed form can be the only copy.
  virtual bool is_reversible() const { return false; }
  virtual void unpack(const Buffer& /*packed*/, std::byte* /*stored*/) const {}
};

/// Packs in one pass over `stored`, which then leaves the process's memory if it lies in a file.
Buffer pack_stored(const Packer& packer, const ByteRange& stored, Allocator allocator);

}  // namespace ortolan::impl
