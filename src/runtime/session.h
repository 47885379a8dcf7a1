#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "provider/compile_options.h"
#include "provider/providers.h"
#include "runtime/profile.h"

namespace ortolan::impl::runtime {

struct Plan;

struct SessionOptions {
  /// 0 stands for all usable cores.
  int threads = 0;
  CompileOptions compile;
  /// The folder of a `WeightCache`; empty for none.
  std::string cache_dir;
  /// For each call's `MemoryBudget`.
  size_t memory_limit = 0;
  /// Makes every step take denormal numbers for zero.
  bool flush_denormals = false;
};

struct RunOptions {
  /// The call stops soon after this becomes true.
  const std::atomic<bool>* cancelled = nullptr;
  /// Asked on the calling thread, about ten times a second. The call stops if it returns true.
  const std::function<bool()>* should_stop = nullptr;
  /// A host's threads, in place of the session's own.
  const Threads* threads = nullptr;
  /// Receives an event for each step.
  Profile* profile = nullptr;
  /// If not empty, has an entry for each wanted output: null, or a tensor of the caller's to write it to, which is then
  /// also the result. It may be the memory of a feed, as for a cache that grows in place.
  std::span<const Value* const> destinations;
  /// For a caller that can give a destination, or null, once it hears the shape. It is asked just before an output is
  /// computed, unless that is a constant, a feed or a body's result, or its final shape is not yet known.
  /// `output` is a position in `wanted`.
  const FunctionRef<const Value*(int output, ElementType type, const Shape& shape)>* find_destination = nullptr;
};

/// A loaded model. Any number of threads may run it at once.
class Session {
 public:
  /// Compiles the model. Afterwards nothing depends on its file or its bytes.
  Session(ir::Model model, const SessionOptions& options, const Providers& providers);
  ~Session();

  /// Inputs with a default value included.
  const std::vector<ir::Port>& inputs() const;
  /// Where the model declares no shape, the inferred one stands in.
  const std::vector<ir::Port>& outputs() const;
  const ir::Metadata& metadata() const;
  /// A later plan may add to the end.
  std::vector<std::string> warnings() const;

  /// `feeds` has an entry for each of `inputs()`, null where nothing is fed; they are checked against the declared
  /// types, borrowed, and never written. `wanted` holds positions in `outputs()`, and `results` gets one value for
  /// each: contiguous, and sharing memory with nothing.
  void run(std::span<const Value* const> feeds, std::span<const int> wanted, std::span<Value> results,
           const RunOptions& options = {}) const;

  /// The one that was compiled at load.
  const Plan& first_plan() const;
  /// That plan, step by step, with its guards and the fusions that were turned down.
  std::string explain() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ortolan::impl::runtime
