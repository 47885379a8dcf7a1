#pragma once

#include <array>
#include <memory>

#include "base/memory.h"
#include "tensor/tensor.h"

namespace ortolan::impl::runtime {

/// The memory for one output of a plan, call after call. A large block is used again once its holder has let go of it,
/// since the system takes far longer to supply new pages than a kernel to fill them.
class OutputMemory {
 public:
  /// A tensor that is the sole owner of its elements, as far as anyone else can tell.
  Tensor allocate(ElementType type, const Shape& shape);

  /// Forgets the blocks, unless one was asked for since the last time.
  void trim();

 private:
  struct Block;

  // Two, because a decoder holds the last call's output while this call writes the next. The older comes first.
  std::array<std::shared_ptr<Block>, 2> blocks_;
  bool was_needed_ = false;
};

/// What to allocate for `bytes`. Room to spare costs no memory until it is touched, and serves the slightly longer
/// inputs that tend to follow.
size_t with_room_to_grow(size_t bytes);

}  // namespace ortolan::impl::runtime
