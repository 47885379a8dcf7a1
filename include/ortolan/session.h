#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortolan/custom_operator.h"
#include "ortolan/precision.h"
#include "ortolan/type.h"
#include "ortolan/value.h"

namespace ortolan {

/// An input or an output of a model.
struct Port {
  std::string name;
  Type type;
  /// The input is also an initializer, so it need not be fed.
  bool has_default = false;
};

struct Metadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  std::int64_t version = 0;
  std::vector<std::pair<std::string, std::string>> properties;
  /// The version of each domain that the model imports. The empty one is ai.onnx.
  std::map<std::string, int> opsets;
};

/// One run of one step of the compiled plan.
struct ProfileEvent {
  std::string op;
  std::string name;
  /// The model's nodes that the step stands for.
  std::vector<std::string> nodes;
  /// Such as "float[1, 128, 768] -> float[1, 128, 3072]".
  std::string shapes;
  /// On `std::chrono::steady_clock`.
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  std::int64_t multiply_adds = 0;
  /// Of the inputs and outputs together; of a table, only the rows that are looked up.
  std::int64_t bytes = 0;
  /// 0 in the main graph. A step in a body also counts in the time of its If or Loop.
  int depth = 0;
};

struct SessionOptions {
  /// 0 stands for all usable cores. Results do not depend on it.
  int threads = 0;
  /// Without it the graph runs node by node, as the model spells it.
  bool optimize = true;
  /// Leaves out the rows that an attention mask marks as padding. In an output they come back as zeros.
  bool skip_padding = false;
  /// A folder for packed weights, which sessions then map: processes share one copy, and only the pages in use take
  /// memory. Its files may be deleted at any time. Empty for none.
  std::string cache_dir;
  /// The most bytes that loading may hold, and that each call may hold besides the weights. Beyond that they throw
  /// `ErrorCode::OutOfMemory`. 0 stands for all that the process may use.
  std::size_t memory_limit = 0;
  std::vector<CustomOperator> custom_operators;
  /// The folder of the model's external data. Empty for the model's own, which one that is given as bytes lacks.
  std::string external_data_dir;
  /// Makes all arithmetic in a call take denormal numbers for zero.
  bool flush_denormals = false;
  /// Lets a float model's products be computed in integers, for speed and memory.
  Precision precision = Precision::Highest;
  /// Lets variables such as ORTOLAN_CACHE_DIR set the options above that are left at their defaults.
  bool use_environment = true;

  // These are borrowed while the model loads, and no longer.
  /// Tensors in place of the main graph's initializers of these names, whose types and shapes they must have.
  std::map<std::string, Value> initializers;
  /// The contents of files of external data, by the location that the model gives. Any other file is read from disk.
  std::map<std::string, std::string_view> external_files;
  /// For another thread to stop the loading, which then throws `ErrorCode::Cancelled`.
  const std::atomic<bool>* cancelled = nullptr;
};

struct RunOptions {
  /// For another thread to stop the call: every thread that works for it looks here before each piece of work, and the
  /// call throws `ErrorCode::Cancelled`. If it is true from the start, no step runs.
  const std::atomic<bool>* cancelled = nullptr;
  /// For the calling thread to stop the call, on a deadline or a signal: it is asked there alone, about ten times a
  /// second, so it may be slow and need not be thread-safe. If it returns true, the call throws `ErrorCode::Cancelled`.
  std::function<bool()> should_stop;
  /// Gains an event for each step.
  std::vector<ProfileEvent>* profile = nullptr;
  /// Empty, or a value for each output asked for: none, or a tensor of that output's type and shape, which is written
  /// and is then also the result. It may be strided, and may be a feed's memory, as for a cache that grows in place.
  /// After a call that failed, its elements are unspecified.
  std::span<const Value> destinations;
};

/// A value for the input with this name.
struct Feed {
  std::string_view name;
  Value value;
};

/// A compiled model. Any number of threads may run it at once, and it stays usable after a call that failed.
/// Copies share it.
class ORTOLAN_API Session {
 public:
  // Once made, a session depends neither on the file nor on the bytes.
  static Session from_file(const std::string& path, const SessionOptions& options = {});
  static Session from_bytes(std::string_view bytes, const SessionOptions& options = {});

  /// Those with a default included.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// A position in `inputs()` or `outputs()`. Throws for an unknown name.
  int input_position(std::string_view name) const;
  int output_position(std::string_view name) const;
  const Metadata& metadata() const;
  /// The absolute paths of the files that it was made from: the model's, and those of its external data.
  const std::vector<std::string>& source_files() const;
  /// What a user should hear about the model, though it does not stop it from running. Calls may add to the end, as
  /// when the weights of a later plan cannot be written to `cache_dir`.
  std::vector<std::string> warnings() const;
  /// The compiled plan, step by step, with its guards and the fusions that were turned down.
  std::string explain() const;

  /// Computes the named outputs, or all if none is named. Feeds are borrowed; none means "not fed". Destinations
  /// apart, no feed is written, and results are contiguous and own their memory.
  std::vector<Value> run(List<Feed> feeds, List<std::string_view> outputs = {}, const RunOptions& options = {}) const;

  /// The same without a look-up, and with no allocation but the results' elements. `feeds` has a value for each of
  /// `inputs()`, and `results` gets one for each of `outputs`, which are positions in `outputs()`.
  void run_by_position(List<Value> feeds, List<int> outputs, std::span<Value> results,
                       const RunOptions& options = {}) const;

 private:
  struct State;
  explicit Session(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace ortolan
