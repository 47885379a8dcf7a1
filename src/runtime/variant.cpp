#include "runtime/variant.h"

#include <algorithm>

#include "base/call_context.h"
#include "base/cancellation.h"
#include "ir/walk.h"
#include "memory/budget.h"
#include "memory/scratch.h"
#include "memory/spare_blocks.h"
#include "parallel/call_threads.h"
#include "passes/infer.h"
#include "passes/pipeline.h"
#include "passes/rewrite.h"
#include "runtime/destinations.h"
#include "runtime/explain.h"
#include "runtime/feeds.h"

namespace ortolan::impl::runtime {
namespace {

constexpr uint64_t kCallsBetweenTrims = 8;
constexpr double kSpareSeconds = 1;

/// A copy of the model's graph with the purpose's inputs and outputs, and the inputs' facts.
std::unique_ptr<ir::Graph> graph_for(const Source& source, const Purpose& purpose, SymbolTable& symbols) {
  const ir::Model& model = source.model;
  std::unique_ptr<ir::Graph> graph = model.graph->clone();
  std::vector<ir::Value*> outputs;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (purpose.computes_output[i]) outputs.push_back(graph->outputs()[i]);
  }
  graph->set_outputs(std::move(outputs));

  if (purpose.may_assume) symbols.allow_assumptions(purpose.witness);
  const std::vector<Fact> facts = declare_inputs(model.inputs, symbols);
  for (size_t i = 0; i < facts.size(); ++i) {
    ir::Value& input = *graph->inputs()[i];
    input.fact = purpose.takes_any_shape[i] ? Fact() : facts[i];
    if (!purpose.takes_input[i])
      graph->replace_uses(input, *graph->add_constant(input.name, model.inputs[i].default_value));
  }
  return graph;
}

/// Passes stop at the first node that Ortolan cannot run. This names the others too, so that one edit can mend all.
[[noreturn]] void fail_for_all_like(const Error& first, const Source& source, const Purpose& purpose) {
  constexpr size_t kMostShown = 10;
  SymbolTable symbols;
  const std::unique_ptr<ir::Graph> graph = graph_for(source, purpose, symbols);
  passes::Compilation compilation(source.providers, source.options.compile, *source.threads, symbols);
  std::vector<std::string> messages = passes::find_unimplemented(*graph, compilation);
  std::erase(messages, first.what());
  messages.insert(messages.begin(), first.what());
  if (const size_t count = messages.size(); count > kMostShown) {
    messages.resize(kMostShown);
    messages.push_back(format("And {} more.", count - kMostShown));
  }
  throw Error(first.code(), join(messages, "\n"), first.cause());
}

std::unique_ptr<ir::Graph> compile(const Source& source, const Purpose& purpose, passes::Compilation& compilation) {
  std::unique_ptr<ir::Graph> graph = graph_for(source, purpose, compilation.symbols());
  if (graph->outputs().size() < source.model.outputs.size()) passes::remove_unused(*graph);
  compilation.main_graph = graph.get();
  try {
    (compilation.options().optimize ? passes::optimize : passes::lower_and_infer)(*graph, compilation);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::NotImplemented) fail_for_all_like(error, source, purpose);
    throw;
  }
  return graph;
}

/// The shape of an output of `size` elements, if the sizes of the inputs decide it.
std::optional<Shape> foreseen_shape(const Fact& fact, std::span<const int64_t> symbols, int64_t size) {
  if (!fact.is_tensor() || !std::ranges::all_of(fact.dims, &Dim::follows_from_inputs)) return std::nullopt;
  Shape shape;
  for (const Dim dim : fact.dims) shape.push_back(dim.evaluate(symbols));
  // A Reshape that is about to fail has facts that mean nothing.
  const bool is_valid =
      std::ranges::all_of(shape, [](int64_t dim) { return dim >= 0; }) && element_count(shape) == size;
  return is_valid ? std::optional(shape) : std::nullopt;
}

/// The memory that the caller has given for a call's outputs so far. All lists are empty if it gives none.
class Destinations {
 public:
  /// `positions` maps the model's outputs to the plan's, of which there are `count`.
  Destinations(const RunOptions& options, std::span<const Value* const> feeds, std::span<const int> wanted,
               std::span<const int> positions, size_t count)
      : options_(&options),
        wanted_(wanted),
        positions_(positions),
        by_caller_(if_any(wanted.size())),
        by_plan_(if_any(count)),
        extents_(if_any(count + feeds.size())) {
    std::ranges::fill(by_plan_, nullptr);
    for (int64_t i = 0; i < extents_.size(); ++i)
      extents_[i] = i < by_plan_.size() ? Extent() : extent_of(feeds[i - by_plan_.size()]);
    for (int i = 0; i < by_caller_.size(); ++i)
      give(i, options.destinations.empty() ? nullptr : options.destinations[i]);
  }

  std::span<const Value* const> by_caller() const { return by_caller_.span(); }
  std::span<const Value* const> by_plan() const { return by_plan_.span(); }
  std::span<const Extent> extents() const { return extents_.span(); }

  void ask_for(int plan_output, ElementType type, const Shape& shape) const {
    for (int i = 0; i < by_caller_.size(); ++i) {
      if (by_caller_[i] == nullptr && positions_[wanted_[i]] == plan_output)
        give(i, (*options_->find_destination)(i, type, shape));
    }
  }

 private:
  int64_t if_any(size_t size) const {
    return options_->destinations.empty() && options_->find_destination == nullptr ? 0 : static_cast<int64_t>(size);
  }

  void give(int output, const Value* memory) const {
    const int position = positions_[wanted_[output]];
    by_caller_[output] = by_plan_[position] = memory;
    extents_[position] = extent_of(memory);
  }

