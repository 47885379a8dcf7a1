#include "api/survey.h"

#include <set>
#include <unordered_set>
#include <utility>

#include "api/options.h"
#include "api/origin.h"
#include "api/ports.h"
#include "base/call_context.h"
#include "base/fork.h"
#include "cpu/cpu_provider.h"
#include "files/file_watch.h"
#include "ir/walk.h"
#include "memory/budget.h"
#include "onnx/load.h"
#include "runtime/plan.h"
#include "runtime/session.h"
#include "weights/encoding.h"

namespace ortolan::api {
namespace {

namespace ir = impl::ir;

Survey::Weights weights_of(const ir::Model& model) {
  Survey::Weights weights;
  std::unordered_set<const impl::Constant*> counted;
  for_each_constant(model, [&](const impl::Constant& constant) {
    if (!counted.insert(&constant).second) return;
    ++weights.tensors;
    weights.elements += constant.size();
    if (constant.type() != ElementType::String) weights.bytes += impl::stored_size(constant.type(), constant.size());
  });
  return weights;
}

void add_steps(const impl::runtime::Plan& plan, std::vector<Survey::Step>& steps) {
  for (const impl::runtime::Step& step : plan.steps) {
    steps.push_back({step.type, step.origins.size()});
    for (const impl::runtime::Plan& body : step.bodies) add_steps(body, steps);
  }
}

Survey survey_of(ir::Model model, const impl::runtime::SessionOptions& options) {
  Survey survey{.inputs = publish(model.inputs), .outputs = publish(model.outputs), .weights = weights_of(model)};
  std::set<Survey::Operator> unsupported;
  for_each_node(*model.graph, [&](const ir::Node& node) {
    const ir::Operator& op = node.op;
    survey.node_types.push_back(op.type);
    if (impl::cpu::provider().find(node) != nullptr) return;
    unsupported.insert({op.type, std::string(impl::readable_domain(op.domain)), op.opset});
  });
  survey.unsupported.assign(unsupported.begin(), unsupported.end());
  if (!unsupported.empty()) return survey;

  const impl::runtime::Session session(std::move(model), options, impl::cpu::provider());
  add_steps(session.first_plan(), survey.steps);
  return survey;
}

}  // namespace

Survey survey_file(const std::string& path, const SessionOptions& options) {
  const impl::runtime::SessionOptions checked = runtime_options(options);
  const impl::ForkDelay no_fork;
  impl::MemoryBudget budget(impl::MemoryBudget::Work::Loading, checked.memory_limit);
  const impl::CallScope charged(&impl::CallContext::budget, &budget);
  Survey survey;
  impl::FileWatch().load([&] {
    survey = survey_of(impl::onnx::load_file(path, impl::onnx::ValueInfo::Skip, origin_of(options)), checked);
  });
  return survey;
}

}  // namespace ortolan::api
