#pragma once

#include <memory>
#include <string_view>

#include "memory/buffer.h"
#include "tensor/value.h"

namespace ortolan::impl {

class MappedFile;
class Packer;
class WeightCache;

/// An immutable tensor of the model, held in whichever forms its readers have asked for. Safe to use from any thread.
/// Equal constants of all sessions share the memory of those forms.
class Constant {
 public:
  /// Contents up to this many elements are always at hand, for shape rules and rewrites.
  static constexpr int64_t kSmall = 256;

  /// `tensor` is contiguous and owns its elements.
  explicit Constant(Tensor tensor);
  /// Borrows stored bytes (`weights/encoding.h`), of the right length, until `detach`: from `file` or, if that is null,
  /// from the caller.
  Constant(ElementType type, const Shape& shape, std::string_view stored, std::shared_ptr<const MappedFile> file);
  ~Constant();

  ElementType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }

  /// Null unless the constant is small.
  const Value* small() const { return size_ <= kSmall ? &small_ : nullptr; }
  /// The contents for brief use, which may be a view of the file or a temporary copy.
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

}  // namespace ortolan::impl
