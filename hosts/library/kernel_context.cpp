// What a custom kernel may ask for while it computes.

#include <algorithm>

#include "kernel.h"
#include "parallel/thread_pool.h"
#include "table.h"

namespace ortolan::library {
namespace {

using Context = OrtKernelContext;

/// Null for one that the node omits.
const OrtValue* get_input(const Context& context, size_t index) {
  return index < context.inputs.size() && !context.inputs[index].held.is_none() ? &context.inputs[index] : nullptr;
}

/// Null for one that the node omits. The first request allocates it.
OrtValue* get_output(Context& context, size_t index, const int64_t* sizes, size_t rank) {
  if (index >= context.outputs.size() || context.info->node->outputs[index].name.empty()) return nullptr;
  const std::span shape = array_of(sizes, rank, "the shape");
  Value& output = context.outputs[index].held;
  if (output.is_none()) {
    const ElementType type = context.info->outputs[index].element;
    check_whole_bytes(type);
    output = allocate_tensor(default_allocator(), type, shape);
  }
  if (!std::ranges::equal(output.shape(), shape)) {
    invalid_argument("output ", index, " was asked for with another shape before. Give it one shape.");
  }
  return &context.outputs[index];
}

/// Nothing is known of an item's cost, so each is taken to be worth a thread.
void parallel_for(const Context& context, void (*function)(void*, size_t), size_t count, size_t /*batches*/,
                  void* state) {
  constexpr int64_t kCost = int64_t{1} << 20;
  if (function == nullptr) return;
  impl::parallel_for(impl::PoolThreads(context.info->surroundings->threads), static_cast<int64_t>(count), kCost,
                     [&](int64_t begin, int64_t end) {
                       for (int64_t i = begin; i < end; ++i) function(state, i);
                     });
}

}  // namespace

void define_kernel_contexts(Table& table) {
  table.define<&OrtApi::KernelContext_GetInputCount>([](const Context& context) { return context.inputs.size(); });
  table.define<&OrtApi::KernelContext_GetOutputCount>([](const Context& context) { return context.outputs.size(); });
  table.define<&OrtApi::KernelContext_GetInput>(get_input);
  table.define<&OrtApi::KernelContext_GetOutput>(get_output);
  table.define<&OrtApi::KernelContext_ParallelFor>(parallel_for);
  table.define<&OrtApi::KernelContext_GetLogger>(
      [](const Context& context) { return &context.info->surroundings->logger; });
  table.define<&OrtApi::KernelContext_GetAllocator>([](const Context&, const OrtMemoryInfo& memory) {
    check_on_cpu(memory);
    return &default_allocator();
  });
  table.define<&OrtApi::KernelContext_GetScratchBuffer>([](const Context&, const OrtMemoryInfo& memory, size_t size) {
    check_on_cpu(memory);
    return allocate_bytes(default_allocator(), size);
  });

  // A CPU has no streams, and no output is there before its kernel asks for it.
  table.define<&OrtApi::KernelContext_GetGPUComputeStream>([](const Context&) { return nullptr; });
  table.define<&LaterApi::KernelContext_GetSyncStream>([](const Context&) { return nullptr; });
  table.define<&LaterApi::KernelContext_GetPreallocatedOutput>([](const Context&, size_t) { return nullptr; });
}

}  // namespace ortolan::library
