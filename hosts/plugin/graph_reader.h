#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/model.h"
#include "onnx/messages.h"
#include "ort.h"

namespace ortolan::impl::plugin {

using HostValues = std::vector<const OrtValueInfo*>;

/// What a node or its bodies read, and what it writes, without the optional values that it omits.
HostValues reads_of(Ort ort, const OrtNode* node);
HostValues writes_of(Ort ort, const OrtNode* node);

std::string_view name_of(Ort ort, const OrtValueInfo* value);
bool is_constant(Ort ort, const OrtValueInfo* value);

/// Makes models from the nodes of one of the host's graphs, by spelling them as the messages of an ONNX file.
/// Their constants borrow from the graph, or from the model's external data.
class GraphReader {
 public:
  GraphReader(Ort ort, const OrtGraph* graph);

  /// The model's inputs are those of `inputs` that are not constants.
  ir::Model read(std::span<const OrtNode* const> nodes, const HostValues& inputs, const HostValues& outputs);

 private:
  /// The names of the constants that a graph, or one around it, defines.
  struct Constants {
    std::unordered_set<std::string_view> names;
    const Constants* outer = nullptr;

    bool contain(std::string_view name) const { return names.contains(name) || (outer && outer->contain(name)); }
  };

  onnx::GraphProto read_graph(std::span<const OrtNode* const> nodes, const HostValues& inputs,
                              const HostValues& outputs, const Constants* outer);
  onnx::NodeProto read_node(const OrtNode* node, const Constants& constants);
  void read_bodies(const OrtNode* node, const Constants& constants, onnx::NodeProto& proto);
  ConstantPtr read_constant(const OrtValueInfo* value);
  ConstantPtr map_constant(const OrtValueInfo* value, const OrtExternalInitializerInfo* place);

  Ort ort_;
  onnx::Opsets opsets_;
  onnx::ExternalData external_;
  /// Holds the names by which `external_` knows its files.
  std::set<std::string> locations_;
};

}  // namespace ortolan::impl::plugin
