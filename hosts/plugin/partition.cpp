#include "partition.h"

#include <algorithm>
#include <climits>
#include <map>
#include <string>
#include <unordered_map>

#include "base/error.h"
#include "graph_reader.h"
#include "trial.h"
#include "values.h"

namespace ortolan::impl::plugin {
namespace {

struct Candidate;

/// A value that is not a constant.
struct Edge {
  std::string_view name;
  ir::DeclaredType type;
  /// Null for an input of the graph.
  Candidate* producer = nullptr;
  std::vector<Candidate*> readers;
  bool is_graph_output = false;
};

struct Candidate {
  const OrtNode* node = nullptr;
  Verdict verdict;
  std::vector<const Edge*> inputs;
  std::vector<const Edge*> outputs;
  /// The nodes that are taken form a group for each stage.
  int stage = 0;
  /// Whether its group may be unable to infer the ranks of its inputs.
  bool lacks_ranks = false;
  bool depends_on_constants_alone = false;

  bool is_taken() const { return verdict.refusal.empty(); }
  bool is_grouped_with(const Candidate* other) const {
    return other != nullptr && is_taken() && other->is_taken() && stage == other->stage;
  }
};

class Partitioner {
 public:
  Partitioner(Ort ort, const OrtGraph* graph, GraphReader& reader) : ort_(ort) {
    // The host lists them in an order in which they can run.
    const Group nodes = ort.list(&OrtApi::Graph_GetNumNodes, &OrtApi::Graph_GetNodes, graph);
    candidates_.reserve(nodes.size());
    for (const OrtNode* node : nodes) add(node, reader);
    do {
      assign_stages();
      delay_weights();
    } while (refuse_at_borders());
  }

  std::vector<Group> groups(const Log& log) const {
    std::map<int, Group> stages;
    for (const Candidate& each : candidates_) {
      if (each.is_taken()) stages[each.stage].push_back(each.node);
      if (each.is_taken() || is_assigned(each.node)) continue;
      log.write(ORT_LOGGING_LEVEL_INFO, [&] {
        return format("{} '{}' is left to ONNX Runtime: {}", ort_.get(&OrtApi::Node_GetOperatorType, each.node),
                      ort_.get(&OrtApi::Node_GetName, each.node), each.verdict.refusal);
      });
    }
    std::vector<Group> groups;
    groups.reserve(stages.size());
    for (auto& [stage, group] : stages) groups.push_back(std::move(group));
    return groups;
  }

 private:
  bool is_assigned(const OrtNode* node) const {
    const char* provider = ort_.get(&OrtApi::Node_GetEpName, node);
    return provider != nullptr && *provider != '\0';
  }

  void add(const OrtNode* node, GraphReader& reader) {
    Candidate& candidate = candidates_.emplace_back(
        Candidate{node, is_assigned(node) ? Verdict{"it has its provider."} : try_node(ort_, reader, node)});
    for (const OrtValueInfo* value : reads_of(ort_, node)) {
      if (is_constant(ort_, value)) continue;
      Edge& edge = edge_of(value);
      edge.readers.push_back(&candidate);
      candidate.inputs.push_back(&edge);
    }
    for (const OrtValueInfo* value : writes_of(ort_, node)) {
      Edge& edge = edge_of(value);
      edge.producer = &candidate;
      candidate.outputs.push_back(&edge);
    }
  }

  Edge& edge_of(const OrtValueInfo* value) {
    const auto [entry, is_new] = edges_.try_emplace(name_of(ort_, value));
    Edge& edge = entry->second;
    if (!is_new) return edge;
    edge.name = entry->first;
    edge.is_graph_output = ort_.get(&OrtApi::ValueInfo_IsGraphOutput, value);
    try {
      edge.type = declared_type(ort_, value);
    } catch (const Error&) {
      edge.type = {};  // The nodes at both ends have been refused for it.
    }
    return edge;
  }

  /// A node's stage is the most times that a path to it passes from Ortolan to the host. So no path leaves a stage's
  /// group and comes back to it.
  void assign_stages() {
    for (Candidate& each : candidates_) {
      each.stage = 0;
      each.depends_on_constants_alone = each.is_taken();
      for (const Edge* input : each.inputs) {
        const Candidate* before = input->producer;
        each.depends_on_constants_alone &= before != nullptr && before->depends_on_constants_alone;
        if (before == nullptr) continue;
        each.stage = std::max(each.stage, before->stage + (before->is_taken() && !each.is_taken() ? 1 : 0));
      }
    }
  }

  /// What only prepares a weight, such as its DequantizeLinear, joins the first group that needs it, to be fused there.
  void delay_weights() {
    for (auto each = candidates_.rbegin(); each != candidates_.rend(); ++each) {
      if (!each->depends_on_constants_alone) continue;
      int latest = INT_MAX;
      for (const Edge* output : each->outputs) {
        for (const Candidate* reader : output->readers)
          latest = std::min(latest, reader->is_taken() ? reader->stage : reader->stage - 1);
      }
      if (latest != INT_MAX) each->stage = latest;
    }
  }

  /// Leaves to the host the nodes that would not work where the groups now end. Returns whether there were any.
  bool refuse_at_borders() {
    bool refused = false;
    for (Candidate& each : candidates_) {
      if (!each.is_taken()) continue;
      each.lacks_ranks = std::ranges::any_of(each.inputs, [&](const Edge* input) {
        return input->type.kind == ir::DeclaredType::Kind::Tensor && !input->type.dims &&
               (!each.is_grouped_with(input->producer) || input->producer->lacks_ranks);
      });
      if (const Edge* edge = impassable_edge(each)) {
        each.verdict.refusal = format("'{}', of type {}, cannot pass between the two.", edge->name, edge->type);
      } else if (each.lacks_ranks && each.verdict.needs_ranks) {
        each.verdict.refusal = "the rank of an input is not known.";
      }
      refused |= !each.is_taken();
    }
    return refused;
  }

  static const Edge* impassable_edge(const Candidate& candidate) {
    const auto is_inside = [&](const Candidate* other) { return candidate.is_grouped_with(other); };
    for (const Edge* input : candidate.inputs) {
      if (!can_cross(input->type) && !is_inside(input->producer)) return input;
    }
    for (const Edge* output : candidate.outputs) {
      if (!can_cross(output->type) && (output->is_graph_output || !std::ranges::all_of(output->readers, is_inside)))
        return output;
    }
    return nullptr;
  }

  Ort ort_;
  std::vector<Candidate> candidates_;
  std::unordered_map<std::string_view, Edge> edges_;
};

}  // namespace

std::vector<Group> partition(Ort ort, const OrtGraph* graph, const Log& log) {
  GraphReader reader(ort, graph);
  // A body is offered before its node, which could no longer be read once a part of the body is fused.
  const OrtNode* parent = ort.get(&OrtApi::Graph_GetParentNode, graph);
  if (parent != nullptr && try_node(ort, reader, parent).refusal.empty()) return {};
  return Partitioner(ort, graph, reader).groups(log);
}

}  // namespace ortolan::impl::plugin
