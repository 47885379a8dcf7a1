#include "custom_domain.h"

#include <map>
#include <utility>

#include "custom_node.h"
#include "session_options.h"
#include "table.h"

namespace ortolan::library {
namespace {

bool is_for_cpu(const OrtCustomOp& op) {
  const char* provider = op.GetExecutionProviderType(&op);
  return provider == nullptr || std::string_view(provider) == "CPUExecutionProvider";
}

OrtCustomOpDomain& checked(OrtCustomOpDomain& domain) {
  if (domain.mark == OrtCustomOpDomain::kMark) return domain;
  invalid_argument(
      "the domain is another runtime's. Give each runtime its own copy of the library, or its own process.");
}

}  // namespace

std::vector<CustomOperator> custom_operators(const std::vector<OrtCustomOpDomain>& domains,
                                             const Surroundings& surroundings) {
  std::map<std::pair<std::string, std::string>, Overloads> by_name;
  for (const OrtCustomOpDomain& domain : domains) {
    for (const OrtCustomOp* op : *domain.operators) {
      if (is_for_cpu(*op)) by_name[{domain.name, op->GetName(op)}].push_back(op);
    }
  }
  const auto shared = std::make_shared<const Surroundings>(surroundings);
  std::vector<CustomOperator> operators;
  for (const auto& entry : by_name) {
    const auto instantiate = [overloads = entry.second, shared](const ModelNode& node) {
      return operator_for(node, overloads, shared);
    };
    operators.push_back({.domain = entry.first.first, .name = entry.first.second, .instantiate = instantiate});
  }
  return operators;
}

void define_custom_domains(Table& table) {
  using Domain = OrtCustomOpDomain;
  table.define<&OrtApi::CreateCustomOpDomain>([](std::string_view name) {
    return new Domain{.name = std::string(name), .operators = std::make_shared<std::vector<const OrtCustomOp*>>()};
  });
  table.define<&OrtApi::ReleaseCustomOpDomain>([](Domain* domain) {
    if (domain != nullptr && domain->mark == Domain::kMark) destroy(domain);
  });
  table.define<&OrtApi::CustomOpDomain_Add>(
      [](Domain& domain, const OrtCustomOp& op) { checked(domain).operators->push_back(&op); });
  table.define<&OrtApi::AddCustomOpDomain>(
      [](OrtSessionOptions& options, Domain& domain) { options.custom_domains.push_back(checked(domain)); });
}

}  // namespace ortolan::library
