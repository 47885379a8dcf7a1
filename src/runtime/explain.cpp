#include "runtime/explain.h"

#include <algorithm>
#include <unordered_set>

#include "ops/program.h"
#include "runtime/plan.h"
#include "weights/encoding.h"

namespace ortolan::impl::runtime {
namespace {

class Printer {
 public:
  explicit Printer(passes::Compilation& compilation) : compilation_(&compilation) {}

  std::string text;

  void print(const ir::Graph& graph, const std::string& indent) {
    const MemoryPlan memory = plan_memory(graph, *compilation_);
    for (const ir::Value* input : graph.inputs()) {
      if (input->is_used()) text += format("{}input {}: {}  # {}\n", indent, name_of(input), input->fact, input->name);
    }
    for (const ir::Node* node = graph.first_node(); node != nullptr; node = node->next()) {
      text += indent + describe(*node, memory) + "\n";
      for (const ir::Body& body : node->bodies) {
        for (size_t i = 0; i < node->captures().size(); ++i)
          names_[body.graph->captures()[i]] = name_of(node->captures()[i]);
        text += format("{}  {}:\n", indent, body.name);
        print(*body.graph, indent + "    ");
      }
    }
    text += format("{}return {}\n", indent, names_of(graph.outputs()));
  }

  /// Of those that have been printed.
  std::string describe_constants() const {
    int64_t elements = 0;
    int64_t bytes = 0;
    for (const Constant* constant : constants_) {
      elements += constant->size();
      if (constant->type() != ElementType::String) bytes += stored_size(constant->type(), constant->size());
    }
    return format("\nConstants: {} tensors, {} elements, {} bytes\n", constants_.size(), elements, bytes);
  }

 private:
  std::string name_of(const ir::Value* value) {
    if (value == nullptr) return "_";
    if (!value->constant()) return names_.try_emplace(value, format("%{}", names_.size())).first->second;
    constants_.insert(value->constant().get());
    if (value->constant()->size() > 4 || !(kNumbers | kBool).contains(value->fact.type)) return to_string(value->fact);
    const Tensor& tensor = value->fact.value->tensor();
    std::vector<std::string> numbers;
    numbers.reserve(tensor.size());
    for (int64_t i = 0; i < tensor.size(); ++i) numbers.push_back(format("{:g}", tensor.number_at(i)));
    return tensor.rank() == 0 ? numbers[0] : "[" + join(numbers) + "]";
  }

  std::string names_of(const std::vector<ir::Value*>& values) {
    std::vector<std::string> names;
    names.reserve(values.size());
    for (const ir::Value* value : values) names.push_back(name_of(value));
    return join(names);
  }

  static std::string describe(const Placement& placement) {
    if (placement.views != Placement::Views::Never) return "view";
    if (placement.buffer == Placement::kFresh) return "new";
    return format("buffer {}{}", placement.buffer, placement.in_place ? ", in place" : "");
  }

  std::string describe(const ir::Node& node, const MemoryPlan& memory) {
    std::string line = names_of(node.outputs());
    line += format(" = {}({})", node.op.type, names_of(node.inputs()));
    for (const ir::Attribute& attribute : node.op.attributes) {
      const bool is_program = node.op.domain == kFusedDomain && (attribute.name() == ops::kProgramAttribute ||
                                                                 attribute.name() == ops::kExpansionProgram);
      line += " " + (is_program ? to_string(ops::read_program(node, attribute.name())) : to_string(attribute));
    }
    for (const ir::Value* output : node.outputs()) {
      if (output != nullptr) line += format(" -> {} ({})", output->fact, describe(memory.placements[output]));
    }
    const std::vector<std::string> origins = origins_of(node);
    return origins.empty() ? line : line + "  # " + join(origins);
  }

  passes::Compilation* compilation_;
  std::unordered_map<const ir::Value*, std::string> names_;
  std::unordered_set<const Constant*> constants_;
};

std::string section(const char* title, std::vector<std::string> lines) {
  std::ranges::sort(lines);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines.empty() ? "" : format("\n{}:\n  {}\n", title, join(lines, "\n  "));
}

}  // namespace

std::string explain(const ir::Graph& graph, passes::Compilation& compilation) {
  Printer printer(compilation);
  printer.print(graph, "");
  return printer.text + printer.describe_constants() + section("Guards", compilation.symbols().describe_guards()) +
         section("Turned down", *compilation.refusals);
}

}  // namespace ortolan::impl::runtime
