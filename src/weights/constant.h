#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "memory/buffer.h"
#include "tensor/value.h"

namespace ortolan::impl {

class MappedFile;
class WeightCache;

/// Turns a constant into the form that a kernel reads. "Stored" bytes are as in an ONNX file: row-major, perhaps
/// unaligned, with 2-, 4- and 6-bit elements packed.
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

/// An immutable tensor of the model, held in whichever forms its readers have asked for. Safe to use from any thread.
/// Equal constants of all sessions share the memory of those forms.
class Constant {
 public:
  /// Contents up to this many elements are always at hand, for shape rules and rewrites.
  static constexpr int64_t kSmall = 256;

  /// `tensor` is contiguous and owns its elements.
  explicit Constant(Tensor tensor);
  /// Borrows stored bytes, of the right length, until `detach`: from `file` or, if that is null, from the caller.
  Constant(ElementType type, const Shape& shape, std::string_view stored, std::shared_ptr<const MappedFile> file);
  ~Constant();

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }

  /// Null unless the constant is small.
  const Value* small() const { return size_ <= kSmall ? &small_ : nullptr; }
  /// The contents for passing use, which may be a view of the file or a temporary copy.
  Tensor read() const;
  /// The contents in memory that the model's file does not affect, where they stay from now on.
  Tensor keep() const;
  /// The packed form, which is made once for each format.
  std::shared_ptr<const Buffer> pack(const std::shared_ptr<const Packer>& packer) const;

  /// Ends any dependence on borrowed bytes, by copying them unless a packed form can restore them.
  void detach() const;
  /// The forms that are kept, packed or detached from now on lie in this cache's files, if it can take them.
  void use_cache(const std::shared_ptr<WeightCache>& cache) const;

 private:
  struct Forms;

  ElementType type_;
  Shape shape_;
  int64_t size_;
  Value small_;
  std::unique_ptr<Forms> forms_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

/// The length in a file of `count` elements of a type other than string.
int64_t stored_size(ElementType type, int64_t count);

}  // namespace ortolan::impl
