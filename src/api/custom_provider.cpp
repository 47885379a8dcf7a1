#include "api/custom_provider.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "api/custom_kernel.h"
#include "ir/walk.h"

namespace ortolan::api {
namespace {

void check(const CustomOperator& op, const impl::Registry& earlier) {
  if (op.name.empty()) {
    impl::invalid_argument("a custom operator of domain '{}' has no name. Give it its nodes' op_type.", op.domain);
  }
  if (!op.compute && !op.instantiate)
    impl::invalid_argument("the custom operator {} has no function. Set its `compute`.", op.name);
  if (op.domain == impl::kFusedDomain) {
    impl::invalid_argument("the custom operator {} is in the domain '{}', which is Ortolan's own. Choose another.",
                           op.name, op.domain);
  }
  if (earlier.find(op.domain, op.name, 1) != nullptr) {
    impl::invalid_argument("the custom operator {} of domain '{}' is given twice. Keep one.", op.name, op.domain);
  }
}

}  // namespace

CustomProvider::CustomProvider(std::vector<CustomOperator> operators) : operators_(std::move(operators)) {
  for (CustomOperator& op : operators_) {
    op.domain = std::string(impl::normal_domain(op.domain));
    check(op, registry_);
    registry_.add(op.domain, op.name, impl::since(INT_MIN), {impl::kAnyInputs}, nullptr, impl::kAnyNumber);
  }
}

void CustomProvider::instantiate(const impl::ir::Graph& graph) {
  for_each_node(graph, [&](impl::ir::Node& node) {
    const CustomOperator* op = find(node.op.domain, node.op.type);
    if (op == nullptr || !op->instantiate) return;
    try {
      instances_.push_back(api::instantiate(*op, node));
    } catch (const Error& error) {
      impl::throw_with_context(error, node.label());
    }
    std::erase_if(node.op.attributes, [](const auto& attribute) { return attribute.name() == kInstanceAttribute; });
    node.op.attributes.emplace_back(kInstanceAttribute, int64_t{std::ssize(instances_) - 1});
  });
}

std::unique_ptr<impl::Kernel> CustomProvider::make_kernel(const impl::OperatorSpec& row, impl::NodeInfo& info) const {
  const CustomOperator& op = *find(row.domain, row.name);
  const impl::ir::Node& node = info.read_whole();
  return make_custom_kernel(op.instantiate ? instances_[*node.attribute<int64_t>(kInstanceAttribute)] : op, node);
}

const CustomOperator* CustomProvider::find(std::string_view domain, std::string_view name) const {
  const auto found = std::ranges::find_if(
      operators_, [&](const CustomOperator& op) { return op.domain == domain && op.name == name; });
  return found != operators_.end() ? &*found : nullptr;
}

}  // namespace ortolan::api
