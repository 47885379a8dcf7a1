#include "fused_node.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "cpu/cpu_provider.h"
#include "graph_reader.h"
#include "ir/walk.h"
#include "memory/blocks.h"
#include "memory/buffer.h"
#include "memory/scratch.h"
#include "values.h"

namespace ortolan::impl::plugin {
namespace {

ir::Model read_model(Ort ort, const OrtGraph* graph, const OrtNode* node) {
  const auto nodes = ort.list(&OrtApi::Graph_GetNumNodes, &OrtApi::Graph_GetNodes, graph);
  ir::Model model = GraphReader(ort, graph).read(nodes, reads_of(ort, node), writes_of(ort, node));
  // The host takes the sizes of inner values from the model's `value_info`, which edits often leave out of date.
  for (ir::Port& input : model.inputs) {
    if (!input.type.dims) continue;
    for (ir::DeclaredDim& dim : *input.type.dims) dim.probable_size = std::exchange(dim.size, std::nullopt);
  }
  return model;
}

bool has_large_weights(const ir::Model& model) {
  constexpr int64_t kLarge = int64_t{1} << 22;
  int64_t elements = 0;
  for_each_constant(model, [&](const Constant& constant) { elements += constant.size(); });
  return elements >= kLarge;
}

}  // namespace

FusedNode::FusedNode(Ort ort, const OrtGraph* graph, const OrtNode* node, const runtime::SessionOptions& options,
                     Census& census)
    : OrtNodeComputeInfo{}, ort_(ort), census_(&census) {
  files_.load([&] {
    ir::Model model = read_model(ort, graph, node);
    has_large_weights_ = has_large_weights(model);
    session_.emplace(std::move(model), options, cpu::provider());
  });
  std::unordered_map<std::string_view, size_t> positions;
  for (const OrtValueInfo* input : reads_of(ort, node)) positions.emplace(name_of(ort, input), positions.size());
  for (const ir::Port& input : session_->inputs()) input_positions_.push_back(positions.at(input.name));
  all_outputs_.resize(session_->outputs().size());
  std::iota(all_outputs_.begin(), all_outputs_.end(), 0);

  ort_version_supported = kApiVersion;
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    // By now the host has freed its copy of the weights, but `malloc` would keep the pages.
    if (static_cast<FusedNode*>(self)->has_large_weights_) shrink_heap();
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    auto& fused = static_cast<FusedNode&>(*self);
    return fused.ort_.status_of([&] { fused.files_.call([&] { fused.compute(context); }); });
  };
}

void FusedNode::compute(OrtKernelContext* context) {
  const HostThreads threads(ort_, context, *census_);
  // A crew of one costs nothing, and shows if the host has more threads after all.
  if (has_many_jobs_.load(std::memory_order_relaxed) || threads.width() == 1) {
    threads.with_crew([&] { run(context, threads); });
  } else {
    run(context, threads);
  }
  has_many_jobs_.store(threads.job_count() > 1, std::memory_order_relaxed);
}

void FusedNode::run(OrtKernelContext* context, const Threads& threads) const {
  std::vector<Value> values(input_positions_.size() + 2 * all_outputs_.size());
  const std::span inputs = std::span(values).first(input_positions_.size());
  const std::span destinations = std::span(values).subspan(inputs.size(), all_outputs_.size());
  const std::span results = std::span(values).last(all_outputs_.size());
  const Scratch<const Value*> feeds(std::ssize(inputs));
  for (int i = 0; i < feeds.size(); ++i) {
    inputs[i] = view_of(ort_, ort_.get(&OrtApi::KernelContext_GetInput, context, input_positions_[i]));
    feeds[i] = &inputs[i];
  }

  const auto make_output = [&](int output, ElementType type, const Shape& shape) {
    const ir::Port& port = session_->outputs()[output];
    if (type != port.type.element) {
      invalid_graph("Output '{}' has type {}, but ONNX Runtime expects {}. Check the model with onnx.checker.",
                    port.name, type, port.type.element);
    }
    return ort_.get(&OrtApi::KernelContext_GetOutput, context, output, shape.begin(), shape.size());
  };
  // The host makes the outputs for this call, so they count toward its limit.
  MemoryCharge outputs_charge;
  size_t output_bytes = 0;
  const auto ask = [&](int output, ElementType type, const Shape& shape) -> const Value* {
    if (type == ElementType::String) return nullptr;
    outputs_charge.raise_to(output_bytes += checked_multiply(element_count(shape), element_size(type)));
    return &(destinations[output] = view_of(ort_, make_output(output, type, shape)));
  };
  const FunctionRef<const Value*(int, ElementType, const Shape&)> find_destination(ask);
  session_->run(feeds.span(), all_outputs_, results, {.threads = &threads, .find_destination = &find_destination});

  for (const int output : all_outputs_) {
    if (!destinations[output].is_none()) continue;
    const Tensor& result = results[output].tensor();
    copy_to_host(ort_, result, make_output(output, result.type(), result.shape()), threads);
  }
}

}  // namespace ortolan::impl::plugin
