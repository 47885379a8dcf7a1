#include "runtime/session.h"
#include "compute/target.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/call_context.h"
#include "base/fork.h"
#include "base/system.h"
#include "ir/walk.h"
#include "memory/blocks.h"
#include "memory/budget.h"
#include "memory/scratch.h"
#include "memory/spare_blocks.h"
#include "parallel/call_threads.h"
#include "parallel/thread_pool.h"
#include "parallel/turnstile.h"
#include "passes/pipeline.h"
#include "runtime/clash.h"
#include "runtime/feeds.h"
#include "runtime/peak_watch.h"
#include "runtime/scan_outputs.h"
#include "runtime/variant.h"
#include "weights/cache.h"

namespace ortolan::impl::runtime {
namespace {

void assign_nodes(const ir::Graph& graph, const Providers& providers) {
  std::set<std::string> missing;
  for_each_node(graph, [&](ir::Node& node) {
    if (providers.assign(node)) return;
    const ir::Operator& op = node.op;
    missing.insert(format("{} ({} opset {})", op.type, readable_domain(op.domain), op.opset));
  });
  if (missing.empty()) return;
  invalid_graph(
      "The model uses operators that Ortolan does not have: {}. Export it with standard operators of opset 7 to {}, or "
      "supply them as custom operators in the session's options. If ONNX Runtime has them, load Ortolan into that as a "
      "plugin, which runs the rest of the model: in Python, help(ortolan.plugin_path) shows how.",
      join(missing), kNewestOpset);
}

/// Plans tell seeded nodes apart by their `seed` attributes, which the calls of one local function share when loaded.
void separate_seeds(const ir::Graph& graph) {
  for_each_node(graph, [](ir::Node& node) {
    for (ir::Attribute& attribute : node.op.attributes) {
      if (attribute.name() == "seed") attribute = ir::Attribute(attribute.name(), attribute.value());
    }
  });
}

/// Fills in what the model leaves undeclared about an output.
void complete(ir::DeclaredType& type, const Fact& fact) {
  using Kind = ir::DeclaredType::Kind;
  if (!fact.is_tensor() || type.dims || (type.kind != Kind::Unspecified && type.kind != Kind::Tensor)) return;
  type = {Kind::Tensor, fact.type, std::vector<ir::DeclaredDim>()};
  for (const Dim dim : fact.dims) {
    ir::DeclaredDim& declared = type.dims->emplace_back();
    if (dim.is_constant()) {
      declared.size = dim.value();
    } else if (const std::string name = to_string(dim);
               dim.follows_from_inputs() && name.find('[') == std::string::npos) {
      declared.name = name;
    }
  }
}

/// What the process keeps for the calls of all sessions.
void give_back_spare_memory() {
  release_scratch();
  free_spare_blocks(0);
  shrink_heap();
}

}  // namespace

/// The first plan is compiled at load, for the likeliest calls. A call that it does not suit gets another, which is
/// kept for good once a call has succeeded with it, up to a limit. After that, only the most recent are kept, and
/// a new one assumes nothing about sizes, unless many calls have paid for it. Plans share their packed weights.
class Session::State {
 public:
  State(ir::Model model, const SessionOptions& options, const Providers& providers)
      : threads_(options.threads), source_{std::move(model), options, providers, &threads_, &seeded_} {
    assign_nodes(*source_.model.graph, providers);
    separate_seeds(*source_.model.graph);
    symbol_count_ = symbol_count(source_.model.inputs);
    declare_scan_outputs(source_.model, providers, options.compile);
    if (!options.cache_dir.empty()) use_cache(options.cache_dir);
    if (options.compile.optimize) fold_constants();
    adopt(std::make_shared<const Variant>(source_, usual_purpose()));
    for_each_constant(source_.model, [](const Constant& constant) { constant.detach(); });
    for (size_t i = 0; i < source_.model.outputs.size(); ++i)
      complete(source_.model.outputs[i].type, variants_[0]->output_facts()[i]);
  }

  const ir::Model& model() const { return source_.model; }

  std::vector<std::string> warnings() const {
    std::vector<std::string> all = model().warnings;
    if (auto warning = source_.cache ? source_.cache->warning() : std::nullopt) all.push_back(std::move(*warning));
    return all;
  }

  const Plan& first_plan() const { return variants_[0]->plan(); }

  std::string explain() const { return Variant::explain(source_, usual_purpose()); }

