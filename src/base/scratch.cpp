#include "base/scratch.h"

#include <algorithm>
#include <vector>

#include "base/memory.h"
#include "base/poison.h"

namespace ortolan::impl {
namespace {

// One block for each depth of nesting, so that growing one never moves another.
struct ScratchStack {
  std::vector<Buffer> blocks;
  size_t depth = 0;
};

thread_local ScratchStack stack;

}  // namespace

void* detail::push_scratch(int64_t bytes) {
  ScratchStack& own = stack;
  if (own.depth == own.blocks.size()) own.blocks.emplace_back(kAlignment);
  Buffer& block = own.blocks[own.depth];
  const auto size = static_cast<size_t>(bytes);
  if (block.size() < size || block.data() == nullptr) {
    const size_t room = std::max(size, block.size() + block.size() / 2);
    block = Buffer();
    block = Buffer(room, size);
  }
  block.reuse(size);
  poison_beyond(block.data(), size, block.size());
  ++own.depth;
  return block.data();
}

void detail::pop_scratch() {
  ScratchStack& own = stack;
  --own.depth;
  poison(own.blocks[own.depth].data(), own.blocks[own.depth].size());
}

void trim_scratch(size_t keep_bytes) {
  for (size_t i = stack.depth; i < stack.blocks.size(); ++i) {
    if (stack.blocks[i].size() > keep_bytes) stack.blocks[i] = Buffer(kAlignment);
  }
}

}  // namespace ortolan::impl
