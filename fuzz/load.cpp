// The loader alone: from bytes to a graph whose constants can be read.

#include "onnx/load.h"

#include "target.h"

namespace ortolan::fuzz {
namespace {

void read_constants(const impl::ir::Graph& graph) {
  for (const impl::ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
    for (const impl::ir::Value* input : node->inputs()) {
      if (input != nullptr && input->constant()) input->constant()->keep();
    }
    for (const impl::ir::Body& body : node->bodies) read_constants(*body.graph);
  }
}

}  // namespace

void test_case(std::string_view bytes) { read_constants(*impl::onnx::load_bytes(bytes).graph->clone()); }

}  // namespace ortolan::fuzz