  void run(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
           const RunOptions& options) {
    // Far more calls than cores would only push each other's memory out of the caches. Those that need little together
    // do not queue.
    const Turnstile::Pass pass(peaks_.is_high() ? &turnstile_ : nullptr);
    const BusyCaller busy;
    const Scratch<int64_t> symbols(symbol_count_);
    int64_t* next_symbol = symbols.data();
    for (size_t i = 0; i < feeds.size(); ++i) check_feed(model().inputs[i], feeds[i], next_symbol);
    if (const auto* variant = find_variant(feeds, wanted, symbols.span())) {
      run_with(**variant, feeds, wanted, results, symbols.span(), options);
    } else {
      run_on_trial(feeds, wanted, results, symbols.span(), options);
    }
    if (!peaks_.take_passed_peak()) return;
    for (int i = 0; i < variant_count_; ++i) variants_[i]->drop_frames();
    drop_frames_on_trial();
    give_back_spare_memory();
  }

  bool holds_much_for_calls() const { return peaks_.is_high(); }

 private:
  static constexpr int kMaxVariants = 8;
  static constexpr size_t kMaxOnTrial = 16;
  static constexpr int64_t kCallsPerPlan = 32;

  void run_with(const Variant& variant, std::span<const Value* const> feeds, std::span<const int> wanted,
                std::span<Value> results, std::span<const int64_t> symbols, const RunOptions& options) {
    try {
      PeakWatch::Visit visit(peaks_);
      variant.run(feeds, wanted, results, symbols, options, visit.bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidArgument) throw;
      const Error plain = in_the_models_terms(error, feeds, wanted);
      // What the first plan assumed is what the model was made for, such as a length that fits its position table.
      std::vector<std::string> broken = variants_[0]->symbols().describe_guards(symbols);
      if (broken.empty()) throw Error(plain);
      broken.resize(std::min<size_t>(broken.size(), 3));
      invalid_argument("{} The likely cause: this model expects {}.", plain.what(), join(broken, " and "));
    }
  }

  Error in_the_models_terms(const Error& error, std::span<const Value* const> feeds, std::span<const int> wanted) {
    if (!source_.options.compile.optimize || error.cause()) return error;
    const std::scoped_lock lock(compiling_);
    const ForkDelay no_fork;
    return find_clash(source_, feeds, wanted).value_or(error);
  }

  void run_on_trial(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
                    std::span<const int64_t> symbols, const RunOptions& options) {
    std::shared_ptr<const Variant> variant = compile_for(feeds, wanted, symbols);
    const auto end_trial = [&](bool passed) {
      const std::scoped_lock lock(compiling_);
      const ForkDelay no_fork;
      if (passed && variant_count_ < kMaxVariants && std::erase(on_trial_, variant) > 0) adopt(variant);
      variant.reset();
    };
    try {
      run_with(*variant, feeds, wanted, results, symbols, options);
    } catch (...) {
      end_trial(false);
      throw;
    }
    end_trial(true);
  }

  void drop_frames_on_trial() {
    const std::scoped_lock lock(compiling_);
    for (const auto& variant : on_trial_) variant->drop_frames();
  }

  void use_cache(const std::string& folder) {
    source_.cache = std::make_shared<WeightCache>(folder, to_string(compute::current_target()));
    for_each_constant(source_.model, [&](const Constant& constant) { constant.use_cache(source_.cache); });
  }

  void fold_constants() {
    SymbolTable no_symbols;
    const CallThreads threads(threads_);
    passes::Compilation compilation(source_.providers, source_.options.compile, threads, no_symbols);
    passes::fold_constants(*source_.model.graph, compilation);
    source_.model.graph->release_unused();
  }

  Purpose usual_purpose() const {
    Purpose purpose{.computes_output = std::vector(model().outputs.size(), true),
                    .takes_any_shape = std::vector(model().inputs.size(), false),
                    .may_assume = source_.options.compile.optimize};
    for (const ir::Port& input : model().inputs) purpose.takes_input.push_back(!input.default_value);
    return purpose;
  }

  void adopt(std::shared_ptr<const Variant> variant) {
    const int index = variant_count_.load(std::memory_order_relaxed);
    variants_[index] = std::move(variant);
    variant_count_.store(index + 1, std::memory_order_release);
  }

  const std::shared_ptr<const Variant>* find_variant(std::span<const Value* const> feeds, std::span<const int> wanted,
                                                     std::span<const int64_t> symbols) const {
    const int count = variant_count_.load(std::memory_order_acquire);
    for (int i = 0; i < count; ++i) {
      if (variants_[i]->suits(feeds, wanted, symbols)) return &variants_[i];
    }
    return nullptr;
  }

