#include "base/memory.h"

#include "base/blocks.h"
#include "base/error.h"
#include "base/lasting_memory.h"
#include "base/machine.h"
#include "base/poison.h"
#include "base/spare_blocks.h"

namespace ortolan::impl {
namespace {

[[noreturn]] void fail_allocation(size_t bytes) {
  fail(ErrorCode::OutOfMemory,
       "cannot allocate {} bytes ({:.1f} GB); this process may use {:.1f} GB in all. Feed smaller inputs, or check the "
       "shapes that the model computes.",
       bytes, static_cast<double>(bytes) / 1e9, static_cast<double>(usable_memory()) / 1e9);
}

}  // namespace

void check_allocation(size_t bytes) {
  if (bytes >= kHugePage && bytes > usable_memory()) fail_allocation(bytes);
}

Buffer::Buffer(size_t size) : size_(size) {
  check_allocation(size);
  data_ = allocate_lasting(size);
  if (data_ != nullptr) return;
  const size_t capacity = block_capacity(size);
  block_ = take_spare_block(capacity);
  if (block_ == nullptr) block_ = allocate_block(capacity);
  if (block_ == nullptr) fail_allocation(size);
  data_ = aligned_start(block_, capacity);
  unpoison(data_, size);
}

Buffer::~Buffer() {
  if (block_ != nullptr) {
    poison(data_, size_);
    keep_or_free_block(block_, block_capacity(size_));
  } else if (data_ != nullptr) {
    free_lasting(data_, size_);
  }
}

}  // namespace ortolan::impl
