#pragma once

#include <cstdint>

namespace ortolan::impl {
class ExecutionProvider;
namespace ir {
class Graph;
}
}  // namespace ortolan::impl

namespace ortolan::api {

/// ONNX Runtime's `set_seed`: every session that the process loads from now on repeats its random numbers.
void set_default_seed(std::int64_t seed);

/// If there is a default seed, each random node that has none gets one of its own, unless `custom` takes the node.
void apply_default_seed(const impl::ir::Graph& graph, const impl::ExecutionProvider& custom);

}  // namespace ortolan::api