  const RunOptions* options_;
  std::span<const int> wanted_;
  std::span<const int> positions_;
  Scratch<const Value*> by_caller_;
  Scratch<const Value*> by_plan_;
  Scratch<Extent> extents_;
};

}  // namespace

struct Variant::Workspace {
  Workspace(const Plan& plan, int drops) : frame(plan, threads), outputs(plan.outputs.size()), earlier_drops(drops) {}

  CallThreads threads;
  Frame frame;
  std::vector<Value> outputs;
  int earlier_drops;
  uint64_t calls = 0;
};

Variant::Variant(const Source& source, Purpose purpose) : source_(&source), purpose_(std::move(purpose)) {
  const CallThreads threads(*source.threads);
  passes::Compilation compilation(source.providers, source.options.compile, threads, symbols_);
  const std::unique_ptr<ir::Graph> graph = compile(source, purpose_, compilation);
  if (source.cache) for_each_constant(*graph, [&](const Constant& constant) { constant.use_cache(source.cache); });
  plan_ = make_plan(*graph, compilation, *source.seeded);
  for (const ir::Value* output : graph->outputs()) output_facts_.emplace_back(output->fact).value = nullptr;
  int position = 0;
  for (const bool computed : purpose_.computes_output) output_positions_.push_back(computed ? position++ : -1);
  for (size_t i = 0; i < source.model.inputs.size(); ++i) {
    const ConstantPtr& fallback = source.model.inputs[i].default_value;
    defaults_.push_back(fallback && purpose_.takes_input[i] ? fallback->keep() : Value());
  }
}

Variant::~Variant() { drop_frames(); }

void Variant::drop_frames() const {
  ++drops_;
  for (std::atomic<Workspace*>& idle : idle_) delete idle.exchange(nullptr, std::memory_order_acquire);
}

std::string Variant::explain(const Source& source, const Purpose& purpose) {
  SymbolTable symbols;
  std::vector<std::string> refusals;
  passes::Compilation compilation(source.providers, source.options.compile, *source.threads, symbols);
  compilation.refusals = &refusals;
  return runtime::explain(*compile(source, purpose, compilation), compilation);
}

bool Variant::suits(std::span<const Value* const> feeds, std::span<const int> wanted,
                    std::span<const int64_t> symbols) const {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i] != nullptr && !purpose_.takes_input[i]) return false;
    if (belies_scalar(source_->model.inputs[i], feeds[i]) && !purpose_.takes_any_shape[i]) return false;
  }
  const Scratch<bool> is_wanted(std::ssize(plan_.outputs));
  std::ranges::fill(is_wanted, false);
  for (const int output : wanted) {
    if (output_positions_[output] < 0) return false;
    is_wanted[output_positions_[output]] = true;
  }
  return std::ranges::find(is_wanted, false) == is_wanted.end() && symbols_.guards_hold(symbols);
}

std::unique_ptr<Variant::Workspace> Variant::borrow_workspace() const {
  for (std::atomic<Workspace*>& idle : idle_) {
    if (idle.load(std::memory_order_relaxed) == nullptr) continue;
    if (Workspace* workspace = idle.exchange(nullptr, std::memory_order_acquire))
      return std::unique_ptr<Workspace>(workspace);
  }
  return std::make_unique<Workspace>(plan_, drops_);
}

void Variant::return_workspace(std::unique_ptr<Workspace> workspace) const {
  if (workspace->earlier_drops != drops_) return;
  if (workspace->calls % kCallsBetweenTrims == 0) free_spare_blocks(kSpareSeconds);
  // Each exchange parks what is in hand and picks up what was there, until that is nothing.
  for (std::atomic<Workspace*>& idle : idle_) {
    workspace.reset(idle.exchange(workspace.release(), std::memory_order_acq_rel));
    if (!workspace) return;
  }
}

void Variant::run(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
                  std::span<const int64_t> symbols, const RunOptions& options, size_t& bytes) const {
  MemoryBudget budget(MemoryBudget::Work::Call, source_->options.memory_limit);
  const Cancellation cancellation(options.cancelled, options.should_stop);
  const CallScope scope(
      {.cancellation = &cancellation, .budget = &budget, .flushes_denormals = source_->options.flush_denormals});
  // A call that fails takes its workspace with it, and with that whatever it made the buffers grow to.
  std::unique_ptr<Workspace> workspace = borrow_workspace();
  workspace->threads.use(options.threads != nullptr ? *options.threads : *source_->threads);
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i] != nullptr && feeds[i]->is_tensor()) bytes += feeds[i]->tensor().byte_size();
    workspace->frame.set_argument(i, feeds[i] != nullptr ? *feeds[i] : defaults_[i]);
  }
  const Destinations destinations(options, feeds, wanted, output_positions_, plan_.outputs.size());
  const auto ask = [&](const Placement& placement, ElementType type, const Shape& shape) {
    const std::optional<Shape> whole =
        placement.is_reshaped ? foreseen_shape(output_facts_[placement.output], symbols, element_count(shape)) : shape;
    if (whole) destinations.ask_for(placement.output, type, *whole);
  };
  const FunctionRef<void(const Placement&, ElementType, const Shape&)> find_destination(ask);
  Call call{symbols, options, destinations.by_plan(), destinations.extents(), ++workspace->calls, &bytes};
  if (options.find_destination != nullptr) call.find_destination = &find_destination;
  workspace->frame.run(call, workspace->outputs);

  for (size_t i = 0; i < wanted.size(); ++i) results[i] = workspace->outputs[output_positions_[wanted[i]]];
  for (Value& output : workspace->outputs) output.reset();
  deliver(results, destinations.by_caller(), wanted, source_->model.outputs, workspace->threads);
  return_workspace(std::move(workspace));
}

}  // namespace ortolan::impl::runtime