  std::shared_ptr<const Variant> compile_for(std::span<const Value* const> feeds, std::span<const int> wanted,
                                             std::span<const int64_t> symbols) {
    const std::scoped_lock lock(compiling_);
    const ForkDelay no_fork;
    if (const auto* made_meanwhile = find_variant(feeds, wanted, symbols)) return *made_meanwhile;
    const bool may_assume =
        source_.options.compile.optimize && (variant_count_ < kMaxVariants || general_calls_ >= kCallsPerPlan);
    for (const bool assuming : {true, false}) {
      const auto found = std::ranges::find_if(on_trial_, [&](const auto& variant) {
        return variant->may_assume() == assuming && variant->suits(feeds, wanted, symbols);
      });
      if (found == on_trial_.end() || (may_assume && !assuming)) continue;
      general_calls_ += assuming ? 0 : 1;
      std::rotate(found, found + 1, on_trial_.end());
      return on_trial_.back();
    }
    if (may_assume) general_calls_ = 0;
    if (on_trial_.size() == kMaxOnTrial) on_trial_.erase(on_trial_.begin());
    MemoryBudget budget(MemoryBudget::Work::Loading, source_.options.memory_limit);
    const CallScope charged(&CallContext::budget, &budget);
    Purpose purpose = usual_purpose();
    purpose.may_assume = may_assume;
    purpose.witness.emplace(symbols.begin(), symbols.end());
    purpose.computes_output.assign(model().outputs.size(), false);
    for (const int output : wanted) purpose.computes_output[output] = true;
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (feeds[i] != nullptr) purpose.takes_input[i] = true;
      purpose.takes_any_shape[i] = belies_scalar(model().inputs[i], feeds[i]);
    }
    return on_trial_.emplace_back(std::make_shared<const Variant>(source_, std::move(purpose)));
  }

  PoolThreads threads_;
  SeededOperations seeded_;
  Source source_;
  int64_t symbol_count_ = 0;
  std::array<std::shared_ptr<const Variant>, kMaxVariants> variants_;
  std::atomic<int> variant_count_{0};
  ForkProofMutex compiling_;
  /// The plans with which every call has failed, or for which there is no room. The last was used last.
  std::vector<std::shared_ptr<const Variant>> on_trial_;
  /// The calls on plans that assume nothing, since the last plan was made that does.
  int64_t general_calls_ = 0;
  PeakWatch peaks_;
  Turnstile turnstile_{int64_t{2} * usable_cores()};
};

Session::Session(ir::Model model, const SessionOptions& options, const Providers& providers) {
  const ForkDelay no_fork;
  state_ = std::make_unique<State>(std::move(model), options, providers);
  free_spare_blocks(0);
}

Session::~Session() {
  const ForkDelay no_fork;
  const bool held_much = state_->holds_much_for_calls();
  state_.reset();
  free_spare_blocks(0);
  if (held_much) give_back_spare_memory();
}

const std::vector<ir::Port>& Session::inputs() const { return state_->model().inputs; }
const std::vector<ir::Port>& Session::outputs() const { return state_->model().outputs; }
const ir::Metadata& Session::metadata() const { return state_->model().metadata; }
std::vector<std::string> Session::warnings() const { return state_->warnings(); }
const Plan& Session::first_plan() const { return state_->first_plan(); }
std::string Session::explain() const {
  const ForkDelay no_fork;
  return state_->explain();
}

void Session::run(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
                  const RunOptions& options) const {
  try {
    state_->run(feeds, wanted, results, options);
  } catch (const Error& error) {
    // Some bindings cannot make a scalar, and give shape [1] in its place. A model may really need the scalar.
    std::vector<Value> scalars(feeds.size());
    std::vector<const Value*> mended(feeds.begin(), feeds.end());
    for (size_t i = 0; error.code() == ErrorCode::InvalidArgument && i < feeds.size(); ++i) {
      if (!belies_scalar(inputs()[i], feeds[i]) || feeds[i]->tensor().shape() != Shape{1}) continue;
      mended[i] = &(scalars[i] = feeds[i]->tensor().reshaped({}));
    }
    if (std::ranges::equal(mended, feeds)) throw;
    state_->run(mended, wanted, results, options);
  }
}

}  // namespace ortolan::impl::runtime
